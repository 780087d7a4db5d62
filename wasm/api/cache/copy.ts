// One stored copy of a model in the current form, which docs/cache.md describes: a manifest, and a
// folder of pieces. Every entry ends in a checksum, which is verified before any of it is used.
import { decodeText, encodeText } from '../host.js';
import { copyInto, type Reader } from '../load/source.js';
import type { Version } from '../load/version.js';
import type { ReadySource } from '../types.js';
import { addressOf } from './address.js';
import type { Audience } from './audience.js';
import { SEAL_SIZE, seal, unseal } from './checksum.js';
import { digestOf } from './hash.js';
import type { Bytes, Store } from './store.js';

/** Safari holds each entry in memory whole, and a download that is killed loses its last piece. */
export const PIECE_SIZE = 4 * 2 ** 20;

export interface StoredFile {
  /** Null for the model, which comes first. */
  location: string | null;
  /** As `addressOf` gives it. */
  url: string;
  /** The bytes that are stored. A file of weights is stored as far as a load has read it. */
  size: number;
  version: Version;
  /** Missing where the first form did not record it. */
  audience?: Audience;
  /** The `integrity` string that it has passed. */
  integrity?: string;
}

export interface PiecedFile extends StoredFile {
  audience: Audience;
  /** Begins the names of its pieces. It is random, so pieces of two versions are never joined. */
  stem: string;
  /** Whether a later load can ask the server for the rest. */
  resumable: boolean;
}

/** A copy in any version of the stored form. */
export interface StoredCopy {
  /** The digest of the model's address, the time of storing, and random digits. */
  readonly id: string;
  readonly files: StoredFile[];
  readonly isWhole: boolean;
  /** The time of its last use. */
  readonly used: number;
  /** The `url` that one of its files would have if it came from this source. */
  addressOf(source: ReadySource): string | null;
  open(file: StoredFile, signal?: AbortSignal): Promise<Reader>;
  remove(): Promise<void>;
}

export const idOf = (name: string): string =>
  /^[\da-f]{32}-\d{15}-[\da-f]{8}/.exec(name)?.[0] ?? '';
export const timeOf = (id: string): number => Number(id.slice(33, 48));
/** All copies of one address share this start of their ids, and a lock of this name. */
export const modelOf = (name: string): string => /^[\da-f]{32}(?=[-.])/.exec(name)?.[0] ?? '';
export const randomName = (): string => crypto.randomUUID().slice(0, 8);
export const bytesOf = ({ files }: StoredCopy): number =>
  files.reduce((sum, { size }) => sum + size, 0);

/** The values of those that succeed. */
export async function successes<T>(promises: Promise<T>[]): Promise<T[]> {
  const outcomes = await Promise.allSettled(promises);
  return outcomes.flatMap((outcome) => ('value' in outcome ? [outcome.value] : []));
}

/** Removes the manifest first, so that a copy is never listed without its files. */
export async function removeCopy(store: Store, manifest: string): Promise<void> {
  await store.remove(manifest);
  for (const name of await store.names())
    if (idOf(name) === idOf(manifest)) await store.remove(name);
}

export class Copy implements StoredCopy {
  readonly store: Store;
  readonly id: string;
  files: PiecedFile[] = [];
  isWhole = false;
  used = 0;
  readonly addressOf = addressOf;

  private constructor(store: Store, id: string) {
    this.store = store;
    this.id = id;
  }

  /** An empty one, which sorts after the model's others even if the clock has gone back. */
  static create(store: Store, address: string, others: StoredCopy[], time = Date.now()): Copy {
    const latest = Math.max(time, ...others.map(({ id }) => timeOf(id) + 1));
    const id = [digestOf(address), String(latest).padStart(15, '0'), randomName()].join('-');
    return new Copy(store, id);
  }

  /** The copies of one model or of all, newest first. One with a damaged manifest is left out. */
  static async all(store: Store, model = ''): Promise<Copy[]> {
    const names = (await store.names()).filter((name) => name.startsWith(model));
    const ids = [...new Set(names.map(idOf))].filter(Boolean).sort().reverse();
    return successes(
      ids.map(async (id) => {
        const name = `${id}.manifest`;
        const manifest = JSON.parse(decodeText(unseal(name, await store.read(name))));
        return Object.assign(new Copy(store, id), manifest as Partial<Copy>);
      }),
    );
  }

  remove(): Promise<void> {
    return removeCopy(this.store, `${this.id}.manifest`);
  }

  pieceName({ stem }: PiecedFile, index: number): string {
    return `${this.id}/${stem}.${index}`;
  }

  /** Reads at any position, and asks for the following pieces ahead of time. */
  async open(file: PiecedFile): Promise<Reader> {
    const { size } = file;
    const spares: ArrayBuffer[] = [];
    const load = async (index: number) => {
      const name = this.pieceName(file, index);
      const length = Math.min(PIECE_SIZE, size - index * PIECE_SIZE);
      const buffer = new Uint8Array(spares.pop() ?? new ArrayBuffer(PIECE_SIZE + SEAL_SIZE));
      const piece = unseal(name, await this.store.read(name, buffer));
      if (piece.length < length) throw new Error(`${name} is cut off`);
      return piece.subarray(0, length);
    };
    let current = -1;
    let piece: Bytes | undefined;
    /** The pieces that follow the current one. */
    const ahead: Promise<Bytes>[] = [];
    const moveTo = async (index: number) => {
      if (piece) spares.push(piece.buffer);
      piece = undefined;
      if (index !== current + 1) ahead.length = 0;
      const last = Math.min(index + this.store.readAhead, Math.ceil(size / PIECE_SIZE) - 1);
      while (index + ahead.length <= last) ahead.push(load(index + ahead.length));
      for (const pending of ahead) pending.catch(() => {}); // Each is awaited if it is needed.
      current = index;
      piece = await (ahead.shift() as Promise<Bytes>);
      return piece;
    };
    return {
      size,
      async read(target, position) {
        if (position >= size) return 0;
        const index = Math.floor(position / PIECE_SIZE);
        const bytes = piece && index === current ? piece : await moveTo(index);
        return copyInto(target, bytes, position % PIECE_SIZE);
      },
    };
  }

  /** Writes the manifest, and so marks the copy as just used. */
  async save(): Promise<void> {
    const name = `${this.id}.manifest`;
    this.used = Date.now();
    const { isWhole, used, files } = this;
    const { entry } = seal(name, encodeText(JSON.stringify({ isWhole, used, files })));
    await this.store.write(name, entry);
  }

  /** Removes the pieces that none of its files needs, and rejects if a needed one is gone. */
  async prune(): Promise<void> {
    const missing = new Set(
      this.files.flatMap((file) =>
        Array.from({ length: Math.ceil(file.size / PIECE_SIZE) }, (_, i) =>
          this.pieceName(file, i),
        ),
      ),
    );
    for (const entry of await this.store.names(this.id)) {
      const name = `${this.id}/${entry}`;
      if (!missing.delete(name)) await this.store.remove(name);
    }
    if (missing.size) throw new Error('the cache was cleared during its download');
  }
}
