// Operators that were experimental and left the standard, which converters of the time wrote.
import { differential, oneNode } from '../support/differential.js';
import { vector } from '../support/onnx.js';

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

retired('MeanVarianceNormalization', (random, x) => [
  [x],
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
