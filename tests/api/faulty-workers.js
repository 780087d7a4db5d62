// Stands in for Node's Worker, to start workers that have something wrong with them.
import threads from 'node:worker_threads';

const { Worker } = threads;

/** Has each pool worker run `prelude` first. Returns those started, which end with the test. */
export function startWorkersWith(t, prelude = '', workerData = undefined) {
  const started = [];
  t.after(() => {
    threads.Worker = Worker;
    return Promise.all(started.map((worker) => worker.terminate()));
  });
  threads.Worker = class extends Worker {
    constructor(script, options) {
      super(options.eval ? `${prelude};${script}` : script, { workerData, ...options });
      started.push(this);
    }
  };
  return started;
}

/** A prelude that puts a worker's stack outside the memory, so that it traps in its first piece. */
export const badStack = () => `
  const { Instance } = WebAssembly;
  WebAssembly.Instance = function (module, imports) {
    const { exports } = new Instance(module, imports);
    const restore = () => exports._emscripten_stack_restore(-4096);
    return { exports: { ...exports, _emscripten_stack_restore: restore } };
  }`;

/**
 * A prelude that has a worker do half of its first piece of work, then `interruption`, then the rest.
 * The engine calls a task through its table, where only a wasm function can stand in for one.
 */
export const inMidPiece = (interruption) => `
  const { Instance, Module } = WebAssembly;
  // (module (func (export "f") (import "m" "f") (param i32 i32 i32 i32)))
  const wrapper = new Module(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, 1, 8, 1, 96, 4, 127, 127,
    127, 127, 0, 2, 7, 1, 1, 109, 1, 102, 0, 0, 7, 5, 1, 1, 102, 0, 0));
  const sleep = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  let interrupted = false;
  WebAssembly.Instance = function (module, imports) {
    const instance = new Instance(module, imports);
    const table = instance.exports.__indirect_function_table;
    for (let i = 0; i < table.length; i++) {
      const task = table.get(i);
      if (task?.length !== 4) continue;
      const f = (context, begin, end, scratch) => {
        if (interrupted || end - begin < 2) return task(context, begin, end, scratch);
        interrupted = true;
        task(context, begin, (begin + end) >> 1, scratch);
        ${interruption};
        task(context, (begin + end) >> 1, end, scratch);
      };
      table.set(i, new Instance(wrapper, { m: { f } }).exports.f);
    }
    return instance;
  }`;

/** Runs until a run fails, as one will once a worker has arrived. */
export async function runUntilFailure(model, feeds) {
  for (const deadline = Date.now() + 60e3; Date.now() < deadline; ) await model.run(feeds);
}
