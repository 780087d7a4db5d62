// The thread pool, as the thread that runs models sees it. All models share one set of workers,
// which are started when a model first has a large job, attached to each model that asks, and ended
// a few seconds after the last model has gone.
//
// This file only starts, wakes and ends workers. pool-worker.ts is their side of the protocol, and
// src/core/threads.c divides a job among them. No call here waits for a worker.
import type { Exports } from '../engine.js';
import { builtin, isNode } from '../host.js';
import type { Run } from '../run/plan.js';
import {
  type Attachment,
  Report,
  runPoolWorker,
  State,
  WakeWord,
  type WorkerMessage,
  WorkerWord,
} from './pool-worker.js';
import { type AnyWorker, blobWorker, listen, nodeWorker } from './spawn.js';

const MAX_THREADS = 64;
const DEFAULT_THREADS = 4;
/** How long workers with no model are kept for the next one. */
const LINGER_MILLISECONDS = 5000;

/** One model's wasm instance, to which workers may be attached. */
export interface ModelInstance extends Omit<Attachment, 'stackTop'> {
  id: number;
  exports: Exports;
  /** The most bytes that it may allocate. */
  limit: number;
  /** The top of a stack in its memory, for each worker that it may use. */
  stackTops: number[];
  /** The run that is under way, if any. */
  run?: Run;
}

interface PoolWorker {
  worker: AnyWorker;
  identity: Omit<WorkerMessage, 'id' | 'attachment'>;
  instances: Set<ModelInstance>;
  started: boolean;
}

const script = () => `(${runPoolWorker})()`;

/** Ways to start a worker. Each is dropped when it fails, and with none left there is one thread. */
const launchers: (() => AnyWorker)[] = isNode
  ? [() => nodeWorker(script) as AnyWorker]
  : [
      // Bundlers recognise exactly this form.
      () => new Worker(new URL('./thread.js', import.meta.url), { type: 'module' }),
      () => blobWorker(script()),
    ];

/** The live workers, by thread number. */
const pool = new Map<number, PoolWorker>();
let wakeWords: Int32Array | undefined;
let lastSerial = 0;
let lingering: ReturnType<typeof setTimeout> | undefined;

const sharedWords = (count: number) => new Int32Array(new SharedArrayBuffer(count * 4));

/** How many threads a model gets. It is one where the host cannot share memory with workers. */
export function threadCount(wanted: number | undefined): number {
  const canShare = isNode || (globalThis.crossOriginIsolated && globalThis.Worker);
  if (!canShare || !globalThis.SharedArrayBuffer) return 1;
  if (wanted) return Math.min(Math.floor(wanted), MAX_THREADS);
  const cores = builtin?.('node:os').availableParallelism() ?? navigator.hardwareConcurrency;
  return Math.min(cores || 1, DEFAULT_THREADS);
}

/** The caller fills in `exports` and `stackTops`, once it has instantiated the module. */
export function newModelInstance(
  module: WebAssembly.Module,
  memory: WebAssembly.Memory,
  limit: number,
  workers: number,
): ModelInstance {
  const slots = workers ? sharedWords(workers + 1) : new Int32Array(1);
  return {
    id: ++lastSerial,
    module,
    memory,
    limit,
    slots,
    stackTops: [] as number[],
  } as ModelInstance;
}

/** Whether a worker has yet to start, which in a browser waits for this thread's event loop. */
export function isStarting(): boolean {
  return !isNode && [...pool.values()].some(({ started }) => !started);
}

/** Wakes all workers, to receive their messages and to serve the model of this id (0 for none). */
function notifyWorkers(id: number): void {
  if (!wakeWords) return;
  Atomics.store(wakeWords, WakeWord.Model, id);
  Atomics.add(wakeWords, WakeWord.Sequence, 1);
  Atomics.notify(wakeWords, WakeWord.Sequence);
}

function send({ worker, identity }: PoolWorker, id: number, attachment?: Attachment): void {
  worker.postMessage({ ...identity, id, attachment } satisfies WorkerMessage);
  Atomics.add(identity.workerWords, WorkerWord.MessagesSent, 1);
}

/**
 * Takes a worker out of the pool. One that is serving may be in the middle of a piece of a job, so
 * it is not terminated: it sees the new state and ends by itself.
 */
function dismiss({ worker, identity, instances }: PoolWorker): void {
  pool.delete(identity.index);
  instances.clear();
  if (Atomics.exchange(identity.workerWords, WorkerWord.State, State.Dismissed) === State.Idle)
    worker.terminate();
}

function launch(index: number, launcher: () => AnyWorker): PoolWorker {
  const worker = launcher();
  wakeWords ??= sharedWords(2);
  const identity = { wakeWords, workerWords: sharedWords(2), index, serial: ++lastSerial };
  const thread: PoolWorker = { worker, identity, instances: new Set(), started: false };
  pool.set(index, thread);
  listen(
    worker,
    (report) => {
      thread.started = true;
      if (report === Report.MemoryNotFreed && pool.get(index) === thread) dismiss(thread);
    },
    (_, failed) => {
      if (pool.get(index) !== thread) return;
      // A script that fails before it starts rules its launcher out. A worker that was only
      // terminated does not.
      if (failed && !thread.started && launchers[0] === launcher) launchers.shift();
      for (const { slots, exports } of thread.instances) {
        if (Atomics.compareExchange(slots, index, identity.serial, 0)) exports.resetThreads();
      }
      dismiss(thread);
    },
  );
  if ('unref' in worker) worker.unref();
  return thread;
}

/** Asks the workers to serve a model, starting them if need be. It never waits for them. */
export function wake(instance: ModelInstance): void {
  const { id, module, memory, slots, stackTops } = instance;
  stackTops.forEach((stackTop, i) => {
    while (launchers[0] && !pool.get(i + 1)?.instances.has(instance)) {
      try {
        const thread = pool.get(i + 1) ?? launch(i + 1, launchers[0]);
        send(thread, id, { module, memory, slots, stackTop });
        thread.instances.add(instance);
      } catch {
        launchers.shift();
        pool.forEach(dismiss);
      }
    }
  });
  notifyWorkers(id);
}

/** This is not inside `detachWorkers`, where the timer's closure would keep the model alive. */
function dismissUnusedLater(): void {
  const timers = builtin && isNode ? builtin('node:timers') : globalThis;
  timers.clearTimeout(lingering);
  lingering = timers.setTimeout(() => {
    for (const thread of pool.values()) if (!thread.instances.size) dismiss(thread);
  }, LINGER_MILLISECONDS);
  lingering.unref?.();
}

/** Tells the workers to drop their references to a model's memory, so that it can be freed. */
export function detachWorkers(instance: ModelInstance): void {
  const attached = [...pool.values()].filter(({ instances }) => instances.delete(instance));
  for (const thread of attached) send(thread, instance.id);
  if (!attached.length) return;
  notifyWorkers(0);
  dismissUnusedLater();
}

/** Ends a model's workers, even in mid-job. The model must not use that memory again. */
export function giveUpOnWorkers(instance: ModelInstance): void {
  for (const thread of pool.values()) {
    const { index, serial } = thread.identity;
    if (!thread.instances.has(instance)) continue;
    dismiss(thread);
    if (Atomics.load(instance.slots, index) === serial) thread.worker.terminate();
  }
}
