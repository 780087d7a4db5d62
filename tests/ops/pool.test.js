import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { CHANNELS, imageCase } from '../support/images.js';
import { node, tensor, vector } from '../support/onnx.js';

const row = (values, type = 'float32') => tensor(type, [1, 1, values.length], values);

function randomWindow(random, { dilated }) {
  const rank = random.pick([1, 2, 2, 2, 3]);
  const kernel = random.dims(rank, 1, random.pick([3, 3, 5]));
  const automatic = random.bool(0.25);
  const dilations = dilated && !automatic && random.bool(0.3) ? random.dims(rank, 1, 2) : undefined;
  const spans = kernel.map((size, axis) => (size - 1) * (dilations?.[axis] ?? 1) + 1);
  const sizes = spans.map((span) => span + random.int(0, rank === 3 ? 4 : 14));
  const attributes = {
    kernel_shape: kernel,
    // The peer pads by a negative amount where a SAME stride is longer than the kernel.
    strides: kernel.map((size) => random.int(1, automatic ? size : 3)),
    dilations,
    ...(automatic
      ? { auto_pad: random.pick(['SAME_UPPER', 'SAME_LOWER', 'VALID']) }
      : {
          pads: [...kernel, ...kernel].map((size) => random.int(0, size - 1)),
          ceil_mode: random.int(0, 1),
        }),
  };
  return { dims: [random.int(1, 2), random.pick(CHANNELS), ...sizes], attributes };
}

differential('MaxPool', 100, (random) => {
  const { dims, attributes } = randomWindow(random, { dilated: true });
  const outputs = random.pick([1, 1, 2]);
  const type = random.pick(['float32', 'float32', 'int8', 'uint8']);
  if (outputs === 2) attributes.storage_order = random.int(0, 1);
  return imageCase(random, 'MaxPool', dims, [], attributes, { type, outputs });
});

differential('AveragePool', 80, (random) => {
  const { dims, attributes } = randomWindow(random, { dilated: true });
  attributes.count_include_pad = random.int(0, 1);
  // The peer differs from ONNX there; the next test has the values.
  if (attributes.count_include_pad && attributes.dilations) attributes.ceil_mode = 0;
  return imageCase(random, 'AveragePool', dims, [], attributes);
});

test('count_include_pad counts what ceil_mode adds to a dilated window alone', async () => {
  const attributes = { kernel_shape: [2], strides: [2], ceil_mode: 1, count_include_pad: 1 };
  for (const [dilation, input, output] of [
    [1, [2, 4, 6], [3, 6]],
    [2, [2, 4, 6, 8], [4, 3]],
  ]) {
    const window = { ...attributes, dilations: [dilation] };
    await check(oneNode('AveragePool', [row(input)], window, { expected: [row(output)] }));
  }
});

differential('LpPool', 30, (random) => {
  const { dims, attributes } = randomWindow(random, { dilated: true });
  return imageCase(random, 'LpPool', dims, [], { ...attributes, p: random.int(1, 3) });
});

differential('large and wide pools', 12, (random) => {
  const size = random.pick([5, 9, 13]);
  const dims = random.pick([
    [1, 64, 20, 20],
    [1, 3, 14, 700],
  ]);
  const attributes = { kernel_shape: [size, size], pads: Array(4).fill(size >> 1) };
  return imageCase(random, random.pick(['MaxPool', 'AveragePool']), dims, [], attributes);
});

differential('global pools', 60, (random) => {
  const rank = random.int(1, 3);
  const sizes = random.dims(rank, 1, [5000, 90, 9][rank - 1]);
  const operator = random.pick(['Average', 'Average', 'Max', 'Lp']);
  const dims = [random.int(1, 3), random.pick(CHANNELS.slice(0, -2)), ...sizes];
  return imageCase(random, `Global${operator}Pool`, dims, [], {});
});

test('a maximum passes over NaN and keeps infinities', () => {
  const x = row([NaN, 1, 2, NaN, -Infinity, -Infinity]);
  const expected = [row([1, 2, -Infinity]), row([1, 2, 4], 'int64')];
  return check(oneNode('MaxPool', [x], { kernel_shape: [2], strides: [2] }, { expected }));
});

test('a window of padding alone averages to zero', () =>
  check(
    oneNode(
      'AveragePool',
      [row([4, 8])],
      { kernel_shape: [2], pads: [2, 0] },
      { expected: [row([0, 4, 6])] },
    ),
  ));

test('pools of an empty batch are empty', async () => {
  const x = tensor('float32', [0, 2, 4], []);
  const expected = [tensor('float32', [0, 2, 1], [])];
  await check(oneNode('MaxPool', [x], { kernel_shape: [4] }, { expected }));
  await check(oneNode('GlobalAveragePool', [x], {}, { expected }));
});

test('MaxUnpool counts indices in the output, as MaxPool counted them in its input', () => {
  const inputs = [
    tensor('float32', [1, 2, 1], [5, 6]),
    tensor('int64', [1, 2, 1], [1, 3]),
    vector('int64', [1, 2, 3]),
  ];
  const expected = [tensor('float32', [1, 2, 3], [0, 5, 0, 6, 0, 0])];
  return check(oneNode('MaxUnpool', inputs, { kernel_shape: [2], strides: [2] }, { expected }));
});

test('MaxUnpool counts in the implied shape only indices that would leave their windows', () => {
  const inputs = [
    tensor('float32', [1, 2, 1], [5, 6]),
    tensor('int64', [1, 2, 1], [1, 2]),
    vector('int64', [1, 2, 3]),
  ];
  const expected = [tensor('float32', [1, 2, 3], [0, 5, 0, 6, 0, 0])];
  return check(oneNode('MaxUnpool', inputs, { kernel_shape: [2], strides: [2] }, { expected }));
});

differential('MaxUnpool puts back what MaxPool took', 30, (random) => {
  const rank = random.int(1, 3);
  const x = random.tensor('float32', [...random.dims(2, 1, 2), ...random.dims(rank, 3, 8)]);
  const window = { kernel_shape: random.dims(rank, 2, 3), strides: random.dims(rank, 1, 3) };
  const nodes = [node('MaxPool', 'x', 'p i', window), node('MaxUnpool', 'p i shape', 'y', window)];
  return { nodes, feeds: { x, shape: vector('int64', x.dims) }, outputs: ['y'] };
});

test('faults are named', async () => {
  const x = row([1, 2]);
  const faults = [
    [oneNode('MaxPool', [x]), /'kernel_shape' is missing/],
    [oneNode('AveragePool', [x], { kernel_shape: [2, 2] }), /kernel_shape .* expected 1 element/],
    [oneNode('LpPool', [x], { kernel_shape: [2], p: 0 }), /'p' must be positive/],
    [oneNode('MaxUnpool', [x, row([0, 9], 'int64')], { kernel_shape: [2] }), /index 9 is out/],
  ];
  for (const [testCase, message] of faults) await assert.rejects(run(testCase), message);
});
