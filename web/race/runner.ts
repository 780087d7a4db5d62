// A worker that times one engine. Both go through the same code, from their import on.
import type { Tensor } from 'linnet-onnx';
import type { EngineName, Entry, FirstResult, Reply, Request } from './protocol.ts';

type Run = () => Promise<Record<string, Tensor>>;

/** Without cross-origin isolation the clock is coarse, so short runs are timed in batches. */
const BATCH_MILLISECONDS = 10;

const STARTERS: Record<EngineName, (entry: Entry) => Promise<Run>> = {
  async Linnet({ model, externalData, feeds, threads, device }) {
    const { load } = await import('linnet-onnx');
    const loaded = await load(model, { externalData, threads, device });
    return () => loaded.run(feeds);
  },
  async 'onnxruntime-web'({ model, externalData, feeds, threads, device }) {
    const ort = await (device === 'gpu'
      ? import('onnxruntime-web/webgpu')
      : import('onnxruntime-web/wasm'));
    ort.env.webgpu.powerPreference = 'high-performance'; // as Linnet asks
    ort.env.wasm.numThreads = threads;
    const session = await ort.InferenceSession.create(model, {
      executionProviders: [device === 'gpu' ? 'webgpu' : 'wasm'],
      logSeverityLevel: 3,
      externalData: Object.entries(externalData).map(([path, data]) => ({ path, data })),
    });
    const tensors = Object.fromEntries(
      Object.entries(feeds as Record<string, Tensor>).map(([name, { type, data, dims }]) => [
        name,
        new ort.Tensor(type as 'float32', data as Float32Array, dims),
      ]),
    );
    return () => session.run(tensors) as unknown as ReturnType<Run>;
  },
};

let run: Run;

/** All that this worker has fetched is the engine's. */
function downloadedBytes(): number {
  const entries = performance.getEntriesByType('resource') as PerformanceResourceTiming[];
  const sizes = new Map<string, number>();
  for (const { name, decodedBodySize } of entries) {
    sizes.set(name, Math.max(decodedBodySize, sizes.get(name) ?? 0));
  }
  return [...sizes.values()].reduce((sum, size) => sum + size, 0);
}

async function start(entry: Entry): Promise<FirstResult> {
  const began = performance.now();
  run = await STARTERS[entry.engine](entry);
  const results = await run();
  const milliseconds = performance.now() - began;
  // The peer's tensors have getters, which a message would lose.
  const outputs = Object.entries(results).map(([name, value]) => [
    name,
    value?.dims ? { type: value.type, dims: value.dims, data: value.data } : value,
  ]);
  return { milliseconds, downloadedBytes: downloadedBytes(), outputs: Object.fromEntries(outputs) };
}

async function timeRuns(duration: number): Promise<number[]> {
  const times: number[] = [];
  for (const end = performance.now() + duration; performance.now() < end; ) {
    const began = performance.now();
    let runs = 0;
    for (; !runs || performance.now() - began < BATCH_MILLISECONDS; runs++) await run();
    times.push((performance.now() - began) / runs);
  }
  return times;
}

self.onmessage = async ({ data }: MessageEvent<Request>) => {
  const reply: Reply = await (typeof data === 'number' ? timeRuns(data) : start(data)).then(
    (result) => ({ result }),
    (error) => ({
      error: error instanceof Error ? error.message : String(error),
      code: error?.code,
    }),
  );
  self.postMessage(reply);
};
