import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { check, constant, differential, modelOf, oneNode, run } from '../support/differential.js';
import { createRandom, floats, node, tensor, valuesOf } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';
import { withStridedFeeds } from '../support/strided.js';

const SUMS = { float32: { atol: 2e-4 }, float16: { atol: 3e-2 } };

// A layer is its sizes and attributes. `inputs` and `outputs` count the channels of one group.

function anyLayer(random) {
  const rank = random.pick([1, 2, 2, 3]);
  const kernel = random.dims(rank, 1, rank < 3 ? 5 : 3);
  const auto_pad = random.pick([undefined, undefined, 'SAME_UPPER', 'SAME_LOWER', 'VALID']);
  // The peer refuses dilations with automatic padding.
  const dilations = random.dims(rank, 1, auto_pad?.startsWith('SAME') ? 1 : 3);
  const pads = auto_pad ? undefined : random.dims(2 * rank, 0, 3);
  const image = kernel.map((size, at) => {
    const padding = pads ? pads[at] + pads[rank + at] : 0;
    return Math.max(1, (size - 1) * dilations[at] + 1 - padding) + random.int(0, 24 / rank ** 2);
  });
  const [inputs, outputs] = random.dims(2, 1, random.pick([2, 11]));
  const attributes = { auto_pad, pads, dilations, strides: random.dims(rank, 1, 3) };
  return { ...attributes, group: random.pick([1, 1, 2, 5]), inputs, outputs, kernel, image };
}

function depthwiseLayer(random) {
  const [rank, size] = [random.pick([1, 2, 2, 2]), random.pick([3, 3, 5, 7])];
  const same = (value) => Array(rank).fill(value);
  const usual = {
    kernel: same(size),
    strides: same(random.int(1, 2)),
    image: random.dims(rank, size, 23),
    pads: random.dims(2 * rank, 0, size >> 1),
  };
  const layer = random.bool(0.7) ? usual : anyLayer(random);
  if (layer.image.length > 2) return depthwiseLayer(random);
  return { ...layer, group: random.int(4, 37), inputs: 1, outputs: 1 };
}

function narrowLayer(random) {
  const layer = depthwiseLayer(random);
  return { ...layer, group: random.int(4, 9), inputs: random.int(1, 5), outputs: random.int(1, 4) };
}

function largeNarrowLayer(random) {
  const [strides, image] = [random.dims(2, 1, 2), random.dims(2, 45, 50)];
  return { kernel: [3, 3], image, pads: [1, 1, 1, 1], strides, group: 32, inputs: 4, outputs: 4 };
}

function groupedLayer(random) {
  const [inputs, outputs] = [random.int(2, 9), random.pick([5, 8, 12])];
  const [pads, strides] = [random.dims(4, 0, 1), random.dims(2, 1, 2)];
  const image = random.dims(2, 9, 30);
  return { inputs, outputs, kernel: [3, 3], image, pads, strides, group: random.int(3, 8) };
}

function largeStridedLayer(random) {
  const [kernel, image] = [
    random.pick([
      [3, 3],
      [5, 5],
    ]),
    random.dims(2, 91, 96),
  ];
  const pads = random.dims(4, 0, 6);
  return { kernel, image, pads, strides: [2, 2], group: random.int(32, 35), inputs: 1, outputs: 1 };
}

// The transforms take 64 channels at a time, and their last vector reaches back.
function wideWinogradLayer(random) {
  const [inputs, outputs] = random.dims(2, 65, 67);
  return { inputs, outputs, kernel: [3, 3], image: random.dims(2, 24, 27) };
}

function winogradLayer(random) {
  const [inputs, outputs] = random.dims(2, 32, 70);
  const pads = random.bool() ? [1, 1, 1, 1] : random.dims(4, 0, 2);
  return { inputs, outputs, kernel: [3, 3], image: random.dims(2, 24, 37), pads };
}

function longLayer(random) {
  const [inputs, outputs] = random.dims(2, 32, 70);
  const [size, step] = [random.pick([3, 5, 6, 7, 11]), random.pick([1, 1, 2, 3, 5])];
  const image = [size * step + random.int(200, 260)];
  const layer = { inputs, outputs, kernel: [size], dilations: [step], image };
  if (random.bool()) return { ...layer, pads: random.dims(2, 0, size * step) };
  return {
    ...layer,
    kernel: [2, size],
    dilations: [random.int(1, 2), step],
    strides: [random.int(1, 2), 1],
    image: [random.int(3, 4), ...image],
    pads: random.dims(4, 0, 2),
  };
}

function enlargingLayer(random) {
  const kernel = random.dims(random.int(1, 2), 1, 4);
  const image = [...random.dims(kernel.length - 1, 1, 5), random.pick([1, 7, 130])];
  return {
    inputs: random.int(1, 30),
    outputs: random.pick([1, 3, 24]),
    kernel,
    strides: kernel,
    image,
  };
}

function pointwiseLayer(random) {
  const [inputs, outputs] = random.shuffle([random.int(1, 40), random.int(1, 600)]);
  return { inputs, outputs, kernel: [1, 1], image: random.dims(2, 1, 12), group: random.int(1, 2) };
}

/** The input, the weights and the attributes. */
function realize(random, layer, [type, weightType = type], transposed = false) {
  const { inputs, outputs, kernel, image, group = 1, ...attributes } = layer;
  const filters = transposed ? [inputs * group, outputs] : [outputs * group, inputs];
  return [
    random.tensor(type, [random.int(1, 2), inputs * group, ...image]),
    random.tensor(weightType, [...filters, ...kernel]),
    { ...attributes, group, kernel_shape: random.pick([kernel, undefined]) },
  ];
}

function convolution(random, operator, layer, { type = 'float32', fed = random.bool(0.3) } = {}) {
  const [x, weights, attributes] = realize(random, layer, [type], operator === 'ConvTranspose');
  const bias = random.tensor(type, [layer.outputs * attributes.group]);
  const parameters = [weights, ...(random.bool(0.7) ? [bias] : [])];
  const inputs = [x, ...(fed ? parameters : parameters.map(constant))];
  return withStridedFeeds(random, oneNode(operator, inputs, attributes, { tolerance: SUMS[type] }));
}

differential('Conv', 120, (random) => {
  const type = random.bool(0.9) ? 'float32' : 'float16';
  return convolution(random, 'Conv', anyLayer(random), { type });
});

/** Adds a residual and an activation, which fuse into the kernel. */
async function withEpilogue(random, testCase) {
  const { y0 } = await run(testCase);
  const [images, channels, ...image] = y0.dims;
  const feeds = { ...testCase.feeds, skip: random.tensor('float32', [images, ...image, channels]) };
  const nodes = [
    ...testCase.nodes,
    // Channels-last, as a convolution's result is, so that the kernel can read it.
    node('Transpose', 'skip', 'residual', {
      perm: [0, image.length + 1, ...image.map((_, at) => at + 1)],
    }),
    node('Add', 'y0 residual', 'sum'),
    node('LeakyRelu', 'sum', 'y', { alpha: 0.5 }),
  ];
  return { ...testCase, feeds, nodes, outputs: ['y'] };
}

for (const [operator, kernel, count, makeLayer] of [
  ['Conv', 'gemm', 20, pointwiseLayer],
  ['Conv', 'gemm on patches', 10, groupedLayer],
  ['Conv', 'depthwise', 60, depthwiseLayer],
  ['Conv', 'depthwise', 60, narrowLayer],
  ['Conv', 'depthwise', 3, largeNarrowLayer],
  ['Conv', 'depthwise', 3, largeStridedLayer],
  ['Conv', 'winograd', 3, wideWinogradLayer],
  ['Conv', 'winograd', 10, winogradLayer],
  ['Conv', 'winograd', 24, longLayer],
  ['ConvTranspose', 'enlarge', 30, enlargingLayer],
]) {
  const makeCase = (random, options) => convolution(random, operator, makeLayer(random), options);
  differential(`${operator} of a ${makeLayer.name}`, count, (random) =>
    random.bool() ? makeCase(random) : withEpilogue(random, makeCase(random)),
  );

  test(`a ${makeLayer.name} reaches the ${kernel} kernel`, async () => {
    for (const seed of [1, 2, 3]) {
      const testCase = makeCase(createRandom(seed), { fed: false });
      const model = await load(modelOf(testCase), { threads: 1 });
      const nodes = await model.profile(testCase.feeds);
      model.dispose();
      assert.match(nodes.find((step) => step.operator === operator).kernel, new RegExp(kernel));
    }
  });
}

const ACTIVATIONS = {
  Relu: [],
  Tanh: [],
  Sigmoid: [],
  LeakyRelu: [0.1],
  Clip: [-0.5, 1],
  HardSigmoid: [0.3, 0.4],
  HardSwish: [],
};
const someLayer = (random) => random.pick([anyLayer, depthwiseLayer, pointwiseLayer])(random);

differential('FusedConv', 40, async (random) => {
  const layer = someLayer(random);
  const [x, weights, attributes] = realize(random, layer, ['float32']);
  const bias = random.tensor('float32', [weights.dims[0]]);
  const inputs = [x, constant(weights), constant(bias)];
  if (random.bool()) {
    const { y0 } = await run(oneNode('Conv', inputs, attributes));
    inputs.push(random.tensor('float32', y0.dims));
  }
  const [activation, numbers] = random.pick(Object.entries(ACTIVATIONS));
  const fused = { activation, activation_params: numbers.length ? floats(numbers) : undefined };
  const rest = { tolerance: SUMS.float32 };
  return oneNode('com.microsoft.FusedConv', inputs, { ...attributes, ...fused }, rest);
});

function transposedLayer(random) {
  const layer = anyLayer(random);
  const { kernel, dilations, strides, auto_pad } = layer;
  const image = random.dims(kernel.length, 2, 18 / kernel.length - 2);
  const output_padding = strides.map((stride) => random.int(0, stride - 1));
  const spans = kernel.map((size, at) => (size - 1) * dilations[at] + 1);
  const pads = layer.pads?.map((pad, at) => Math.min(pad, spans[at % kernel.length] >> 1));
  if (auto_pad?.startsWith('SAME')) {
    // A stride beyond the kernel would need negative padding, which ONNX leaves undefined.
    return { ...layer, image, strides: strides.map((step, at) => Math.min(step, spans[at])) };
  }
  if (auto_pad || random.bool(0.7)) return { ...layer, image, pads, output_padding };
  const whole = image.map((size, at) => (size - 1) * strides[at] + spans[at]);
  const output_shape = whole.map((size) => random.int(Math.max(1, size - 3), size));
  return { ...layer, image, pads: undefined, output_shape };
}

differential('ConvTranspose', 100, (random) =>
  convolution(random, 'ConvTranspose', transposedLayer(random)),
);

// The peer has neither float64 convolutions nor every form of ConvInteger. Its float32 ones are
// exact on whole numbers while sums stay below 2^24, so they give the expected values.
async function inFloats(operator, operands, attributes, type) {
  const inputs = operands.map(({ dims, values }) => tensor('float32', dims, values));
  const testCase = oneNode(operator, inputs, attributes);
  const { y0 } = await runPeer(modelOf(testCase), testCase.feeds);
  return [tensor(type, y0.dims, y0.data)];
}

function lessZero(value, zero) {
  const share = value.data.length / (zero?.data.length ?? 1);
  const values = valuesOf(value).map(
    (item, at) => item - (zero?.data[Math.floor(at / share)] ?? 0),
  );
  return { dims: value.dims, values };
}

differential('ConvInteger', 100, async (random) => {
  const types = [0, 1].map(() => random.pick(['int8', 'uint8']));
  const layer = someLayer(random);
  const [x, w, attributes] = realize(
    random,
    { ...layer, inputs: Math.min(layer.inputs, 250) },
    types,
  );
  const xZero = random.bool(0.8) ? random.tensor(x.type, []) : null;
  const wZero = random.bool(0.8) ? random.tensor(w.type, random.pick([[], [w.dims[0]]])) : null;
  const operands = [lessZero(x, xZero), lessZero(w, wZero)];
  const expected = await inFloats('Conv', operands, attributes, 'int32');
  const inputs = [x, random.bool(0.7) ? constant(w) : w, xZero, wZero];
  return withStridedFeeds(random, oneNode('ConvInteger', inputs, attributes, { expected }));
});

differential('Conv and ConvTranspose of float64', 30, async (random) => {
  const transposed = random.bool();
  const [operator, makeLayer] = transposed
    ? ['ConvTranspose', transposedLayer]
    : ['Conv', anyLayer];
  const [x, w, attributes] = realize(random, makeLayer(random), ['int8'], transposed);
  const operands = [lessZero(x), lessZero(w)];
  const expected = await inFloats(operator, operands, attributes, 'float64');
  const inputs = operands.map(({ dims, values }) => tensor('float64', dims, values));
  return oneNode(operator, inputs, attributes, { expected });
});

test('without channels, the taps cost nothing however many there are', async () => {
  const [side, bias] = [46000, tensor('float32', [1], [7])];
  const none = (...dims) => tensor('float32', dims, []);
  const expected = [tensor('float32', [1, 1, 20, 20], () => 7)];
  const conv = [none(1, 0, 20, 20), none(1, 0, side, side), bias];
  await check(oneNode('Conv', conv, { auto_pad: 'SAME_UPPER' }, { expected }));
  const transposed = [none(1, 0, 20, 20), none(0, 1, side, side), bias];
  await check(oneNode('ConvTranspose', transposed, { auto_pad: 'SAME_UPPER' }, { expected }));
});

test('faults are named', async () => {
  const ones = (...dims) => tensor('float32', dims, () => 1);
  for (const [inputs, attributes, message] of [
    [[ones(1, 3, 4), ones(2, 2, 1)], {}, /does not fit the weights/],
    [[ones(1, 2, 4), ones(3, 1, 1)], { group: 2 }, /in 2 groups/],
    [[ones(1, 2, 4), ones(2, 2, 1), ones(3)], {}, /the bias/],
    [[ones(1, 2, 4), ones(2, 2, 1)], { kernel_shape: [2] }, /kernel_shape does not match/],
  ]) {
    await assert.rejects(run(oneNode('Conv', inputs, attributes)), message);
  }
});
