// How much of the GPU's memory a model holds, and results that are larger than one buffer.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { meteredDevice } from '../support/gpu.js';
import { buildModel, node, tensor, vector } from '../support/onnx.js';

const MB = 2 ** 20;
const ramp = (length) => tensor('float32', [length], (at) => at % 1000);

const negation = buildModel({
  inputs: { x: 'float32' },
  nodes: [node('Neg', 'x', 'y')],
  outputs: 'y',
});

test('outputs that together pass maxBufferSize come back, and the staging buffer goes', async () => {
  const meter = await meteredDevice();
  const length = Math.ceil(meter.device.limits.maxBufferSize / 4 / 2.9) | 1;
  const bytes = buildModel({
    inputs: { x: 'float32', shape: 'int64' },
    nodes: [
      node('Expand', 'x shape', 'all'),
      ...['Relu', 'Neg', 'Abs'].map((operator) => node(operator, 'all', operator)),
    ],
    outputs: 'Relu Neg Abs',
  });
  using model = await load(bytes, { device: meter.device });
  const outputs = await model.run({ x: [-2], shape: [length] });
  for (const [name, value] of Object.entries({ Relu: 0, Neg: 2, Abs: 2 })) {
    assert.equal(outputs[name].data.length, length);
    assert.ok(!outputs[name].data.includes(2 - value), name);
  }
  for (let run = 0; run < 5; run++) await model.run({ x: [-2], shape: [3] });
  assert.ok(meter.live < MB, `${meter.live} bytes are left`);
});

test('downloads that start inside a word arrive whole over many rounds', async () => {
  const slice = (name, start) => node('Slice', `y ${start} end`, name);
  const bytes = buildModel({
    inputs: { x: 'uint8' },
    initializers: {
      one: vector('int64', [1]),
      two: vector('int64', [2]),
      end: vector('int64', [-2]),
    },
    nodes: [node('BitwiseNot', 'x', 'y'), slice('a', 'one'), slice('b', 'two')],
    outputs: 'a b',
  });
  using model = await load(bytes, { device: 'gpu', maxMemory: MB / 2 });
  const x = tensor('uint8', [50_001], (at) => at % 251);
  const { a, b } = await model.run({ x });
  const inverted = x.data.map((byte) => ~byte);
  assert.deepEqual([a.data, b.data], [inverted.slice(1, -2), inverted.slice(2, -2)]);
});

test('maxMemory bounds the buffers while the feeds change their length', async () => {
  const meter = await meteredDevice();
  using model = await load(negation, { device: meter.device, maxMemory: 4 * MB });
  for (const length of [30e4, 42e4, 26e4, 38e4, 34e4, 22e4]) {
    const { y } = await model.run({ x: ramp(length) });
    assert.equal(y.data.at(-1), -999);
  }
  assert.ok(meter.peak <= 4 * MB, `${meter.peak} bytes at once`);
});

test('maxMemory bounds the buffers within a run whose tensors all differ in size', async () => {
  const LAYERS = 12;
  const [nodes, initializers] = [[], {}];
  for (let layer = 0; layer < LAYERS; layer++) {
    // Each of these is uploaded when its node runs, after buffers on the tape have been given up.
    initializers[`tail${layer}`] = tensor('float32', [1], [layer]);
    initializers[`length${layer}`] = vector('int64', [20_000]);
    nodes.push(
      node('Expand', `tail${layer} length${layer}`, `wide${layer}`),
      node('Concat', `x${layer} wide${layer}`, `longer${layer}`, { axis: 0 }),
      node('Neg', `longer${layer}`, `x${layer + 1}`),
    );
  }
  const bytes = buildModel({
    inputs: { x0: 'float32' },
    initializers,
    nodes,
    outputs: `x${LAYERS}`,
  });
  const feeds = { x0: ramp(100_000) };
  using onCpu = await load(bytes);
  const expected = await onCpu.run(feeds);

  const meter = await meteredDevice();
  const options = { device: meter.device, maxMemory: 3.25 * MB, optimize: false, threads: 1 };
  using model = await load(bytes, options);
  const controller = new AbortController();
  const aborted = model.run(feeds, { signal: controller.signal });
  controller.abort();
  await assert.rejects(aborted, { name: 'AbortError' });
  for (let run = 0; run < 2; run++) assert.deepEqual(await model.run(feeds), expected);
  assert.ok(meter.peak <= options.maxMemory, `${meter.peak} bytes at once`);
});

test('dispose destroys every buffer, and then submits so that Dawn frees them', async (t) => {
  const meter = await meteredDevice();
  const model = await load(negation, { device: meter.device });
  await model.run({ x: ramp(1000) });
  const liveAtSubmit = [];
  t.mock.method(meter.device.queue, 'submit', () => liveAtSubmit.push(meter.live));
  model.dispose();
  assert.deepEqual(liveAtSubmit, [0]);
});
