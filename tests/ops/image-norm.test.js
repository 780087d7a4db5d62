import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { CHANNELS, imageCase } from '../support/images.js';
import { tensor, vector } from '../support/onnx.js';

const tolerance = { rtol: 1e-3, atol: 1e-4 };

function image(random, rank = random.int(1, 3), channels = random.pick(CHANNELS)) {
  return [random.int(1, 3), channels, ...random.dims(rank, 3, [0, 300, 20, 6][rank])];
}

const terms = (random, dims, count) =>
  Array.from({ length: count }, () => random.tensor('float32', dims, { min: 0.2, max: 2 }));

differential('BatchNormalization', 50, (random) => {
  const dims = image(random, random.int(0, 3));
  const opset = random.pick([7, 9, 14, 15]);
  const spatial = opset === 7 ? random.int(0, 1) : undefined;
  const inputs = terms(random, spatial === 0 ? dims.slice(1) : [dims[1]], 4);
  return imageCase(
    random,
    'BatchNormalization',
    dims,
    inputs,
    { epsilon: 0.01, spatial },
    { opset },
  );
});

differential('BatchNormalization in training mode', 25, (random) => {
  const dims = image(random);
  const attributes = { training_mode: 1, momentum: random.float() };
  const inputs = terms(random, [dims[1]], 4);
  return imageCase(random, 'BatchNormalization', dims, inputs, attributes, {
    outputs: 3,
    tolerance,
  });
});

differential('InstanceNormalization', 40, (random) => {
  const dims = image(random);
  const rest = { tolerance, range: { min: 4, max: 8 } };
  return imageCase(random, 'InstanceNormalization', dims, terms(random, [dims[1]], 2), {}, rest);
});

differential('GroupNormalization', 30, (random) => {
  const groups = random.int(1, 5);
  const dims = image(random, undefined, groups * random.int(1, 6));
  const inputs = terms(random, [dims[1]], 2);
  return imageCase(
    random,
    'GroupNormalization',
    dims,
    inputs,
    { num_groups: groups },
    { tolerance },
  );
});

differential('LRN', 15, (random) => {
  const attributes = { size: random.pick([1, 3, 5]), alpha: 0.5, beta: random.pick([0.75, 0.4]) };
  return imageCase(random, 'LRN', image(random, 2), [], attributes);
});

differential('LpNormalization', 20, (random) => {
  const dims = random.dims(random.int(1, 4));
  const attributes = { p: random.int(1, 2), axis: random.int(-dims.length, dims.length - 1) };
  return imageCase(random, 'LpNormalization', dims, [], attributes);
});

differential('MeanVarianceNormalization', 20, (random) => {
  const axes = random.pick([undefined, [2, 3], [1], [0, 2]]);
  return imageCase(
    random,
    'MeanVarianceNormalization',
    random.dims(4, 4, 6),
    [],
    { axes },
    { tolerance },
  );
});

test('GroupNormalization 18 has one scale for each group', () => {
  const x = tensor('float32', [1, 4], [1, 3, 10, 30]);
  const inputs = [x, vector('float32', [2, 3]), vector('float32', [0, 1])];
  const expected = [tensor('float32', [1, 4], [-2, 2, -2, 4])];
  return check(oneNode('GroupNormalization', inputs, { num_groups: 2 }, { opset: 18, expected }));
});

test("BatchNormalization's statistics keep their own type", () => {
  const one = vector('float32', [1]);
  const inputs = [vector('float16', [1, 5]), one, one, one, one];
  const expected = [vector('float16', [0, 2]), vector('float32', [2]), vector('float32', [2.5])];
  const attributes = { training_mode: 1, momentum: 0.5, epsilon: 0 };
  return check(oneNode('BatchNormalization', inputs, attributes, { expected }));
});

test('an even LRN window reaches further forwards', () => {
  const attributes = { size: 2, alpha: 2, beta: 0.5, bias: 0 };
  const expected = [tensor('float32', [1, 2], [0.6, 1])];
  return check(oneNode('LRN', [tensor('float32', [1, 2], [3, 4])], attributes, { expected }));
});

test('faults are named', async () => {
  const [x, two] = [tensor('float32', [1, 3], [1, 2, 3]), vector('float32', [1, 2])];
  await assert.rejects(
    run(oneNode('InstanceNormalization', [x, two, two])),
    /scale .* expected 3 elements/,
  );
  await assert.rejects(
    run(oneNode('GroupNormalization', [x, two, two], { num_groups: 2 })),
    /3 channels do not divide into 2 groups/,
  );
});
