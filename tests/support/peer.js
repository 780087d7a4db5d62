// onnxruntime-web, taking and giving Linnet's tensors.
import * as ort from 'onnxruntime-web';

ort.env.wasm.numThreads = 1;
ort.env.logLevel = 'fatal';

const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value)]));

function toPeer({ type, dims, data }) {
  return new ort.Tensor(type, data, dims);
}

function fromPeer({ type, dims, data }) {
  const bits = type === 'float16' && new Uint16Array(data.buffer, data.byteOffset, data.length);
  const isPacked = type === 'int4' || type === 'uint4';
  return { type, dims: [...dims], data: bits || (isPacked ? Uint8Array.from(data) : data) };
}

/** One run, by default with the peer's optimiser off. It takes and gives tensors only. */
export async function runPeer(bytes, feeds, options = {}) {
  const session = await ort.InferenceSession.create(bytes, {
    graphOptimizationLevel: 'disabled',
    logSeverityLevel: 4,
    ...options,
  });
  try {
    return mapValues(await session.run(mapValues(feeds, toPeer)), fromPeer);
  } finally {
    await session.release();
  }
}
