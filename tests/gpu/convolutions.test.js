// Each shader of the convolutions and image filters, against the CPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { constant, modelOf, oneNode, run } from '../support/differential.js';
import { counted } from '../support/gpu.js';
import { assertClose, createRandom, node, tensor, vector } from '../support/onnx.js';

const random = createRandom(1);
const noise = (dims, type = 'float32') => tensor(type, dims, () => random.float(-1, 1));
const bytes = (type, dims) =>
  tensor(type, dims, () => random.int(0, 255) - (type === 'int8' ? 128 : 0));

/** The same case, with its first input channels-last in memory. */
function channelsLast({ nodes, feeds: { x0, ...feeds }, ...rest }) {
  const [images, channels, ...image] = x0.dims;
  const perm = [0, image.length + 1, ...image.map((_, at) => at + 1)];
  return {
    ...rest,
    nodes: [node('Transpose', 'last', 'x0', { perm }), ...nodes],
    feeds: { ...feeds, last: { ...x0, dims: [images, ...image, channels] } },
  };
}

/** Returns what a run takes, once it has given the CPU's outputs through that kernel. */
async function agrees(testCase, kernel, tolerance = { rtol: 1e-4, atol: 1e-4 }) {
  using model = await load(modelOf(testCase), { device: 'gpu' });
  const expected = await run(testCase, { device: 'cpu', threads: 1 });
  assertClose({ ...(await model.run(testCase.feeds)) }, { ...expected }, tolerance);
  const steps = await model.profile(testCase.feeds);
  assert.deepEqual(
    steps.filter((step) => step.operator !== 'Transpose').map((step) => [step.device, step.kernel]),
    [['gpu', kernel]],
  );
  return await counted(() => model.run(testCase.feeds));
}

function layer(operator, [inputs, outputs], image, taps, attributes = {}, type = 'float32') {
  const { group = 1 } = attributes;
  const filters = operator === 'Conv' ? [outputs, inputs / group] : [inputs, outputs / group];
  const weights = [noise([...filters, ...taps], type), noise([outputs], type)];
  return oneNode(operator, [noise([2, inputs, ...image], type), ...weights.map(constant)], {
    pads: [...taps, ...taps].map((size) => (size - 1) >> 1),
    ...attributes,
  });
}
const conv = (...rest) => layer('Conv', ...rest);
const transposed = (...rest) => layer('ConvTranspose', ...rest);
const twos = [2, 2];

const LAYERS = {
  depthwise: {
    'of 3 by 3': conv([8, 8], [7, 9], [3, 3], { group: 8 }),
    'with strides and odd channels': conv([7, 7], [9, 14], [5, 5], { group: 7, strides: twos }),
    'in three dimensions': conv([4, 4], [4, 5, 6], [2, 3, 2], { group: 4, dilations: [2, 2, 1] }),
  },
  direct_conv: {
    'from three channels': conv([3, 16], [11, 13], [3, 3], { strides: twos }),
    'to one channel': conv([72, 1], [5, 7], [3, 3]),
    'of two pixels': conv([130, 37], [1, 2], [1, 1]),
    'with taps a billion apart': conv([16, 20], [20], [2], { dilations: [1e9], pads: [1e9, 0] }),
    'of small groups': conv([12, 24], [19], [4], { group: 3 }),
    'of groups that share a vec4': conv([6, 9], [5, 6], [2, 3], { group: 3 }),
    'dilated and depthwise': conv([8, 8], [7, 9], [3, 3], { group: 8, dilations: twos }),
    transposed: transposed([8, 5], [4, 5], [3, 4], { strides: [2, 3], output_padding: [1, 2] }),
    'transposed and depthwise': transposed([8, 8], [4, 5], [4, 4], { group: 8, strides: twos }),
    'transposed in groups': transposed([6, 9], [7], [5], {
      group: 3,
      strides: [4],
      dilations: [6],
    }),
  },
  rows: { 'of one pixel': conv([130, 37], [1, 1], [1, 1]) },
  tiled_conv: {
    pointwise: conv([22, 37], [7, 9], [1, 1]),
    'with large tiles': conv([8, 68], [55, 55], [3, 1]),
    'from odd channels': conv([3, 40], [13, 11], [5, 3], { strides: [2, 1], dilations: [1, 2] }),
    'of groups in three dimensions': conv([16, 40], [3, 4, 5], [2, 3, 2], { group: 2 }),
    'pointwise in groups': conv([36, 72], [21], [1], { group: 2, strides: [2] }),
    transposed: transposed([12, 35], [6, 7], [3, 3], { strides: twos }),
    'transposed with gaps': transposed([36, 72], [19], [2], { group: 2, strides: [3] }),
  },
};

for (const [kernel, layers] of Object.entries(LAYERS)) {
  for (const [name, testCase] of Object.entries(layers)) {
    test(`${kernel} ${name}`, async () => {
      await agrees(testCase, kernel);
      await agrees(channelsLast(testCase), kernel);
    });
  }
}

test('float16 weights are read as they are', async () => {
  const tolerance = { rtol: 2e-3, atol: 2e-3 };
  await agrees(conv([8, 8], [5, 6], [3, 3], { group: 8 }, 'float16'), 'depthwise', tolerance);
  await agrees(conv([8, 36], [5, 6], [3, 3], {}, 'float16'), 'tiled_conv', tolerance);
});

test('a convolution and what follows it are one dispatch', async () => {
  const testCase = channelsLast(conv([36, 36], [5, 6], [3, 3]));
  testCase.nodes.push(node('Add', 'y0 x0', 'sum'), node('Relu', 'sum', 'y'));
  assert.equal((await agrees({ ...testCase, outputs: ['y'] }, 'tiled_conv')).dispatches, 1);
});

const SPECIAL = [NaN, Infinity, -Infinity, 0, 1e30, -1e-30];
const hard = (dims) =>
  tensor('float32', dims, () => (random.bool(0.05) ? random.pick(SPECIAL) : random.float(-1, 1)));
const resize = (x, scales, attributes, roi) =>
  oneNode(
    'Resize',
    [x, roi ? constant(vector('float32', roi)) : null, constant(vector('float32', scales))],
    attributes,
    { opset: 19 },
  );
const window = { kernel_shape: [3, 2], strides: [2, 3], pads: [1, 0, 1, 1], ceil_mode: 1 };
const crop = { coordinate_transformation_mode: 'tf_crop_and_resize', extrapolation_value: 7 };

const FILTERS = {
  MaxPool: oneNode('MaxPool', [hard([2, 8, 9, 10])], window),
  'MaxPool of int8': oneNode('MaxPool', [bytes('int8', [2, 5, 9, 10])], window),
  AveragePool: oneNode('AveragePool', [hard([2, 5, 9, 10])], { ...window, count_include_pad: 1 }),
  LpPool: oneNode('LpPool', [hard([2, 4, 9, 10])], { ...window, p: 3 }, { opset: 18 }),
  'a pool in four dimensions': oneNode('MaxPool', [noise([1, 2, 3, 4, 5, 3])], {
    kernel_shape: [2, 2, 3, 2],
  }),
  GlobalAveragePool: oneNode('GlobalAveragePool', [noise([2, 22, 13, 17])]),
  'GlobalAveragePool in two passes': oneNode('GlobalAveragePool', [noise([1, 4, 70, 90])]),
  GlobalMaxPool: oneNode('GlobalMaxPool', [hard([2, 8, 5, 7])]),
  GlobalLpPool: oneNode('GlobalLpPool', [noise([2, 8, 15, 17])]),
  'nearest Resize': resize(hard([1, 8, 5, 7]), [1, 1, 2, 1.5]),
  'nearest Resize of uint8': resize(bytes('uint8', [1, 3, 5, 7]), [1, 1, 0.7, 3]),
  'linear Resize of uint8': resize(bytes('uint8', [1, 3, 5, 7]), [1, 1, 2, 4], { mode: 'linear' }),
  'cubic Resize of every axis': resize(noise([2, 3, 5, 7]), [2, 1.5, 2, 0.6], { mode: 'cubic' }),
  'antialiased Resize': resize(noise([1, 4, 40, 50]), [1, 1, 0.2, 0.1], {
    mode: 'linear',
    antialias: 1,
  }),
  'a crop': resize(noise([1, 4, 5, 7]), [1, 1, 2, 1], crop, [0, 0, -0.3, 0.2, 1, 1, 0.9, 1.4]),
};

for (const [name, testCase] of Object.entries(FILTERS)) {
  test(name, async () => {
    const tolerance = testCase.feeds.x0.type === 'float32' ? { rtol: 1e-5, atol: 1e-6 } : undefined;
    await agrees(testCase, 'filter', tolerance);
    await agrees(channelsLast(testCase), 'filter', tolerance);
  });
}

for (const mode of ['nearest', 'linear', 'cubic']) {
  test(`${mode} GridSample`, async () => {
    const odd = [NaN, Infinity, -Infinity, -1, 0, 1];
    const grid = (dims) => tensor('float32', dims, (at) => odd[at / 5] ?? random.float(-2, 2));
    for (const [index, padding_mode] of ['zeros', 'border', 'reflection'].entries()) {
      const attributes = { mode, padding_mode, align_corners: index % 2 };
      const sample = (...inputs) => oneNode('GridSample', inputs, attributes, { opset: 20 });
      await agrees(channelsLast(sample(noise([2, 8, 4, 6]), grid([2, 9, 11, 2]))), 'sample');
      await agrees(sample(noise([2, 3, 4, 1, 6]), grid([2, 3, 4, 5, 3])), 'sample');
    }
  });
}

test('a new size of picture compiles nothing', async () => {
  const graph = {
    inputs: { x: { type: 'float32', dims: [1, 3, 'height', 'width'] } },
    initializers: {
      stem: noise([8, 3, 3, 3]),
      each: noise([8, 1, 3, 3]),
      wide: noise([36, 8, 3, 3]),
      scales: vector('float32', [1, 1, 2, 2]),
    },
    nodes: [
      node('Conv', 'x stem', 'a'),
      node('Conv', 'a each', 'b', { group: 8 }),
      node('Conv', 'b wide', 'c'),
      node('MaxPool', 'c', 'd', { kernel_shape: twos }),
      node('Resize', ['d', '', 'scales'], 'y', { mode: 'linear' }),
    ],
    outputs: ['y'],
  };
  using model = await load(modelOf(graph), { device: 'gpu' });
  await model.run({ x: noise([1, 3, 14, 15]) });
  const { pipelines, dispatches } = await counted(() => model.run({ x: noise([1, 3, 19, 12]) }));
  assert.deepEqual([pipelines, dispatches], [0, 5]);
});
