// Hides the differences between JavaScript hosts: browsers, workers, Node, Deno and Bun. It has the
// clock, yielding to the event loop, blocking, and UTF-8. Most have a fallback for the
// AudioWorklet, which has no clock, timer, URL or text codec.

/** Gets a built-in module in Node, Deno or Bun. Bundlers see no import here to resolve. */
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

/** Yields to the event loop. A timer would do, but browsers throttle timers. */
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
 * Prompts a garbage collection, which is the only thing that frees a wasm memory and which an idle
 * program never has. Allocating a large buffer starts one, and costs little, since its pages are
 * never touched. It happens in a later task, when the caller's stack no longer holds the memory.
 */
export function hastenCollection(): void {
  nextTurn()
    .then(() => new ArrayBuffer(2 ** 28))
    .catch(() => {}); // a failed allocation has collected too
}

/** Whether this thread may block. A page's main thread may not. */
let maySleep = true;

/**
 * Blocks until `words[index]` changes from `seen`, or the time is up. It spins if it may not sleep.
 */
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
