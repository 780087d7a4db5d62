import assert from 'node:assert/strict';
import { test } from 'node:test';
import { constant, differential, oneNode, run } from '../support/differential.js';
import { scalar, vector } from '../support/onnx.js';

/** Declares a test of a com.microsoft operator. `make` gives its inputs and attributes. */
function qlinear(name, make) {
  differential(`QLinear${name}`, 16, (random) => {
    const type = random.pick(['int8', 'uint8']);
    const range = (scale = random.float(0.02, 0.05)) => [
      constant(scalar('float32', scale)),
      constant(random.tensor(type, [])),
    ];
    const quantized = (dims) => [random.tensor(type, dims), ...range()];
    const [inputs, attributes] = make({ random, range, quantized, type });
    // The peer multiplies by reciprocals, so a value near a tie may round the other way.
    const tolerance = { integerAtol: 1 };
    return oneNode(`com.microsoft.QLinear${name}`, inputs, attributes, { tolerance });
  });
}

for (const name of ['Add', 'Mul']) {
  qlinear(name, ({ random, range, quantized }) => {
    const dims = [...random.dims(2), random.pick([1, 5, 40, 2500])];
    const operand = () => quantized(dims.map((dim) => (random.bool(0.3) ? 1 : dim)));
    return [[...operand(), ...operand(), ...range()]];
  });
}

qlinear('Sigmoid', ({ range, quantized }) => [[...quantized([3, 201]), ...range(1 / 256)]]);

qlinear('LeakyRelu', ({ range, quantized }) => [
  [...quantized([3, 201]), ...range()],
  { alpha: 0.2 },
]);

qlinear('Concat', ({ random, range, quantized }) => {
  const [dims, axis, output] = [random.dims(3), random.int(-3, 2), range()];
  const parts = Array.from({ length: random.int(2, 4) }, () => {
    const part = quantized(dims.with(axis, random.int(1, 9)));
    return random.bool() ? part : [part[0], ...output];
  });
  return [[...output, ...parts.flat()], { axis }];
});

qlinear('Where', ({ random, range, quantized }) => [
  [random.tensor('bool', [3, 1, 7]), ...quantized([4, 7]), ...quantized([3, 4, 7]), ...range()],
]);

qlinear('GlobalAveragePool', ({ random, range, quantized }) => [
  [...quantized(random.dims(4, 1, 9)), ...range()],
  { channels_last: random.int(0, 1) },
]);

qlinear('AveragePool', ({ random, range, quantized }) => [
  [...quantized(random.dims(4, 3, 9)), ...range()],
  {
    kernel_shape: random.dims(2, 2, 3),
    strides: random.dims(2, 1, 2),
    pads: random.dims(4, 0, 1),
    count_include_pad: random.int(0, 1),
    channels_last: random.int(0, 1),
  },
]);

qlinear('Softmax', ({ random, range, quantized, type }) => [
  [...quantized(random.dims(3, 2, 6)), range(1 / 256)[0], scalar(type, type === 'int8' ? -128 : 0)],
  { axis: random.bool() ? undefined : random.int(-2, 2), opset: random.pick([11, 13]) },
]);

test('quantisations that do not fit are refused', async () => {
  const [x, scale, zero] = [vector('int8', [1, 2]), scalar('float32', 1), scalar('int8', 0)];
  const refused = (name, inputs, message) =>
    assert.rejects(run(oneNode(`com.microsoft.QLinear${name}`, inputs, { axis: 0 })), message);
  await refused('Sigmoid', [x, vector('float32', [1, 2]), zero, scale], /a scale has shape \[2\]/);
  await refused('Sigmoid', [x, scale, zero], /a scale is missing/);
  await refused('Add', [x, scale, zero], /B is missing/);
  await refused('Concat', [scale, zero, x, scale, zero, x], /each input needs a scale/);
  await refused('Concat', [scale, zero, x, scale, scale], /a zero point is float32/);
});
