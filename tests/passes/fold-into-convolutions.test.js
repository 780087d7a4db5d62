import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential } from '../support/differential.js';
import { createRandom, vector } from '../support/onnx.js';
import { assertRuns, nodesOf, operatorsRun, overriding, withOtherReaders } from './rewrites.js';

function normalised(random, operator = random.pick(['Conv', 'ConvTranspose'])) {
  const floats = (dims, range) => random.tensor('float32', dims, range);
  const [group, each, rank] = [random.int(1, 4), random.int(1, 3), random.int(1, 2)];
  const [inputs, channels] = [group * 2, group * each];
  const kernel = random.dims(rank, 1, 3);
  const byChannel = [channels, ...kernel.map(() => 1)];
  const bias = random.bool();
  return {
    nodes: nodesOf(
      [
        `${operator} x w${bias ? ' bias' : ''}: c`,
        'Mul scale c: m',
        'Add m shift: a',
        'BatchNormalization a gamma beta mean variance: y',
      ],
      { c: { group } },
    ),
    feeds: { x: floats([2, inputs, ...random.dims(rank, 3, 6)]) },
    initializers: {
      w: floats([...(operator === 'Conv' ? [channels, 2] : [inputs, each]), ...kernel]),
      ...(bias && { bias: floats([channels]) }),
      scale: floats(random.pick([[], [1], byChannel])),
      shift: floats(random.pick([[], byChannel, [1, ...byChannel]])),
      gamma: floats([channels]),
      beta: floats([channels]),
      mean: floats([channels]),
      variance: floats([channels], { min: 0.5, max: 2 }),
    },
    outputs: ['y'],
  };
}

differential('scales, shifts and batch normalisation fold into weights', 30, async (random) => {
  const testCase = normalised(random);
  assert.equal((await operatorsRun(testCase)).length, 1);
  return testCase;
});

test('batch normalisation stays if something else reads its input', async () => {
  for (const testCase of withOtherReaders(normalised(createRandom(1)), 'a')) {
    await check(testCase);
    await assertRuns(testCase, 'BatchNormalization', true);
  }
});

test('weights and statistics that a feed may override are not folded', async () => {
  for (const name of ['w', 'mean']) {
    const plain = normalised(createRandom(2));
    const value = createRandom(3).tensor('float32', plain.initializers[name].dims);
    const testCase = await overriding(plain, name, value);
    await check(testCase);
    await assertRuns(testCase, 'BatchNormalization', true);
  }
});

test('weights that another convolution shares keep their values', async () => {
  const testCase = normalised(createRandom(4), 'Conv');
  const [{ attributes }] = testCase.nodes;
  testCase.nodes.push(...nodesOf(['Neg x: n', 'Conv n w: z'], { z: attributes }));
  await check({ ...testCase, outputs: ['y', 'z'] });
});

test('a scale along the width is not taken for one along the channels', () => {
  const floats = (dims) => createRandom(5).tensor('float32', dims);
  return check({
    nodes: nodesOf(['Conv x w: c', 'Mul c scale: y']),
    feeds: { x: floats([1, 2, 3, 3]) },
    initializers: { w: floats([3, 2, 1, 1]), scale: floats([3]) },
    outputs: ['y'],
  });
});

test('only zeros added to the spatial axes become padding', async () => {
  const padded = ({ pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 0, mode, conv, channels = 2 }) => ({
    nodes: nodesOf(['Pad x pads value: p', 'Conv p w: y'], {
      Pad: { mode },
      Conv: conv ?? { pads: [1, 0, 0, 1] },
    }),
    feeds: { x: createRandom(6).tensor('float32', [1, 2, 5, 5]) },
    initializers: {
      pads: vector('int64', pads),
      value: { ...vector('float32', [value]), dims: [] },
      w: createRandom(7).tensor('float32', [3, channels, 3, 3]),
    },
    outputs: ['y'],
  });
  await check(padded({}));
  await assertRuns(padded({}), 'Pad', false);
  for (const testCase of [
    padded({ value: 1 }),
    padded({ mode: 'reflect' }),
    padded({ pads: [0, 0, -1, 0, 0, 0, 0, 0] }),
    padded({ pads: [0, 1, 0, 0, 0, 0, 0, 0], channels: 3 }),
    padded({ conv: { auto_pad: 'SAME_UPPER' } }),
    ...withOtherReaders(padded({}), 'p'),
  ]) {
    await check(testCase);
    await assertRuns(testCase, 'Pad', true);
  }
});
