// The 8-bit operators run on the GPU, and give the CPU's very numbers.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { constant, modelOf, oneNode, run } from '../support/differential.js';
import { counted } from '../support/gpu.js';
import { assertClose, createRandom, node, tensor } from '../support/onnx.js';

const random = createRandom(1);
const floats = (...dims) => tensor('float32', dims, () => random.float(-2, 3));
const uint8 = (...dims) => tensor('uint8', dims, () => random.int(0, 255));
const int8 = (...dims) => tensor('int8', dims, () => random.int(-128, 127));
const scales = (...dims) => tensor('float32', dims, () => random.float(0.01, 0.02));
const scalar = (value) => tensor('float32', [], [value]);

async function agree(testCase, kernel, dispatches) {
  const expected = await run(testCase, { threads: 1, device: 'cpu' });
  using model = await load(modelOf(testCase), { device: 'gpu' });
  const counts = await counted(async () => {
    const actual = await model.run(testCase.feeds);
    for (const name in expected)
      assertClose(actual[name], expected[name], { atol: 0, rtol: 0 }, name);
  });
  const steps = await model.profile(testCase.feeds);
  assert.deepEqual([...new Set(steps.map((step) => step.device))], ['gpu']);
  if (kernel) assert.equal(steps.at(-1).kernel, kernel);
  if (dispatches) assert.equal(counts.dispatches, dispatches);
}

test('quantising rounds as the CPU does, at ties and beside them', async () => {
  const scale = tensor('float32', [60], (at) => random.float(1, 2) * 2 ** (4 * at - 140));
  const x = tensor(
    'float32',
    [60, 99],
    (at) => (random.int(-200, 200) + 0.5) * scale.data[Math.floor(at / 99)],
  );
  const bits = new Int32Array(x.data.buffer);
  for (let at = 0; at < bits.length; at++) bits[at] += (at % 3) - 1;
  x.data.set([Number.NaN, Infinity, -Infinity, 0, -0, 3e38]);
  await agree(oneNode('QuantizeLinear', [x, scale, int8(60)], { axis: 0 }));
  const zeros = tensor('int16', [5, 3], () => random.int(-999, 999));
  await agree(oneNode('QuantizeLinear', [floats(5, 11), scales(5, 3), zeros], { block_size: 4 }));
  await agree(oneNode('DequantizeLinear', [uint8(2, 7, 3), scales(7), uint8(7)]));
});

test('dynamic quantisation is one dispatch, or two for many numbers', async () => {
  const dynamic = (x) => oneNode('DynamicQuantizeLinear', [x], {}, { outputs: 3 });
  await agree(dynamic(floats(3, 1111)), undefined, 1);
  await agree(dynamic(floats(7, 9001)), undefined, 2);
  for (const values of [
    [0, 0],
    [Number.NaN, -1, 2],
    [-3, -7],
    [1, Infinity],
    [-3e38, 3e38],
  ]) {
    await agree(dynamic(tensor('float32', [values.length], values)));
  }
});

test('products are exact, for factors of vectors, words and bytes', async () => {
  for (const [m, k, n] of [
    [1, 1104, 70],
    [7, 132, 36],
    [45, 75, 37],
    [650, 80, 620],
  ]) {
    const inputs = [uint8(m, k), constant(int8(k, n)), uint8(m), int8(n)];
    await agree(oneNode('MatMulInteger', inputs), m > 8 ? 'tiles' : 'rows', 1);
  }
  await agree(
    oneNode('MatMulInteger', [int8(2, 1, 33, 20), uint8(3, 20, 9), int8(), uint8()]),
    'tiles',
    1,
  );
});

test('convolutions are exact, and requantise as the CPU does', async () => {
  for (const [channels, filters, group, kernel] of [
    [16, 40, 1, 'tiles'],
    [6, 10, 2, 'tiles'],
    [8, 8, 8, 'depthwise'],
    [5, 5, 5, 'depthwise'],
  ]) {
    const bias = tensor('int32', [filters], () => random.int(-9999, 9999));
    const weights = [int8(filters, channels / group, 3, 2), scales(filters), int8(filters)];
    const rest = [scales(), uint8(), ...weights, scalar(0.2), uint8(), bias].map(constant);
    const attributes = { group, pads: [1, 2, 0, 1], strides: [2, 1], dilations: [1, 2] };
    await agree(oneNode('QLinearConv', [uint8(2, channels, 9, 7), ...rest], attributes), kernel);
  }
});

test('tables and sums of levels', async () => {
  const levels = () => [constant(scales()), constant(int8())];
  await agree(
    oneNode('com.microsoft.QLinearSigmoid', [int8(301), ...levels(), ...levels()]),
    'table',
  );
  const inputs = [int8(9, 1, 7), ...levels(), int8(5, 7), ...levels(), ...levels()];
  await agree(oneNode('com.microsoft.QLinearAdd', inputs), undefined, 1);
});

const quantized = [
  node('DynamicQuantizeLinear', ['x'], ['q', 'xs', 'xz']),
  node('Mul', ['xs', 'ws'], ['s']),
];
const scaled = [node('Cast', ['sums'], ['f'], { to: 1 }), node('Mul', ['f', 's'], ['y'])];

test('the scale and the bias of dynamic quantisation are part of the convolution', async () => {
  const layer = (...window) => ({
    feeds: { x: floats(1, 1, ...window.map(() => 5)) },
    initializers: {
      w: uint8(6, 1, ...window),
      wz: uint8(),
      ws: scales(),
      b: floats(6),
      dims: tensor('int64', [2 + window.length], [1, -1, ...window.map(() => 1)]),
    },
    nodes: [
      ...quantized,
      node('Div', ['b', 's'], ['steps']),
      node('Floor', ['steps'], ['whole']),
      node('Cast', ['whole'], ['integers'], { to: 6 }),
      node('Reshape', ['integers', 'dims'], ['bias']),
      node('ConvInteger', ['q', 'w', 'xz', 'wz'], ['products']),
      node('Add', ['products', 'bias'], ['sums']),
      ...scaled,
    ],
    outputs: ['y'],
  });
  await agree(layer(3, 2), 'tiles', 2);
  // With four axes, the fused node is left to the CPU.
  const rare = layer(2, 2, 2, 2);
  const [onGpu, onCpu] = [await run(rare, { device: 'gpu' }), await run(rare, { device: 'cpu' })];
  assert.deepEqual(onGpu.y.data, onCpu.y.data);
});

test('a dynamic layer is two dispatches, and new lengths compile nothing', async () => {
  const layer = {
    inputs: { x: { type: 'float32', dims: ['m', 32] } },
    feeds: { x: floats(20, 32) },
    initializers: { w: int8(32, 12), ws: scales(12) },
    nodes: [...quantized, node('MatMulInteger', ['q', 'w', 'xz'], ['sums']), ...scaled],
    outputs: ['y'],
  };
  await agree(layer, 'tiles', 2);
  using model = await load(modelOf(layer), { device: 'gpu' });
  await model.run(layer.feeds);
  const { pipelines, readbacks } = await counted(() => model.run({ x: floats(77, 32) }));
  assert.deepEqual([pipelines, readbacks], [0, 1]);
});
