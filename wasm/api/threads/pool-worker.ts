// The loop that each worker of the thread pool runs, and the protocol between it and pool.ts.
//
// A worker serves any number of models. A message attaches it to one: it instantiates the same
// module on that model's shared memory. From then on no messages are needed. The worker sleeps in
// Atomics.wait on a word that the whole pool shares, and when woken calls the `serve` export of the
// model that asked, which takes pieces of jobs until they stop coming (see src/core/threads.c).
import type { Exports } from '../engine.js';

/** What a worker needs in order to instantiate a model's engine on its shared memory. */
export interface Attachment {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  slots: Int32Array;
  stackTop: number;
}

export interface WorkerMessage {
  /** The words that the whole pool shares (WakeWord), and this worker's own (WorkerWord). */
  wakeWords: Int32Array;
  workerWords: Int32Array;
  /** The worker's thread number, from 1, and a number that no other worker has ever had. */
  index: number;
  serial: number;
  /** The id of the model that the message is about. */
  id: number;
  /** If this is absent, the worker detaches from the model. */
  attachment?: Attachment;
}

export enum WakeWord {
  /** Incremented on every wake-up, so a worker can tell whether it has missed one. */
  Sequence,
  /** The id of the model that wants help. */
  Model,
}

export enum WorkerWord {
  /** How many messages the worker has been sent. It must stop waiting in order to receive them. */
  MessagesSent,
  State,
}

export enum State {
  Idle,
  Serving,
  Dismissed,
}

/**
 * Indexes a model's `slots`. Word 0 is set if a worker has trapped. Word `index` is a lock on that
 * thread's stack and scratch memory, and holds the serial of the worker that is using them. So a
 * worker that was paused and the one that replaced it never use them at once.
 */
export enum Slot {
  Trapped,
}

export enum Report {
  Started,
  /** The host did not collect a model's memory, so only the worker's end will free it. */
  MemoryNotFreed,
}

/**
 * The worker's main function. It may be started from its source text, so it must use nothing from
 * outside itself, except enums, which the bundler inlines.
 */
export function runPoolWorker(): void {
  const port = globalThis.process?.getBuiltinModule?.('node:worker_threads').parentPort ?? self;
  const engines = new Map<number, Attachment & { exports: Exports }>();
  const [turnMilliseconds, promptMilliseconds, mostPrompts] = [10, 125, 8];
  let identity: Omit<WorkerMessage, 'id' | 'attachment'>;
  let received = 0;
  /** The last value of WakeWord.Sequence for which the worker has run out of jobs. */
  let served: number | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  /** How many memories of detached models the garbage collector has not yet freed. */
  let uncollected = 0;
  /** Attempts to prompt a collection go by the clock, since one call of `serve` may last long. */
  let [promptsLeft, nextPrompt] = [0, 0];
  const collection = new FinalizationRegistry(() => uncollected--);

  /** Works on a model's jobs for a while, and returns whether more are still coming. */
  function serve(id: number): unknown {
    const { index, serial } = identity;
    const engine = engines.get(id);
    if (!engine || Atomics.compareExchange(engine.slots, index, 0, serial)) return false;
    try {
      return engine.exports.serve(index);
    } catch {
      Atomics.store(engine.slots, Slot.Trapped, 1);
      return false;
    } finally {
      Atomics.store(engine.slots, index, 0);
    }
  }

  /**
   * Only a garbage collection frees a wasm memory, and allocating a large buffer prompts one. If
   * several attempts do not free it, the worker asks the pool to replace it.
   */
  function hastenCollection(): void {
    if (Date.now() < nextPrompt) return;
    nextPrompt = Date.now() + promptMilliseconds;
    if (!promptsLeft--) port.postMessage(Report.MemoryNotFreed);
    try {
      new ArrayBuffer(2 ** 28);
    } catch {} // a failed allocation has collected too
  }

  /**
   * Serves and sleeps. It returns only when the event loop has to run, to deliver a message or to
   * report a collection.
   */
  function work(): void {
    const { wakeWords, workerWords } = identity;
    const become = (from: State, to: State) =>
      Atomics.compareExchange(workerWords, WorkerWord.State, from, to) === from;
    const nextTurn = uncollected ? Date.now() + turnMilliseconds : Infinity;
    if (uncollected) hastenCollection();
    do {
      const sequence = Atomics.load(wakeWords, WakeWord.Sequence);
      if (Atomics.load(workerWords, WorkerWord.MessagesSent) > received) return;
      if (sequence === served) {
        Atomics.wait(wakeWords, WakeWord.Sequence, sequence, nextTurn - Date.now());
      } else if (become(State.Idle, State.Serving)) {
        if (!serve(Atomics.load(wakeWords, WakeWord.Model))) served = sequence;
        become(State.Serving, State.Idle);
      }
      if (Atomics.load(workerWords, WorkerWord.State) === State.Dismissed) return void port.close();
    } while (Date.now() < nextTurn);
    timer = setTimeout(work);
  }

  function onMessage({ id, attachment, ...fields }: WorkerMessage): void {
    identity = fields;
    if (attachment) {
      const { module, memory, stackTop } = attachment;
      // A worker calls none of the imported functions.
      const env = new Proxy({}, { get: (_, name) => (name === 'memory' ? memory : Date.now) });
      const exports = new WebAssembly.Instance(module, { env }).exports as unknown as Exports;
      exports._emscripten_stack_restore(stackTop);
      engines.set(id, { ...attachment, exports });
    } else {
      collection.register(engines.get(id)?.memory as object, 0);
      engines.delete(id);
      uncollected++;
      [promptsLeft, nextPrompt] = [mostPrompts, 0];
    }
  }

  (port as Pick<Worker, 'onmessage'>).onmessage = ({ data }: MessageEvent<WorkerMessage>) => {
    onMessage(data);
    if (!received++) port.postMessage(Report.Started);
    clearTimeout(timer);
    work();
  };
}
