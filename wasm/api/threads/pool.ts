// The workers that help with large jobs. All models share them; see src/core/threads.c.
import type { Exports } from '../engine.js';
import { builtin, isNode } from '../host.js';
import type { Run } from '../run/plan.js';
import { Bell, help, type Invitation, type Mail, Own, Report, State } from './helper.js';
import { type AnyWorker, blobWorker, listen, nodeWorker } from './spawn.js';

const MAX_THREADS = 64;
const DEFAULT_THREADS = 4;
/** How long workers with no model are kept for the next one. */
const LINGER_MILLISECONDS = 5000;

/** A model that may ask for help. */
export interface Member extends Omit<Invitation, 'stackTop'> {
  id: number;
  exports: Exports;
  /** The most bytes that it may allocate. */
  limit: number;
  /** One for each worker that may help. */
  stackTops: number[];
  /** The run that it is in. */
  run?: Run;
}

interface Helper {
  worker: AnyWorker;
  address: Omit<Mail, 'id' | 'invitation'>;
  members: Set<Member>;
  started: boolean;
}

const script = () => `(${help})()`;

/** Ways to start a worker. Each is dropped when it fails, and with none left there is one thread. */
const launchers: (() => AnyWorker)[] = isNode
  ? [() => nodeWorker(script) as AnyWorker]
  : [
      // Bundlers recognise exactly this form.
      () => new Worker(new URL('./thread.js', import.meta.url), { type: 'module' }),
      () => blobWorker(script()),
    ];

/** By thread number. */
const helpers = new Map<number, Helper>();
let bell: Int32Array | undefined;
let lastSerial = 0;
let lingering: ReturnType<typeof setTimeout> | undefined;

const sharedWords = (count: number) => new Int32Array(new SharedArrayBuffer(count * 4));

/** How many threads a model gets. */
export function threadCount(wanted: number | undefined): number {
  const canShare = isNode || (globalThis.crossOriginIsolated && globalThis.Worker);
  if (!canShare || !globalThis.SharedArrayBuffer) return 1;
  if (wanted) return Math.min(Math.floor(wanted), MAX_THREADS);
  const cores = builtin?.('node:os').availableParallelism() ?? navigator.hardwareConcurrency;
  return Math.min(cores || 1, DEFAULT_THREADS);
}

/** All but its exports and stacks, which come from its instance. */
export function newMember(
  module: WebAssembly.Module,
  memory: WebAssembly.Memory,
  limit: number,
  workers: number,
): Member {
  const seats = workers ? sharedWords(workers + 1) : new Int32Array(1);
  return { id: ++lastSerial, module, memory, limit, seats, stackTops: [] as number[] } as Member;
}

/** Whether workers wait for the event loop to turn, as a browser's do before they start. */
export function isStarting(): boolean {
  return !isNode && [...helpers.values()].some(({ started }) => !started);
}

/** Wakes all workers, to read their mail and to serve the model of this id, if any. */
function ring(id: number): void {
  if (!bell) return;
  Atomics.store(bell, Bell.Model, id);
  Atomics.add(bell, Bell.Ticket, 1);
  Atomics.notify(bell, Bell.Ticket);
}

function send({ worker, address }: Helper, id: number, invitation?: Invitation): void {
  worker.postMessage({ ...address, id, invitation } satisfies Mail);
  Atomics.add(address.own, Own.Mail, 1);
}

/** Takes a worker out of the pool. One that is serving may hold a piece, so it ends by itself. */
function dismiss({ worker, address, members }: Helper): void {
  helpers.delete(address.index);
  members.clear();
  if (Atomics.exchange(address.own, Own.State, State.Dismissed) === State.Idle) worker.terminate();
}

function launch(index: number, launcher: () => AnyWorker): Helper {
  const worker = launcher();
  bell ??= sharedWords(2);
  const address = { bell, own: sharedWords(2), index, serial: ++lastSerial };
  const helper: Helper = { worker, address, members: new Set(), started: false };
  helpers.set(index, helper);
  listen(
    worker,
    (report) => {
      helper.started = true;
      if (report === Report.Burdened && helpers.get(index) === helper) dismiss(helper);
    },
    (_, failed) => {
      if (helpers.get(index) !== helper) return;
      // One that was merely ended while it started says nothing about the next.
      if (failed && !helper.started && launchers[0] === launcher) launchers.shift();
      for (const { seats, exports } of helper.members) {
        if (Atomics.compareExchange(seats, index, address.serial, 0)) exports.resetThreads();
      }
      dismiss(helper);
    },
  );
  if ('unref' in worker) worker.unref();
  return helper;
}

/** Asks the workers to serve a model, starting them if need be. It never waits for them. */
export function wake(member: Member): void {
  const { id, module, memory, seats, stackTops } = member;
  stackTops.forEach((stackTop, i) => {
    while (launchers[0] && !helpers.get(i + 1)?.members.has(member)) {
      try {
        const helper = helpers.get(i + 1) ?? launch(i + 1, launchers[0]);
        send(helper, id, { module, memory, seats, stackTop });
        helper.members.add(member);
      } catch {
        launchers.shift();
        helpers.forEach(dismiss);
      }
    }
  });
  ring(id);
}

/** Apart from `leave`, or the timer's closure would hold on to the model that left. */
function dismissUnusedLater(): void {
  const timers = builtin && isNode ? builtin('node:timers') : globalThis;
  timers.clearTimeout(lingering);
  lingering = timers.setTimeout(() => {
    for (const helper of helpers.values()) if (!helper.members.size) dismiss(helper);
  }, LINGER_MILLISECONDS);
  lingering.unref?.();
}

/** Has the workers let go of a model's memory. */
export function leave(member: Member): void {
  const holders = [...helpers.values()].filter(({ members }) => members.delete(member));
  for (const helper of holders) send(helper, member.id);
  if (!holders.length) return;
  ring(0);
  dismissUnusedLater();
}

/** Ends the workers of a model that will not use its memory again, so they can harm nothing. */
export function giveUpOnWorkers(member: Member): void {
  for (const helper of helpers.values()) {
    const { index, serial } = helper.address;
    if (!helper.members.has(member)) continue;
    dismiss(helper);
    if (Atomics.load(member.seats, index) === serial) helper.worker.terminate();
  }
}
