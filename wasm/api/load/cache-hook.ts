// Sends a load through the model cache if it has the `cache` or `integrity` option. That code is a
// bundle of its own, imported on first use, so other pages never download it.
import { fail, messageOf } from '../error.js';
import { abortable } from '../host.js';
import { warnOnce } from '../options.js';
import type { LoadOptions, Source } from '../types.js';
import { type Files, SourceFiles } from './files.js';

/**
 * The global under which linnet-onnx/cache registers its loader. A service worker cannot import
 * dynamically, so it imports that entry itself, and the loader is then found here.
 */
export const CACHE_HOOK: unique symbol = Symbol.for('linnet-onnx.cache.v2');

export interface Loaded {
  dispose(): void;
}

/** Loads a model from these files. The cache may need more than one attempt. */
export type Attempt<Model> = (files: Files, options: LoadOptions) => Promise<Model>;

export async function loadFrom<Model extends Loaded>(
  source: Source,
  options: LoadOptions,
  attempt: Attempt<Model>,
): Promise<Model> {
  const mustVerify = options.integrity !== undefined;
  const isWanted = options.cache || mustVerify;
  if (isWanted && !(CACHE_HOOK in globalThis)) {
    Promise.resolve(source).catch(() => {}); // It may reject during the wait.
    const missing = (error: unknown) =>
      mustVerify
        ? fail('FETCH_FAILED', `the integrity check did not load: ${messageOf(error)}`, error)
        : warnOnce(`the cache did not load: ${messageOf(error)}`);
    await abortable(import('../cache.js').catch(missing), options.signal);
  }
  const hook = isWanted && Reflect.get(globalThis, CACHE_HOOK);
  return hook ? hook(source, options, attempt) : attempt(new SourceFiles(source, options), options);
}
