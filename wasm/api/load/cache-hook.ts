// All of the cache that a program downloads before it asks for one.
import { messageOf } from '../error.js';
import { abortable } from '../host.js';
import { warnOnce } from '../options.js';
import type { LoadOptions, Source } from '../types.js';
import { type Files, SourceFiles } from './files.js';

/** Where linnet-onnx/cache leaves its loader: a service worker can import it only statically. */
export const CACHE_HOOK: unique symbol = Symbol.for('linnet-onnx.cache');

/** Loads a model from these files. The cache may need more than one attempt. */
export type Attempt<Loaded> = (files: Files) => Promise<Loaded>;

export async function loadFrom<Loaded extends { dispose(): void }>(
  source: Source,
  options: LoadOptions,
  attempt: Attempt<Loaded>,
): Promise<Loaded> {
  if (options.cache && !(CACHE_HOOK in globalThis)) {
    Promise.resolve(source).catch(() => {}); // it may reject during the wait
    const warn = (error: unknown) => warnOnce(`the cache did not load: ${messageOf(error)}`);
    await abortable(import('../cache.js').catch(warn), options.signal);
  }
  const cached = options.cache && Reflect.get(globalThis, CACHE_HOOK);
  return cached ? cached(source, options, attempt) : attempt(new SourceFiles(source, options));
}
