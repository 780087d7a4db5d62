// Operators that were experimental and left the standard, which converters of the time wrote.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { differential, oneNode, run } from '../support/differential.js';
import { floats, ints, tensor, vector } from '../support/onnx.js';

/** `make` gives the inputs and attributes, from an image. */
function retired(name, make) {
  differential(name, 12, (random) => {
    const x = random.tensor('float32', random.dims(4, 2, 6), { min: -4, max: 4 });
    return oneNode(name, ...make(random, x), { opset: random.int(7, 8) });
  });
}

for (const name of ['Affine', 'ScaledTanh', 'ParametricSoftplus']) {
  retired(name, (random, x) => [[x], { alpha: random.float(-2, 2), beta: random.float(-30, 30) }]);
}

retired('Scale', (random, x) => [[x], { scale: random.pick([undefined, -2.5]) }]);

retired('ThresholdedRelu', (random, x) => [[x], { alpha: random.pick([undefined, 0.5]) }]);

retired('MeanVarianceNormalization', (random) => [
  [random.tensor('float32', random.dims(random.int(2, 5), 3, 5))],
  {
    across_channels: random.pick([undefined, 0, 1]),
    normalize_variance: random.pick([undefined, 0, 1]),
  },
]);

retired('DynamicSlice', (random, x) => {
  const type = random.pick(['int32', 'int64']);
  const [starts, ends] = [0, 1].map(() => random.tensor(type, [2], { min: -6, max: 6 }));
  return [[x, starts, ends, ...(random.bool() ? [vector(type, [3, 1])] : [])], {}];
});

retired('ImageScaler', (random, x) => {
  const bias = floats(Array.from({ length: x.dims[1] }, () => random.float(-9, 9)));
  return [[x], { scale: random.pick([undefined, 1 / 255]), bias }];
});

retired('Crop', (random, x) => {
  const scale = random.bool() ? ints([random.int(1, x.dims[2] - 1), x.dims[3] - 1]) : undefined;
  return [[x], { border: random.dims(4, 0, 1), scale }];
});

test('faults are named', async () => {
  const x = tensor('float32', [1, 2, 3, 3], () => 1);
  for (const [name, attributes, message] of [
    ['ImageScaler', { bias: floats([1, 2, 3]) }, /bias has shape \[3\]/],
    ['Crop', {}, /'border'/],
    ['Crop', { border: [1, 1] }, /border has shape \[2\]/],
    ['Crop', { border: [2, 0, 2, 0] }, /does not lie within/],
    ['Crop', { border: [-1, 0, 0, 0] }, /does not lie within/],
    ['Crop', { border: [0, 0, 0, -1] }, /does not lie within/],
    ['Crop', { border: [0, 1, 0, 0], scale: ints([3, 3]) }, /does not lie within/],
  ]) {
    await assert.rejects(run(oneNode(name, [x], attributes, { opset: 7 })), message);
  }
});
