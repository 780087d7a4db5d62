// Measures one engine on one model, in a process or page that has done nothing else.
import { feedsOf } from '../support/feeds.js';

const WARM_UP_MS = 500;
const MIN_RUNS = 3;

// Each gives a function that runs the model. What happens before that counts towards the first result.
const engines = {
  async linnet({ source, threads }, feeds) {
    const { load } = await import('linnet-onnx');
    const model = await load(source, { threads });
    return () => model.run(feeds);
  },

  async peer({ source, threads }, feeds) {
    const ort = await import('onnxruntime-web');
    ort.env.wasm.numThreads = threads;
    const session = await ort.InferenceSession.create(source, { logSeverityLevel: 3 });
    const tensors = {};
    for (const [name, { type, data, dims }] of Object.entries(feeds)) {
      tensors[name] = new ort.Tensor(type, data, dims);
    }
    return () => session.run(tensors);
  },
};

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

async function timeRuns(run, milliseconds, minRuns) {
  const times = [];
  const end = performance.now() + milliseconds;
  while (times.length < minRuns || performance.now() < end) {
    const began = performance.now();
    await run();
    times.push(performance.now() - began);
  }
  return times;
}

/** `memory` has `now()` and `peak()` in bytes, where the host can tell them. */
export async function measure(job, memory) {
  const feeds = feedsOf(job);
  const before = memory?.now();
  const began = performance.now();
  const run = await engines[job.engine](job, feeds);
  const first = await run();
  const firstMs = performance.now() - began;

  // V8 compiles hot functions a second time, in the background.
  await timeRuns(run, job.warmUpMs ?? WARM_UP_MS, 1);
  const runMs = median(await timeRuns(run, job.milliseconds, MIN_RUNS));
  const memoryMb = memory && (memory.peak() - before) / 1e6;
  const outputs = Object.entries(first).map(([name, { type, dims, data }]) => [
    name,
    { type, dims, data },
  ]);
  return { runMs, firstMs, memoryMb, outputs: Object.fromEntries(outputs) };
}
