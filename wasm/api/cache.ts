// linnet-onnx/cache: lists and clears what the `cache` option keeps. `load` imports it on demand.
import { loadThroughCache } from './cache/cached-load.js';
import { Copy } from './cache/copy.js';
import { openStore } from './cache/store.js';
import { keyOf } from './cache/version.js';
import { fail, show } from './error.js';
import { CACHE_HOOK } from './load/cache-hook.js';

export interface CachedModel {
  /** Without any signature that it had. */
  url: string;
  /** With its external data. */
  bytes: number;
  stored: Date;
}

/** The models that are kept. Where the host lets nothing be kept, there are none. */
export async function listCache(): Promise<CachedModel[]> {
  const store = await openStore().catch(() => null);
  return (store ? await Copy.all(store) : []).map(({ files, time }) => ({
    url: files[0].url,
    bytes: files.reduce((sum, { size }) => sum + size, 0),
    stored: new Date(time),
  }));
}

/** Removes the model of this URL with its external data, or else all models. */
export async function clearCache(url?: string | URL | Request): Promise<void> {
  const key = url === undefined ? url : keyOf(url);
  if (key === null) fail('INVALID_INPUT', `expected the URL of a model, but got ${show(url)}`);
  const store = await openStore().catch(() => null);
  if (store) await Copy.clear(store, key);
}

Reflect.set(globalThis, CACHE_HOOK, loadThroughCache);
