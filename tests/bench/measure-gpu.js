// Measures one engine on one model on the GPU, in a process that has done nothing else. Feeds start
// and outputs end in JavaScript's arrays, but a language model's cache stays in the engine.
import { readFileSync } from 'node:fs';
import { decode, keptBy } from '../support/decoding.js';
import { feedsOf } from '../support/feeds.js';
import { counted, counts, withoutArithmetic } from '../support/gpu.js';
import { median } from './measure.js';

const WARM_UP_MS = 500;
// The tokens that a language model is given in each step.
const TIMED_STEPS = [512, ...Array(32).fill(1)];
const COUNTED_STEPS = [8, 1, 1, 1];

const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value, name)]));

async function openPeer(source, options) {
  const ort = await import('onnxruntime-web/webgpu');
  Object.assign(ort.env, { logLevel: 'error' }).wasm.numThreads = 1;
  const settings = { executionProviders: ['webgpu'], logSeverityLevel: 3, ...options };
  return { ort, session: await ort.InferenceSession.create(readFileSync(source), settings) };
}

// Each gives `run(feeds)`.
const engines = {
  async linnet(source, keep) {
    const { load } = await import('linnet-onnx');
    const model = await load(source, { device: 'gpu' });
    return (feeds) => model.run(feeds, { keep });
  },

  async peer(source, keep) {
    const preferredOutputLocation = Object.fromEntries(keep.map((name) => [name, 'gpu-buffer']));
    const { ort, session } = await openPeer(source, { preferredOutputLocation });
    const forPeer = (feed) =>
      feed instanceof ort.Tensor ? feed : new ort.Tensor(feed.type, feed.data, feed.dims);
    return (feeds) => session.run(mapValues(feeds, forPeer));
  },

  // It replays what it recorded, so each feed must stay in one buffer.
  async 'peer with graph capture'(source) {
    const options = { enableGraphCapture: true, preferredOutputLocation: 'gpu-buffer' };
    const { ort, session } = await openPeer(source, options);
    const device = await ort.env.webgpu.device;
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST | GPUBufferUsage.COPY_SRC;
    const bound = {};
    function upload({ type: dataType, dims, data }, name) {
      const size = Math.ceil(data.byteLength / 16) * 16;
      bound[name] ??= ort.Tensor.fromGpuBuffer(device.createBuffer({ size, usage }), {
        dataType,
        dims,
      });
      device.queue.writeBuffer(bound[name].gpuBuffer, 0, data);
      return bound[name];
    }
    return async (feeds) => {
      const outputs = await session.run(mapValues(feeds, upload));
      await Promise.all(Object.values(outputs).map((output) => output.getData()));
      return outputs;
    };
  },
};

/** With `job.countsOnly` it counts what a steady run asks of the GPU, and times nothing. */
export async function measure(job) {
  const feeds = job.feed && feedsOf(job);
  const began = performance.now();
  const engine = await engines[job.engine](job.source, keptBy(job));

  /** Goes through the model once, and gives a record of each run that this took. */
  async function pass() {
    const runs = [];
    async function run(given) {
      const record = { began: performance.now() };
      record.counts = await counted(async () => {
        record.outputs = await engine(given);
      });
      record.ms = performance.now() - record.began;
      runs.push(record);
      return record.outputs;
    }
    const steps = job.countsOnly ? COUNTED_STEPS : TIMED_STEPS;
    return { runs, outputs: await (job.decoder ? decode(run, job, steps) : run(feeds)) };
  }

  async function repeat(milliseconds) {
    const passes = [];
    const end = performance.now() + milliseconds;
    do passes.push((await pass()).runs.map(({ ms }) => ms));
    while (performance.now() < end);
    return passes;
  }

  const first = await pass();
  const outputs = mapValues(first.outputs, ({ type, dims, data }) => ({
    type,
    dims,
    data: data.slice(),
  }));
  if (job.countsOnly) {
    const { dispatches, readbacks } = (await withoutArithmetic(pass)).runs.at(-1).counts;
    return { outputs, dispatches, readbacks, pipelines: counts.pipelines };
  }
  await repeat(WARM_UP_MS);
  const passes = await repeat(job.milliseconds);
  return {
    outputs,
    firstMs: first.runs[0].began + first.runs[0].ms - began,
    runMs: median(passes.flatMap((times) => times.slice(job.decoder ? 1 : 0))),
    promptMs: job.decoder && median(passes.map(([prompt]) => prompt)),
  };
}
