// Reads the copies that release 0.1.0 stored, under `v1`: a JSON manifest beside whole files. They
// have no checksums and do not say whose request they answered, so they are read in place until a
// server confirms them, and then moved to the current form.
import { decodeText, encodeText } from '../host.js';
import { openSource, type Reader } from '../load/source.js';
import type { ReadySource } from '../types.js';
import { urlOf, withoutSecrets } from './address.js';
import {
  idOf,
  modelOf,
  removeCopy,
  type StoredCopy,
  type StoredFile,
  successes,
  timeOf,
} from './copy.js';
import { type Bytes, type Store, storeOf } from './store.js';

// That release dropped these parameters from a URL. It dropped any other that begins with `sk` too,
// so the copy that it stored for `sku=1` may be that of `sku=2`, and is never found here.
const SIGNATURE = /^(x-amz-|x-goog-)?signature$|^sig$/i;
const SIGNING =
  /^(x-amz-.*|x-goog-.*|signature|expires|policy|key-pair-id|\w+access(key)?id|sig|s[etpvr]|spr|sip|sk([estv]|([ot]|dut)id))$/i;

interface ListedFile {
  location: string | null;
  url: string;
  size: number;
  version: { etag: string | null; modified: string | null; length: string | null; path: string };
}

export function firstFormAddressOf(source: ReadySource): string | null {
  const asked = urlOf(source);
  if (!asked) return null;
  const url = new URL(asked);
  const names = [...url.searchParams.keys()];
  if (names.some((name) => SIGNATURE.test(name))) {
    for (const name of names) if (SIGNING.test(name)) url.searchParams.delete(name);
  }
  url.hash = '';
  return withoutSecrets(url.href);
}

export class FirstFormCopy implements StoredCopy {
  readonly #store: Store;
  readonly #listed: ListedFile[];
  readonly id: string;
  readonly files: StoredFile[];
  readonly isWhole = true;
  readonly used: number;
  readonly addressOf = firstFormAddressOf;

  private constructor(store: Store, id: string, listed: ListedFile[]) {
    if (!listed.length) throw new Error(`${id} is damaged`);
    this.#store = store;
    this.#listed = listed;
    this.id = id;
    this.used = timeOf(id);
    this.files = listed.map(
      ({ location, url, size, version: { etag, modified, length, path } }) => {
        const recent = timeOf(id) - Date.parse(modified ?? '') < 1000;
        const version = { etag, modified, recent, length: Number(length), target: path };
        return { location, url: withoutSecrets(url), size, version };
      },
    );
  }

  /** The newest copy of each model. One with a damaged manifest is left out. */
  static async all(): Promise<FirstFormCopy[]> {
    const store = storeOf('v1');
    const ids = (await store.names()).filter((name) => name.endsWith('.json')).map(idOf);
    const newest = new Map(
      ids
        .filter(Boolean)
        .sort()
        .map((id) => [modelOf(id), id]),
    );
    return successes(
      [...newest.values()].map(async (id) => {
        const { files } = JSON.parse(decodeText(await store.read(`${id}.json`)));
        return new FirstFormCopy(store, id, files);
      }),
    );
  }

  /** Removes what belongs to no copy, and takes the secrets out of the manifests that stay. */
  static async tidy(): Promise<void> {
    const store = storeOf('v1');
    const leftovers = new Set((await store.names()).map(idOf).filter(Boolean));
    if (!leftovers.size) return;
    for (const copy of await FirstFormCopy.all()) {
      leftovers.delete(copy.id);
      const files = copy.#listed.map((file) => ({ ...file, url: withoutSecrets(file.url) }));
      const manifest = JSON.stringify({ files });
      if (manifest !== JSON.stringify({ files: copy.#listed })) {
        await store.write(`${copy.id}.json`, encodeText(manifest) as Bytes);
      }
    }
    for (const id of leftovers) await removeCopy(store, `${id}.json`);
  }

  async open(file: StoredFile, signal?: AbortSignal): Promise<Reader> {
    const source = await this.#store.locate(`${this.id}.${this.files.indexOf(file)}`);
    const { size, read, close } = await openSource(source, signal);
    if (size === file.size) return { size, read, close };
    close?.();
    throw new Error(`${this.id} is cut off`);
  }

  remove(): Promise<void> {
    return removeCopy(this.#store, `${this.id}.json`);
  }
}
