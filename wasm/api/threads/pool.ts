// The workers that help with large jobs. All models share them; see src/core/threads.c.
import type { Exports } from '../engine.js';
import { builtin, now } from '../host.js';
import { Control, help, type Invitation, State } from './helper.js';
import { type AnyWorker, blobWorker, listen, nodeWorker } from './spawn.js';

const MAX_THREADS = 64;
const DEFAULT_THREADS = 4;
/** A worker stops serving about a millisecond after the last job, unless it is dead. */
const DISMISSAL_MILLISECONDS = 2000;

/** A model that may ask for help. */
export interface Member {
  exports: Exports;
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  /** One for each worker that may help. */
  stackTops: number[];
}

interface Pool {
  control: Int32Array;
  workers: AnyWorker[];
  ids: Map<Member, number>;
  starting: number;
}

const script = () => `(${help})()`;

/** Ways to start a worker. Each is dropped when it fails, and with none left there is one thread. */
const launchers: (() => AnyWorker)[] = builtin
  ? [() => nodeWorker(script) as AnyWorker]
  : [
      // Bundlers recognise exactly this form.
      () => new Worker(new URL('./thread.js', import.meta.url), { type: 'module' }),
      () => blobWorker(script()),
    ];

let pool: Pool | undefined;

/** How many threads a model gets. */
export function threadCount(wanted: number | undefined): number {
  const canShare = builtin || (globalThis.crossOriginIsolated && globalThis.Worker);
  if (!canShare || !globalThis.SharedArrayBuffer) return 1;
  if (wanted) return Math.min(Math.floor(wanted), MAX_THREADS);
  const cores = builtin?.('node:os').availableParallelism() ?? navigator.hardwareConcurrency;
  return Math.min(cores || 1, DEFAULT_THREADS);
}

/** Whether workers wait for the event loop to turn, as a browser's do before they start. */
export function isStarting(): boolean {
  return !builtin && !!pool?.starting;
}

/** Ends all workers; the next large job starts new ones. No job may be under way. */
function disband(): void {
  if (!pool) return;
  const { control, workers, ids } = pool;
  pool = undefined;
  // Termination takes effect at some later time, when a worker must not be holding a piece of work.
  const deadline = now() + DISMISSAL_MILLISECONDS;
  workers.forEach((worker, i) => {
    const state = Control.States + i + 1;
    while (
      Atomics.compareExchange(control, state, State.Idle, State.Dismissed) &&
      now() < deadline
    );
    worker.terminate();
  });
  Atomics.notify(control, Control.Ticket);
  for (const { exports, stackTops } of ids.keys()) exports.setThreads(stackTops.length + 1);
}

function launch(owner: Pool, launcher: () => AnyWorker): void {
  const worker = launcher();
  let started = false;
  owner.workers.push(worker);
  owner.starting++;
  listen(
    worker,
    () => {
      started = true;
      owner.starting--;
    },
    () => {
      if (pool !== owner) return;
      if (!started) launchers.shift();
      disband();
    },
  );
  if ('unref' in worker) worker.unref();
}

function invite(member: Member, launcher: () => AnyWorker): void {
  // All workers get the same mail, so a model that needs more of them needs a new pool.
  const size = Math.max(member.stackTops.length, pool?.workers.length ?? 0);
  if (size !== pool?.workers.length) disband();
  pool ??= {
    control: new Int32Array(new SharedArrayBuffer((Control.States + MAX_THREADS) * 4)),
    workers: [],
    ids: new Map(),
    starting: 0,
  };
  const { control, workers, ids } = pool;
  while (workers.length < size) launch(pool, launcher);
  const id = ids.size + 1;
  ids.set(member, id);
  const { module, memory, stackTops } = member;
  workers.forEach((worker, i) => {
    const stackTop = stackTops[i] ?? 0;
    worker.postMessage({
      control,
      index: i + 1,
      id,
      module,
      memory,
      stackTop,
    } satisfies Invitation);
  });
  Atomics.store(control, Control.Mail, id);
}

/** Asks the workers to serve a model, starting them if need be. It never waits for them. */
export function wake(member: Member): void {
  while (launchers[0] && !pool?.ids.has(member)) {
    try {
      invite(member, launchers[0]);
    } catch {
      launchers.shift();
      disband();
    }
  }
  if (!pool) return;
  const { control, ids } = pool;
  Atomics.store(control, Control.Model, ids.get(member) as number);
  Atomics.add(control, Control.Ticket, 1);
  Atomics.notify(control, Control.Ticket);
}

/** A sleeping worker never collects garbage, so only its end lets go of a model's memory. */
export function leave(member: Member): void {
  if (pool?.ids.delete(member)) disband();
}
