// One stored copy of a model: its files, and a manifest that is written last and removed first.
// A copy never changes, so its files are of one version whatever other tabs or processes do.
import { openSource, type Reader } from '../load/source.js';
import type { Store } from './store.js';
import type { Version } from './version.js';

/** MODEL-TIME-RANDOM, then `.json` for the manifest or the number of a file. */
const NAME = /^([\da-f]{32}-\d{15}-[\da-f]{8})\./;
/** After this long, files without a manifest are what a closed tab left. */
const ABANDONED_MILLISECONDS = 24 * 3600_000;

export interface StoredFile {
  /** Null for the model, which comes first. */
  location: string | null;
  url: string;
  version: Version;
  size: number;
}

const idOf = (name: string) => NAME.exec(name)?.[1] ?? '';
const modelOf = (id: string) => id.slice(0, 32);
const timeOf = (id: string) => Number(id.slice(33, 48));
const isManifest = (name: string) => name.endsWith('.json');

async function digest(key: string): Promise<string> {
  const hash = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(key));
  return Array.from(new Uint8Array(hash, 0, 16), (b) => b.toString(16).padStart(2, '0')).join('');
}

/** The newest whole copy of each model. */
function newestIds(names: string[]): Map<string, string> {
  const ids = names.filter(isManifest).map(idOf).filter(Boolean).sort();
  return new Map(ids.map((id) => [modelOf(id), id]));
}

async function removeCopies(store: Store, names: string[], goes: (id: string) => boolean) {
  const doomed = names.filter((name) => idOf(name) && goes(idOf(name)));
  await Promise.all(doomed.filter(isManifest).map(store.remove));
  await Promise.all(doomed.filter((name) => !isManifest(name)).map(store.remove));
}

export class Copy {
  readonly #store: Store;
  readonly #id: string;
  readonly files = [] as unknown as [StoredFile, ...StoredFile[]];

  private constructor(store: Store, id: string) {
    this.#store = store;
    this.#id = id;
  }

  /** An empty one, which sorts after the model's others even if the clock has gone back. */
  static async create(store: Store, key: string): Promise<Copy> {
    const model = await digest(key);
    const time = Math.max(Date.now(), timeOf(newestIds(await store.names()).get(model) ?? '') + 1);
    const random = crypto.randomUUID().slice(0, 8);
    return new Copy(store, `${model}-${String(time).padStart(15, '0')}-${random}`);
  }

  /** The model of this key, or all models. A damaged manifest counts as none. */
  static async all(store: Store, key?: string): Promise<Copy[]> {
    const model = key ? await digest(key) : '';
    const ids = [...newestIds(await store.names()).values()].filter((id) => id.startsWith(model));
    const outcomes = await Promise.allSettled(
      ids.map(async (id) => {
        const copy = new Copy(store, id);
        copy.files.push(...(await (await store.read(`${id}.json`)).json()).files);
        return copy.files[0].version ? [copy] : [];
      }),
    );
    return outcomes.flatMap((outcome) => ('value' in outcome ? outcome.value : []));
  }

  static async clear(store: Store, key?: string): Promise<void> {
    const model = key ? await digest(key) : '';
    await removeCopies(store, await store.names(), (id) => id.startsWith(model));
  }

  get time(): number {
    return timeOf(this.#id);
  }

  async open(file: StoredFile, signal: AbortSignal | undefined): Promise<Reader> {
    const name = `${this.#id}.${this.files.indexOf(file)}`;
    return openSource(this.#store.path?.(name) ?? this.#store.read(name), signal);
  }

  add(file: StoredFile, content: ReadableStream<Uint8Array>): Promise<void> {
    return this.#store.write(`${this.#id}.${this.files.push(file) - 1}`, content);
  }

  /** Makes this the model's copy, once all of its files are written. */
  commit(): Promise<void> {
    const manifest = JSON.stringify({ files: this.files });
    return this.#store.write(`${this.#id}.json`, new Blob([manifest]).stream());
  }

  /** Removes the copies that newer ones replace, and this one unless it was committed. */
  async tidy(): Promise<void> {
    const names = await this.#store.names();
    const newest = new Set(newestIds(names).values());
    const whole = new Set(names.filter(isManifest).map(idOf));
    const isDone = (id: string) =>
      whole.has(id) || id === this.#id || Date.now() - timeOf(id) > ABANDONED_MILLISECONDS;
    await removeCopies(this.#store, names, (id) => !newest.has(id) && isDone(id));
  }
}
