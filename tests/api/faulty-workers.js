// Stands in for Node's Worker, to start workers that have something wrong with them.
import threads from 'node:worker_threads';

const { Worker } = threads;

/** Has each pool worker run `prelude` first. Returns the list of those started. */
export function startWorkersWith(t, prelude = '') {
  const started = [];
  t.after(() => (threads.Worker = Worker));
  threads.Worker = class extends Worker {
    constructor(script, options) {
      super(options.eval ? `${prelude};${script}` : script, options);
      started.push(this);
    }
  };
  return started;
}

/** A prelude that puts a worker's stack outside the memory, so that it traps in its first piece. */
export const badStack = (otherExports = '') => `
  const { Instance } = WebAssembly;
  WebAssembly.Instance = function (module, imports) {
    const { exports } = new Instance(module, imports);
    const restore = () => exports._emscripten_stack_restore(-4096);
    return { exports: { ...exports, _emscripten_stack_restore: restore, ${otherExports} } };
  }`;

/** Runs until a run fails, as one will once a worker has arrived. */
export async function runUntilFailure(model, feeds) {
  for (const deadline = Date.now() + 60e3; Date.now() < deadline; ) await model.run(feeds);
}
