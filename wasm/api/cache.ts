// The entry point linnet-onnx/cache, which lists and clears the models that the `cache` option has
// stored. Importing it also registers the caching loader; `load` does that on demand (see
// load/cache-hook.ts).
import { addressOf } from './cache/address.js';
import { loadThroughCache } from './cache/cached-load.js';
import { bytesOf, timeOf } from './cache/copy.js';
import { storeOf } from './cache/store.js';
import { allCopies, tidy } from './cache/upkeep.js';
import { fail, show } from './error.js';
import { CACHE_HOOK } from './load/cache-hook.js';

export interface CachedModel {
  /** Without a signature, and with digests in place of the values in its query that may be secret. */
  url: string;
  /** With its external data. */
  bytes: number;
  stored: Date;
  /** Set for a download that is under way, or that was cut short and can be resumed. */
  partial?: true;
}

/** The models that are kept. Where the host lets nothing be kept, there are none. */
export async function listCache(): Promise<CachedModel[]> {
  return (await allCopies(storeOf('v2')).catch(() => [])).map((copy) => ({
    url: copy.files[0]?.url as string,
    bytes: bytesOf(copy),
    stored: new Date(timeOf(copy.id)),
    ...(!copy.isWhole && { partial: true }),
  }));
}

/** Removes every copy of the model of this URL with its external data, or else all models. */
export async function clearCache(url?: string | URL | Request): Promise<void> {
  if (url !== undefined && !addressOf(url)) {
    fail('INVALID_INPUT', `expected the URL of a model, but got ${show(url)}`);
  }
  const store = storeOf('v2');
  for (const copy of await allCopies(store).catch(() => [])) {
    if (url === undefined || copy.addressOf(url) === copy.files[0]?.url) await copy.remove();
  }
  await tidy(store).catch(() => {});
}

Reflect.set(globalThis, CACHE_HOOK, loadThroughCache);
