// What each worker of the thread pool runs.
import type { Exports } from '../engine.js';

/** Asks a worker to help with one more model. */
export interface Invitation {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  seats: Int32Array;
  stackTop: number;
}

export interface Mail {
  /** The words that the whole pool shares, and those that only this worker does. */
  bell: Int32Array;
  own: Int32Array;
  /** The worker's thread number, from 1, and a number that no other worker has ever had. */
  index: number;
  serial: number;
  /** The model's. */
  id: number;
  /** With none, the worker lets go of the model. */
  invitation?: Invitation;
}

export enum Bell {
  /** Changes whenever there is something new to look at. */
  Ticket,
  /** The id of the model that wants help. */
  Model,
}

export enum Own {
  /** How much mail the worker has been sent. */
  Mail,
  State,
}

export enum State {
  Idle,
  Serving,
  Dismissed,
}

/**
 * A model's words. Word `index` holds the serial of the worker that is using that thread's stack
 * and scratch, so that one who was paused and its replacement never both do.
 */
export enum Seat {
  Trapped,
}

export enum Report {
  Started,
  /** The host did not collect a model's memory, so only the worker's end will free it. */
  Burdened,
}

/** May be started from its source text, so it uses nothing from outside but inlined constants. */
export function help(): void {
  const port = globalThis.process?.getBuiltinModule?.('node:worker_threads').parentPort ?? self;
  const engines = new Map<number, Invitation & { exports: Exports }>();
  const [turnMilliseconds, promptMilliseconds, mostPrompts] = [10, 125, 8];
  let post: Omit<Mail, 'id' | 'invitation'>;
  let received = 0;
  /** The last ticket whose jobs have stopped coming. */
  let served: number | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  /** Memories that were let go of and are not yet collected. */
  let uncollected = 0;
  /** Timed by the clock, since a turn lasts a whole shift while another model is busy. */
  let [promptsLeft, nextPrompt] = [0, 0];
  const collection = new FinalizationRegistry(() => uncollected--);

  /** Says whether jobs are still coming. */
  function serve(id: number): unknown {
    const { index, serial } = post;
    const engine = engines.get(id);
    if (!engine || Atomics.compareExchange(engine.seats, index, 0, serial)) return false;
    try {
      return engine.exports.serve(index);
    } catch {
      Atomics.store(engine.seats, Seat.Trapped, 1);
      return false;
    } finally {
      Atomics.store(engine.seats, index, 0);
    }
  }

  /** Only a garbage collection frees a memory. A large buffer starts one, and is never touched. */
  function hastenCollection(): void {
    if (Date.now() < nextPrompt) return;
    nextPrompt = Date.now() + promptMilliseconds;
    if (!promptsLeft--) port.postMessage(Report.Burdened);
    try {
      new ArrayBuffer(2 ** 28);
    } catch {} // a failed allocation has collected too
  }

  /** Returns when the event loop has to turn: only that delivers mail and finishes a collection. */
  function work(): void {
    const { bell, own } = post;
    const become = (from: State, to: State) =>
      Atomics.compareExchange(own, Own.State, from, to) === from;
    const nextTurn = uncollected ? Date.now() + turnMilliseconds : Infinity;
    if (uncollected) hastenCollection();
    do {
      const ticket = Atomics.load(bell, Bell.Ticket);
      if (Atomics.load(own, Own.Mail) > received) return;
      if (ticket === served) {
        Atomics.wait(bell, Bell.Ticket, ticket, nextTurn - Date.now());
      } else if (become(State.Idle, State.Serving)) {
        if (!serve(Atomics.load(bell, Bell.Model))) served = ticket;
        become(State.Serving, State.Idle);
      }
      if (Atomics.load(own, Own.State) === State.Dismissed) return void port.close();
    } while (Date.now() < nextTurn);
    timer = setTimeout(work);
  }

  function read({ id, invitation, ...address }: Mail): void {
    post = address;
    if (invitation) {
      const { module, memory, stackTop } = invitation;
      // A worker calls none of the imported functions.
      const env = new Proxy({}, { get: (_, name) => (name === 'memory' ? memory : Date.now) });
      const exports = new WebAssembly.Instance(module, { env }).exports as unknown as Exports;
      exports._emscripten_stack_restore(stackTop);
      engines.set(id, { ...invitation, exports });
    } else {
      collection.register(engines.get(id)?.memory as object, 0);
      engines.delete(id);
      uncollected++;
      [promptsLeft, nextPrompt] = [mostPrompts, 0];
    }
  }

  (port as Pick<Worker, 'onmessage'>).onmessage = ({ data }: MessageEvent<Mail>) => {
    read(data);
    if (!received++) port.postMessage(Report.Started);
    clearTimeout(timer);
    work();
  };
}
