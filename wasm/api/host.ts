// What differs between hosts. An AudioWorklet has no clock, timer, URL or text codec.

/** Node's modules, also in Deno and Bun. Bundlers see no import here, and nothing loads unasked. */
export const builtin = globalThis.process?.getBuiltinModule as
  | typeof process.getBuiltinModule
  | undefined;

/**
 * Whether this is Node, Deno or Bun. An Electron page or its web worker may have Node's modules,
 * but not its workers. A `window` says nothing, since test environments such as jsdom fake one.
 */
export const isNode =
  !!builtin && !/^(renderer|worker)$/.test((process as { type?: string }).type ?? '');

/** How long the engine may keep the event loop waiting. */
export const SLICE_MILLISECONDS = 50;

// Node loads `performance` on first use, which takes longer than a small model does.
export const now: () => number = isNode
  ? () => process.uptime() * 1000
  : globalThis.performance
    ? () => performance.now()
    : Date.now;

/** Lets the event loop turn. Timers would do, but browsers slow those down. */
export function nextTurn(): Promise<unknown> {
  return new Promise((resolve) => {
    if (builtin && isNode) return builtin('node:timers').setImmediate(resolve);
    if (!globalThis.MessageChannel) return resolve(0);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(0);
  });
}

/**
 * Only a garbage collection frees a wasm memory, and an idle program has none. A large buffer
 * starts one, and its own pages are never touched. It waits until the caller's stack is gone.
 */
export function hastenCollection(): void {
  nextTurn()
    .then(() => new ArrayBuffer(2 ** 28))
    .catch(() => {}); // a failed allocation has collected too
}

/** Whether this thread may block. A page's main thread may not. */
let maySleep = true;

/** Returns once `words[index]` is not `seen` and that is notified, or after so long. */
export function waitForChange(
  words: Int32Array,
  index: number,
  seen: number,
  milliseconds: number,
): void {
  try {
    if (maySleep) return void Atomics.wait(words, index, seen, milliseconds);
  } catch {
    maySleep = false;
  }
  for (const end = now() + milliseconds; Atomics.load(words, index) === seen && now() < end; );
}

/** Settles as `promise` does, or as soon as `signal` aborts. */
export function abortable<T>(promise: T, signal: AbortSignal | undefined): T | Promise<Awaited<T>> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    Promise.resolve(promise)
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', abort));
  });
}

let decoder: InstanceType<typeof TextDecoder> | undefined;
let encoder: InstanceType<typeof TextEncoder> | undefined;

export function decodeText(bytes: Uint8Array): string {
  if (!globalThis.TextDecoder) {
    return decodeURIComponent(escape(Array.from(bytes, (b) => String.fromCharCode(b)).join('')));
  }
  decoder ??= new TextDecoder('utf-8', { ignoreBOM: true });
  return decoder.decode(bytes.slice()); // browsers do not decode shared memory
}

export function encodeText(text: string): Uint8Array {
  if (!globalThis.TextEncoder) {
    return Uint8Array.from(unescape(encodeURIComponent(text)), (byte) => byte.charCodeAt(0));
  }
  encoder ??= new TextEncoder();
  return encoder.encode(text);
}
