// What each worker of the thread pool runs.
import type { Exports } from '../engine.js';

/** Asks a worker to help with one more model. */
export interface Invitation {
  control: Int32Array;
  /** The worker's thread number, from 1. */
  index: number;
  id: number;
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  /** 0 if the model has fewer threads than this worker's number. */
  stackTop: number;
}

/** Words of the control block, which all workers of the pool share. */
export enum Control {
  /** Changes whenever there is something new to look at. */
  Ticket,
  /** The id of the model that wants help. */
  Model,
  /** How many invitations each worker has been sent. */
  Mail,
  /** Word `States + index` holds that worker's State. */
  States = Mail,
}

export enum State {
  Idle,
  Serving,
  Dismissed,
}

/** May be started from its source text, so it uses nothing from outside but inlined constants. */
export function help(): void {
  const port = globalThis.process?.getBuiltinModule?.('node:worker_threads').parentPort ?? self;
  const engines = new Map<number, Exports>();
  let received = 0;

  (port as Pick<Worker, 'onmessage'>).onmessage = ({ data }: MessageEvent<Invitation>) => {
    const { control, index, id, module, memory, stackTop } = data;
    const env = { memory, now: Date.now, wakeWorkers: Date.now }; // a worker calls neither
    const exports = new WebAssembly.Instance(module, { env }).exports as unknown as Exports;
    exports._emscripten_stack_restore(stackTop);
    if (stackTop) engines.set(id, exports);
    if (!received++) port.postMessage(0);

    const state = Control.States + index;
    for (;;) {
      const ticket = Atomics.load(control, Control.Ticket);
      // Only the event loop delivers mail.
      if (Atomics.load(control, Control.Mail) > received) return;
      if (Atomics.compareExchange(control, state, State.Idle, State.Serving)) return;
      const engine = engines.get(Atomics.load(control, Control.Model));
      try {
        engine?.serve(index);
      } catch {
        engine?.abandon();
      }
      Atomics.store(control, state, State.Idle);
      Atomics.wait(control, Control.Ticket, ticket);
    }
  };
}
