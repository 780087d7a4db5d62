// Named files that outlast the program: in the Cache API, or in a folder where there are folders.
import { builtin } from '../host.js';

/** Of the stored form, which docs/api.md describes. Another version has another place. */
const VERSION = 'v1';

export interface Store {
  names(): Promise<string[]>;
  /** Rejects if there is no such file. */
  read(name: string): Promise<Response>;
  /** The file appears whole or not at all. */
  write(name: string, content: ReadableStream<Uint8Array>): Promise<void>;
  remove(name: string): Promise<unknown>;
  /** Where a file can be read in place, which is faster. */
  path?(name: string): string;
}

async function browserStore(): Promise<Store> {
  const cache = await caches.open(`linnet-onnx-${VERSION}`);
  // The Cache API wants URLs. Nothing fetches these, so a site's `caches.match` never finds them.
  const base = 'https://linnet-onnx.invalid/';
  return {
    names: async () => (await cache.keys()).map(({ url }) => url.slice(base.length)),
    read: async (name) =>
      (await cache.match(base + name)) ?? Promise.reject(new Error(`${name} is gone`)),
    write: (name, content) => cache.put(base + name, new Response(content)),
    remove: (name) => cache.delete(base + name),
  };
}

async function folderStore(modules: NonNullable<typeof builtin>): Promise<Store> {
  const fs = modules('node:fs/promises');
  const { join } = modules('node:path');
  const { LINNET_MODEL_CACHE, XDG_CACHE_HOME } = process.env;
  const home =
    LINNET_MODEL_CACHE ||
    join(XDG_CACHE_HOME || join(modules('node:os').homedir(), '.cache'), 'linnet-onnx');
  const path = (name: string) => join(home, VERSION, name);
  await fs.mkdir(path(''), { recursive: true, mode: 0o700 });
  return {
    path,
    names: () => fs.readdir(path('')),
    read: async (name) => new Response(await fs.readFile(path(name), 'utf8')),
    async write(name, content) {
      const part = path(`${name}.part`);
      await fs.writeFile(part, content as unknown as AsyncIterable<Uint8Array>, { flush: true });
      await fs.rename(part, path(name));
    },
    remove: (name) => fs.rm(path(name), { force: true }),
  };
}

/** Rejects where nothing can be kept, as in a private window or on a page that is not secure. */
export function openStore(): Promise<Store> {
  return builtin ? folderStore(builtin) : browserStore();
}
