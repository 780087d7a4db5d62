// Weights on their way to the GPU: from each kind of source, in little memory, and when that fails.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { InferenceSession, Tensor } from 'linnet-onnx/ort';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { folderWith, linnetError } from '../api/fixtures.js';
import { modelOf } from '../support/differential.js';
import { withExternalData } from '../support/external.js';
import { meteredDevice } from '../support/gpu.js';
import { exhaustMemory, pretendHardware } from '../support/hardware-gpu.js';
import { buildModel, node, tensor } from '../support/onnx.js';
import { serve } from '../support/server.js';

const MB = 2 ** 20;

/** Each layer rotates its input by its own number, and adds that. */
function rotations(side, layers) {
  const [initializers, nodes] = [{}, []];
  for (let layer = 1; layer <= layers; layer++) {
    const data = new Float32Array(side * side);
    for (let row = 0; row < side; row++) data[row * side + ((row + layer) % side)] = 1;
    initializers[`w${layer}`] = { type: 'float32', dims: [side, side], data };
    initializers[`b${layer}`] = tensor('float32', [side], () => layer);
    nodes.push(
      node('Gemm', `x${layer} w${layer} b${layer}`, layer < layers ? `x${layer + 1}` : 'y'),
    );
  }
  const x1 = tensor('float32', [1, side], (at) => at);
  const total = (layers * (layers + 1)) / 2;
  const expected = x1.data.map((at) => ((at + side - total) % side) + total);
  const assertRuns = async (model) => assert.deepEqual((await model.run({ x1 })).y.data, expected);
  return { graph: { feeds: { x1 }, initializers, nodes, outputs: 'y' }, expected, assertRuns };
}

const { graph, expected, assertRuns } = rotations(1024, 12);
const { bytes, weights } = withExternalData(graph);

async function served(t) {
  const server = await serve({ '/m.onnx': { body: bytes }, '/w.bin': { body: weights } });
  t.after(server.close);
  return `${server.url}/m.onnx`;
}

async function cachedOnce(t) {
  process.env.LINNET_MODEL_CACHE = folderWith(t);
  const url = await served(t);
  (await load(url, { cache: true, device: 'gpu' })).dispose();
  return [url, { cache: true }];
}

const SOURCES = {
  "the model's own file": () => [modelOf(graph)],
  'the same, with two threads': () => [modelOf(graph), { threads: 2 }],
  'a URL': async (t) => [await served(t)],
  'a path': (t) => [join(folderWith(t, { 'm.onnx': bytes, 'w.bin': weights }), 'm.onnx')],
  'a Blob': () => [bytes, { externalData: { 'w.bin': new Blob([weights]) } }],
  'the cache': cachedOnce,
  "a path, for 'auto'": (t) => {
    pretendHardware(t);
    return [SOURCES['a path'](t)[0], { device: 'auto' }];
  },
  "the model's own file, for 'auto'": (t) => {
    pretendHardware(t);
    return [modelOf(graph), { device: 'auto' }];
  },
};

for (const [name, prepare] of Object.entries(SOURCES)) {
  test(`weights from ${name} never gather in the engine's memory`, async (t) => {
    const [source, options] = await prepare(t);
    const made = t.mock.method(WebAssembly, 'Memory');
    using model = await load(source, { device: 'gpu', ...options });
    const { byteLength } = made.mock.calls.at(-1).result.buffer;
    assert.ok(byteLength < weights.length / 4, `the memory has ${byteLength} bytes`);
    assert.equal(model.device, 'gpu');
    await assertRuns(model);
  });
}

test('they stream in a worker, and through linnet-onnx/ort', async (t) => {
  using model = await loadInWorker(await served(t), { device: 'gpu' });
  await assertRuns(model);

  const made = t.mock.method(WebAssembly, 'Memory');
  const externalData = [{ path: 'w.bin', data: weights }];
  const options = { executionProviders: ['webgpu'], externalData };
  const session = await InferenceSession.create(bytes, options);
  assert.ok(made.mock.calls.at(-1).result.buffer.byteLength < weights.length / 4);
  const { type, data, dims } = graph.feeds.x1;
  assert.deepEqual((await session.run({ x1: new Tensor(type, data, dims) })).y.data, expected);
  await session.release();
});

test('a matrix over the limit of one binding is transposed as it arrives', async () => {
  const large = rotations(6001, 1);
  const meter = await meteredDevice();
  const external = withExternalData(large.graph);
  assert.ok(external.weights.length > meter.device.limits.maxStorageBufferBindingSize);
  const externalData = { 'w.bin': external.weights };
  using model = await load(external.bytes, { device: meter.device, externalData });
  assert.ok(meter.peak < external.weights.length + 48 * MB, `${meter.peak} bytes at once`);
  assert.ok(meter.live < external.weights.length + MB, `${meter.live} bytes are left`);
  await large.assertRuns(model);
  assert.equal((await model.profile(large.graph.feeds))[0].device, 'gpu');
});

test('weights that name one range share a buffer, and ones that overlap are right too', async () => {
  const side = 512;
  const file = Float32Array.from({ length: 3 * side * side + side }, (_, at) => at % 7);
  const at = (offset) => ({
    type: 'float32',
    dims: [side, side],
    external: { location: 'w.bin', offset: 4 * offset },
  });
  const initializers = { a: at(0), b: at(0), c: at(side * side), d: at(side * side + side) };
  const names = Object.keys(initializers);
  const model = buildModel({
    inputs: { x: 'int64' },
    initializers,
    nodes: names.map((name) => node('Gather', `${name} x`, `${name}_row`)),
    outputs: names.map((name) => `${name}_row`),
  });
  const meter = await meteredDevice();
  const externalData = { 'w.bin': new Response(file) };
  using loaded = await load(model, { device: meter.device, externalData });
  assert.ok(meter.live < 3.5 * MB, `${meter.live} bytes`);
  const rows = await loaded.run({ x: [side - 1] });
  for (const [name, { external }] of Object.entries(initializers)) {
    const start = external.offset / 4 + (side - 1) * side;
    assert.deepEqual(rows[`${name}_row`].data, file.slice(start, start + side));
  }
});

/** The weights as a download, which calls `midway` when it is a little under half way. */
function interrupted(midway) {
  async function* pieces() {
    yield weights.subarray(0, 22 * MB);
    if (!midway()) yield weights.subarray(22 * MB);
  }
  return { 'w.bin': new Response(ReadableStream.from(pieces())) };
}

const FAILURES = {
  'a file that ends early': [() => true, linnetError('INVALID_MODEL', /"w\.bin".*too short/)],
  'a download that breaks off': [
    () => assert.fail('the connection was reset'),
    linnetError('FETCH_FAILED', /"w\.bin".*broke off/),
  ],
  'an abort': [(_, controller) => controller.abort(), { name: 'AbortError' }],
  'a lost device': [(device) => device.destroy(), linnetError('RUN_FAILED', /GPU.*it was lost/)],
  'a failed allocation': [exhaustMemory, linnetError('OUT_OF_MEMORY', /GPU.*out of memory/)],
};

for (const [name, [cause, error]] of Object.entries(FAILURES)) {
  test(`${name} in mid-stream is a clear error, and leaves no buffer`, async () => {
    const [meter, controller] = [await meteredDevice(), new AbortController()];
    const externalData = interrupted(() => cause(meter.device, controller));
    const options = { device: meter.device, externalData, signal: controller.signal };
    await assert.rejects(load(bytes, options), error);
    assert.ok(meter.peak > 0);
    assert.equal(meter.live, 0);
  });
}

test('a model that is too large is refused before its weights are asked for', async () => {
  const huge = (operator) => {
    const names = Array.from({ length: 5 }, (_, index) => `w${index}`);
    const weight = (index) => ({
      type: 'float32',
      dims: [2 ** 14, 2 ** 14],
      external: { location: 'w.bin', offset: index * 2 ** 30 },
    });
    return buildModel({
      inputs: { x: 'float32' },
      initializers: Object.fromEntries(names.map((name, index) => [name, weight(index)])),
      nodes: names.map((name) => node(operator, `x ${name}`, `${name}_y`)),
      outputs: names.map((name) => `${name}_y`),
    });
  };
  const externalData = () => assert.fail('the weights were asked for');
  const refused = (model, options, message) =>
    assert.rejects(
      load(model, { externalData, ...options }),
      linnetError('OUT_OF_MEMORY', message),
    );
  await refused(huge('com.microsoft.CDist'), {}, /5369 MB.*the GPU would not do either/);
  await refused(bytes, { maxMemory: 20 * MB }, /51 MB.*the GPU has the same `maxMemory`/);
  await refused(bytes, { maxMemory: 20 * MB, device: 'gpu' }, /needed on the GPU/);
  const { limits } = await navigator.gpu.requestAdapter();
  const advice = limits.maxBufferSize < 2 ** 30 ? /would not do/ : /load it with `device: 'gpu'`/;
  await refused(huge('MatMul'), {}, advice);
});
