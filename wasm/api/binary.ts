// Chooses which of the four WebAssembly binaries to use, and downloads and compiles it. Support for
// relaxed SIMD is detected by validating a tiny module that uses it. Each compiled module is
// cached, so all models share it.
import { classOf, fail, LinnetError, messageOf } from './error.js';
import { isNode } from './host.js';
import { checkResponse, download } from './load/download.js';
import { isFile, locate, openSource } from './load/source.js';
import type { LoadOptions, Source } from './types.js';

// (module (func (param v128) (result v128) (i32x4.relaxed_trunc_f32x4_s (local.get 0))))
const RELAXED_PROBE =
  '\0asm\x01\0\0\0\x01\x06\x01`\x01{\x01{\x03\x02\x01\0\n\t\x01\x07\0 \0\xfd\x81\x02\v';

// Each URL is spelled out, so that bundlers find the files.
function ownBinary(threaded: boolean): URL {
  if (!globalThis.URL) fail('FETCH_FAILED', 'this host cannot fetch the engine: pass `wasm`');
  if (WebAssembly.validate(Uint8Array.from(RELAXED_PROBE, (byte) => byte.charCodeAt(0)))) {
    return threaded
      ? new URL('./linnet-relaxed-threads.wasm', import.meta.url)
      : new URL('./linnet-relaxed.wasm', import.meta.url);
  }
  return threaded
    ? new URL('./linnet-simd-threads.wasm', import.meta.url)
    : new URL('./linnet-simd.wasm', import.meta.url);
}

async function compileWhole(source: Source): Promise<WebAssembly.Module> {
  const reader = await openSource(source);
  try {
    const bytes = new Uint8Array(reader.size as number);
    await reader.read(bytes, 0);
    return isNode ? new WebAssembly.Module(bytes) : await WebAssembly.compile(bytes);
  } finally {
    reader.close?.();
  }
}

export async function compile(
  pending: NonNullable<LoadOptions['wasm']>,
): Promise<WebAssembly.Module> {
  let source = (await pending) as Source;
  if (classOf(source) === 'WebAssembly.Module') return source;
  const place =
    typeof source === 'string' || classOf(source) === 'URL' ? locate(source as URL) : '';
  try {
    if (place && !isFile(place)) source = await download(place as URL);
    if (classOf(source) === 'Response') {
      const response = checkResponse(source as Response);
      if (response.headers.get('content-type') === 'application/wasm') {
        return await WebAssembly.compileStreaming(response);
      }
    }
    if ((source as Blob).arrayBuffer) source = await (source as Blob).arrayBuffer();
    return await compileWhole(source);
  } catch (error) {
    const problem = error instanceof LinnetError ? '' : `could not compile ${place || 'it'}: `;
    const advice = 'The `wasm` option says where the binary is.';
    const message = `the engine did not load: ${problem}${messageOf(error)}. ${advice}`;
    return fail('FETCH_FAILED', message, error);
  }
}

const byPlace = new Map<unknown, Promise<WebAssembly.Module>>();
const byObject = new WeakMap<object, Promise<WebAssembly.Module>>();

/** The compiled module for the `wasm` option, or else Linnet's own. A failure is not cached. */
export function compiled(
  wasm: LoadOptions['wasm'],
  threaded: boolean,
): Promise<WebAssembly.Module> {
  const isObject = typeof wasm === 'object' && classOf(wasm) !== 'URL';
  const cache = isObject ? byObject : byPlace;
  const key = (isObject ? wasm : String(wasm ?? threaded)) as object;
  let module = cache.get(key);
  if (!module) {
    module = compile(wasm ?? ownBinary(threaded));
    cache.set(key, module);
    module.catch(() => cache.delete(key));
  }
  return module;
}
