// Starts workers and listens to them, hiding the differences between Node's worker_threads and the
// web's Worker. The thread pool and linnet-onnx/worker both use it.
import type { Worker as NodeWorker } from 'node:worker_threads';
import { builtin, isNode } from '../host.js';

export type AnyWorker = Worker | NodeWorker;

/** Starts a worker from a file or from source text, in Node, Deno or Bun. */
export function nodeWorker(find: () => URL | string): NodeWorker | undefined {
  if (!builtin || !isNode) return;
  const script = find();
  const threads = builtin('node:worker_threads');
  // The parent's flags are about its own script, and some of them stop a worker from starting.
  return new threads.Worker(script, { eval: typeof script === 'string', execArgv: [] });
}

/** Works where the worker's own file is on another origin, unless the page's policy forbids it. */
export function blobWorker(script: string): Worker {
  const url = URL.createObjectURL(new Blob([script], { type: 'text/javascript' }));
  try {
    return new Worker(url, { type: 'module' });
  } finally {
    URL.revokeObjectURL(url);
  }
}

export function listen<Message>(
  worker: AnyWorker,
  onMessage: (message: Message) => void,
  onDeath: (reason: unknown, failed: boolean) => void,
): void {
  if ('on' in worker) {
    worker.on('message', onMessage).on('error', (error) => onDeath(error, true));
    worker.on('exit', (code) => onDeath(`exit code ${code}`, false));
  } else {
    worker.onmessage = ({ data }) => onMessage(data);
    worker.onerror = (event) => {
      event.preventDefault();
      onDeath(event.message || 'its script did not load', true);
    };
  }
}
