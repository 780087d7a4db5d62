// Named entries that outlast the program: in the Cache API, or in files where there are files.
import { builtin } from '../host.js';
import { type Release, tryLockFile, tryWebLock } from './lock.js';

export type Bytes = Uint8Array<ArrayBuffer>;

/** A name is `entry`, `folder` or `folder/entry`. Nothing is created until something is written. */
export interface Store {
  /** How many entries to ask for before they are needed, to hide the time that each takes to come. */
  readonly readAhead: number;
  /** The entries and folders at the top, or the entries of one folder. */
  names(folder?: string): Promise<string[]>;
  /** Rejects if there is no such entry. Given a buffer with room, it fills the start of that. */
  read(name: string, buffer?: Bytes): Promise<Bytes>;
  /** A source from which a large entry can be streamed. */
  locate(name: string): Promise<string | Blob>;
  /** The entry appears whole or not at all. */
  write(name: string, bytes: Bytes): Promise<void>;
  remove(name: string): Promise<unknown>;
  /** How many more bytes the host says that it would store. */
  freeBytes(): Promise<number>;
  /** Null if another tab or process holds the lock. */
  tryLock(name: string): Promise<Release | null>;
}

/** Each folder is a cache of its own, since listing a cache takes time for each of its entries. */
function browserStore(version: string): Store {
  const top = `linnet-onnx-${version}`;
  // The Cache API wants URLs. Nothing fetches these, so a site's `caches.match` never finds them.
  const base = 'https://linnet-onnx.invalid/';
  const cacheOf = (name: string) => `${top}/${name}`.replace(/\/[^/]*$/, '');
  const urlOf = (name: string) => base + name.split('/').pop();
  const existing = async (name: string) => ((await caches.has(name)) ? caches.open(name) : null);
  const match = async (name: string) =>
    (await caches.match(urlOf(name), { cacheName: cacheOf(name) })) ??
    Promise.reject(new Error(`${name} is gone`));
  return {
    readAhead: 3,
    async names(folder) {
      const prefix = folder ? `${top}/${folder}` : top;
      const [cache, all] = await Promise.all([existing(prefix), caches.keys()]);
      const entries = ((await cache?.keys()) ?? []).map(({ url }) => url.slice(base.length));
      const folders = all.filter((name) => name.startsWith(`${prefix}/`));
      return [...entries, ...folders.map((name) => name.slice(prefix.length + 1))];
    },
    async read(name, buffer) {
      const response = await match(name);
      if (!buffer) return new Uint8Array(await response.arrayBuffer());
      const reader = (response.body as ReadableStream<Uint8Array>).getReader();
      for (let size = 0; ; ) {
        const { value } = await reader.read();
        if (!value) return buffer.subarray(0, size);
        buffer.set(value, size);
        size += value.length;
      }
    },
    locate: async (name) => (await match(name)).blob(),
    write: async (name, bytes) =>
      (await caches.open(cacheOf(name))).put(urlOf(name), new Response(bytes)),
    async remove(name) {
      const folder = await existing(`${top}/${name}`);
      if (!folder) return (await existing(cacheOf(name)))?.delete(urlOf(name));
      // A deleted cache counts against the quota until its object is collected, but entries do not.
      await Promise.all((await folder.keys()).map((key) => folder.delete(key)));
      return caches.delete(`${top}/${name}`);
    },
    async freeBytes() {
      const { quota = Infinity, usage = 0 } = await navigator.storage.estimate();
      return quota - usage;
    },
    tryLock: (name) => tryWebLock(`${top}/${name}`),
  };
}

function fileStore(version: string, modules: NonNullable<typeof builtin>): Store {
  const fs = modules('node:fs');
  const { dirname, join } = modules('node:path');
  const { LINNET_MODEL_CACHE, XDG_CACHE_HOME } = process.env;
  const home =
    LINNET_MODEL_CACHE ||
    join(XDG_CACHE_HOME || join(modules('node:os').homedir(), '.cache'), 'linnet-onnx');
  const path = (name = '') => join(home, version, name);
  const makeFolderFor = (name: string) =>
    fs.promises.mkdir(dirname(path(name)), { recursive: true, mode: 0o700 });
  return {
    readAhead: 0,
    names: async (folder) => (fs.existsSync(path(folder)) ? fs.promises.readdir(path(folder)) : []),
    async read(name, buffer) {
      const file = fs.openSync(path(name), 'r');
      try {
        const bytes = buffer ?? new Uint8Array(fs.fstatSync(file).size);
        return bytes.subarray(0, fs.readSync(file, bytes));
      } finally {
        fs.closeSync(file);
      }
    },
    locate: async (name) => path(name),
    async write(name, bytes) {
      const temporary = `${path(name)}.${crypto.randomUUID()}`;
      await makeFolderFor(name);
      try {
        await fs.promises.writeFile(temporary, bytes);
        await fs.promises.rename(temporary, path(name));
      } catch (error) {
        await fs.promises.rm(temporary, { force: true });
        throw error;
      }
    },
    remove: (name) => fs.promises.rm(path(name), { force: true, recursive: true }),
    async freeBytes() {
      const { bavail, bsize } = await fs.promises.statfs(path());
      return bavail * bsize;
    },
    async tryLock(name) {
      await makeFolderFor(name);
      return tryLockFile(path(`${name}.lock`), modules);
    },
  };
}

/** Each version of the stored form has a place of its own. */
export function storeOf(version: 'v1' | 'v2'): Store {
  return builtin ? fileStore(version, builtin) : browserStore(version);
}
