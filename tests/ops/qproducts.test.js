import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, constant, differential, oneNode, run } from '../support/differential.js';
import { scalar, tensor, vector } from '../support/onnx.js';

// A sum that lands near a tie may round either way, as scales multiply in another order.
const tolerance = { integerAtol: 1, rtol: 1e-4, atol: 1e-4 };

/** Makes the parts of a product. The peer takes int8 inputs only with int8 weights. */
function parts(random) {
  const [type, weightType] = random.pick([
    ['uint8', 'uint8'],
    ['uint8', 'int8'],
    ['int8', 'int8'],
  ]);
  const sometimesConstant = random.bool(0.7) ? constant : (value) => value;
  const scale = (dims, size) =>
    sometimesConstant(random.tensor('float32', dims, { min: size, max: 2 * size }));
  const zero = () => sometimesConstant(random.tensor(type, []));
  return {
    input: (dims) => [random.tensor(type, dims), scale([], 0.01), zero()],
    weights(dims, columns) {
      const scaleDims = random.bool() ? [columns] : [];
      const offset = weightType === 'int8' ? 0 : random.int(100, 150);
      const zeros = tensor(weightType, scaleDims, () => offset);
      return [
        sometimesConstant(random.tensor(weightType, dims)),
        scale(scaleDims, 0.01),
        sometimesConstant(zeros),
      ];
    },
    output: (depth) => [scale([], 0.03 * Math.sqrt(depth)), zero()],
    bias: (dims) =>
      random.bool(0.7) ? random.tensor('int32', dims, { min: -9000, max: 9000 }) : null,
  };
}

const sizes = (random) => [random.int(1, 9), random.int(1, 70), random.int(1, 30)];

differential('QLinearConv', 60, (random) => {
  const { input, weights, output, bias } = parts(random);
  const rank = random.pick([1, 2, 2, 2, 3]);
  const isDepthwise = random.bool(0.4);
  const group = isDepthwise ? random.int(2, 21) : random.int(1, 2);
  const [depth, columns] = isDepthwise ? [1, group] : [random.int(1, 9), group * random.int(1, 9)];
  const kernel = random.dims(rank, 1, 3);
  const inputs = [
    ...input([random.int(1, 2), depth * group, ...random.dims(rank, 5, 11)]),
    ...weights([columns, depth, ...kernel], columns),
    ...output(kernel.reduce((a, b) => a * b, depth)),
    bias([columns]),
  ];
  const attributes = {
    group,
    pads: random.dims(2 * rank, 0, 2),
    strides: random.dims(rank, 1, 2),
    dilations: random.dims(rank, 1, 2),
  };
  return oneNode('QLinearConv', inputs, attributes, { tolerance });
});

differential('QLinearMatMul', 30, (random) => {
  const { input, weights, output } = parts(random);
  const [m, k, n] = sizes(random);
  const batch = random.dims(random.int(0, 2), 1, 3);
  const inputs = [...input([...batch, m, k]), ...weights([k, n], n), ...output(k)];
  return oneNode('QLinearMatMul', inputs, {}, { tolerance, opset: random.pick([10, 21]) });
});

differential('QGemm', 40, (random) => {
  const { input, weights, output, bias } = parts(random);
  const [m, k, n] = sizes(random);
  const [transA, transB] = [random.int(0, 1), random.int(0, 1)];
  const inputs = [
    ...input(transA ? [k, m] : [m, k]),
    ...weights(transB ? [n, k] : [k, n], n),
    bias(random.pick([[n], [1, n], [m, n], [m, 1], []])),
    ...(random.bool() ? output(k) : []),
  ];
  return oneNode(
    'com.microsoft.QGemm',
    inputs,
    { transA, transB, alpha: random.pick([1, 0.5]) },
    { tolerance },
  );
});

differential('MatMulIntegerToFloat', 20, (random) => {
  const { input, weights } = parts(random);
  const [m, k, n] = sizes(random);
  const [[a, aScale, aZero], [b, bScale, bZero]] = [input([2, m, k]), weights([k, n], n)];
  const inputs = [
    a,
    b,
    aScale,
    bScale,
    aZero,
    bZero,
    random.bool() ? random.tensor('float32', [n]) : null,
  ];
  return oneNode('com.microsoft.MatMulIntegerToFloat', inputs, {}, { tolerance });
});

differential('DynamicQuantizeMatMul', 20, (random) => {
  const [m, k, n] = sizes(random);
  const bias = random.bool() ? random.tensor('float32', [n]) : null;
  const inputs = [random.tensor('float32', [2, m, k]), ...parts(random).weights([k, n], n), bias];
  return oneNode('com.microsoft.DynamicQuantizeMatMul', inputs, {}, { tolerance });
});

const [one, byte] = [scalar('float32', 1), (value) => scalar('uint8', value)];
const matrix = (type, values) => tensor(type, [2, 2], values);

test('QLinearMatMul takes a scale and a zero point for each row', () => {
  const a = [matrix('uint8', [2, 3, 4, 6]), vector('float32', [1, 2]), vector('uint8', [1, 2])];
  const b = [matrix('uint8', [1, 2, 3, 4]), one, byte(0)].map(constant);
  const expected = [matrix('uint8', [12, 15, 33, 45])];
  return check(oneNode('QLinearMatMul', [...a, ...b, one, byte(5)], {}, { expected }));
});

test('QLinearMatMul takes 8-bit floats', () => {
  // The bits of 1, 2, 3 and 4; their square, halved, is 3.5, 5, 7.5 and 11.
  const bits = (values) => ({
    type: 'float8e4m3fn',
    dims: values.length > 1 ? [2, 2] : [],
    data: Uint8Array.from(values),
  });
  const factor = [bits([0x38, 0x40, 0x44, 0x48]), one, bits([0])];
  const inputs = [...factor, ...factor, scalar('float32', 2), bits([0])];
  return check(
    oneNode('QLinearMatMul', inputs, {}, { expected: [bits([0x46, 0x4a, 0x4f, 0x53])] }),
  );
});

test('scales that do not fit are refused', () => {
  const image = tensor('uint8', [1, 1, 2], [1, 2]);
  const inputs = [image, one, byte(0), image, vector('float32', [1, 2]), byte(0), one, byte(0)];
  return assert.rejects(
    run(oneNode('QLinearConv', inputs)),
    /the weights' scale has shape \[2\], expected 1/,
  );
});

differential('depthwise ConvInteger is exact across its bands of rows', 12, (random) => {
  const channels = random.int(4, 70);
  const inputs = [
    random.tensor('uint8', [random.int(1, 2), channels, ...random.dims(2, 30, 60)]),
    constant(random.tensor('uint8', [channels, 1, ...random.dims(2, 1, 7)])),
    random.tensor('uint8', []),
    random.tensor('uint8', []),
  ];
  return oneNode('ConvInteger', inputs, {
    group: channels,
    pads: random.dims(4, 0, 12),
    strides: random.dims(2, 1, 3),
    dilations: random.dims(2, 1, 3),
  });
});

test('depthwise sums beyond the integers of float32 are exact', () => {
  const full = (dims) => tensor('uint8', dims, () => 255);
  const expected = [tensor('int32', [1, 4, 1], () => 301 * 255 * 255)];
  return check(
    oneNode(
      'ConvInteger',
      [full([1, 4, 301]), constant(full([4, 1, 301]))],
      { group: 4 },
      { expected },
    ),
  );
});
