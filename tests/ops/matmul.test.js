import assert from 'node:assert/strict';
import { test } from 'node:test';
import { constant, differential, oneNode, run } from '../support/differential.js';
import { integerProduct } from '../support/integer-product.js';
import { scalar, tensor, vector } from '../support/onnx.js';
import { broadcastable } from '../support/shapes.js';
import { transposed, withStridedFeeds } from '../support/strided.js';

const SUMS = { float32: { atol: 1e-4 }, float16: { atol: 2e-2 } };
const maybeConstant = (random, value) => (random.bool() ? constant(value) : value);

/** Single rows, parts of tiles, and one size that spans several blocks. */
function sizes(random) {
  const small = [0, 1, 2].map(() => random.pick([1, random.int(2, 7), random.int(8, 40)]));
  return random.bool(0.3) ? small.with(random.int(0, 2), random.int(200, 1100)) : small;
}

function product(random, operator, inputs, attributes) {
  const [a, ...others] = inputs;
  const given = [a, ...others.map((input) => input && maybeConstant(random, input))];
  const rest = { tolerance: SUMS[a.type], peerMayLack: true };
  return withStridedFeeds(random, oneNode(operator, given, attributes, rest));
}

differential('MatMul', 120, (random) => {
  const [m, k, n] = sizes(random);
  const type = random.pick([
    'float32',
    'float32',
    'float32',
    'float16',
    'float64',
    'int32',
    'int64',
  ]);
  const batch = random.dims(random.int(0, 2), 1, 3);
  const [a, b] = [
    [m, k],
    [k, n],
  ].map((dims) =>
    random.tensor(type, random.bool(0.15) ? [k] : [...broadcastable(random, batch), ...dims]),
  );
  return product(random, 'MatMul', [a, b]);
});

function transposedFactors(random, type, [m, k, n], batches) {
  const attributes = {
    transA: random.bool(),
    transB: random.bool(),
    alpha: random.pick([1, -0.5]),
  };
  const a = random.tensor(type, [...batches[0], ...(attributes.transA ? [k, m] : [m, k])]);
  const b = random.tensor(type, [...batches[1], ...(attributes.transB ? [n, k] : [k, n])]);
  return [[a, b], attributes];
}

differential('Gemm', 80, (random) => {
  const [m, k, n] = sizes(random);
  const type = random.pick(['float32', 'float32', 'float16', 'float64']);
  const [inputs, attributes] = transposedFactors(random, type, [m, k, n], [[], []]);
  if (random.bool(0.8)) inputs.push(random.tensor(type, broadcastable(random, [m, n])));
  return product(random, 'Gemm', inputs, { ...attributes, beta: random.pick([1, 0, 2]) });
});

differential('FusedMatMul', 60, (random) => {
  const batch = random.dims(random.int(0, 2), 1, 3);
  const batches = [0, 1].map(() => broadcastable(random, batch));
  const [inputs, attributes] = transposedFactors(random, 'float32', sizes(random), batches);
  return product(random, 'com.microsoft.FusedMatMul', inputs, attributes);
});

differential('FusedMatMul with the batch inside the rows', 40, (random) => {
  const batch = random.dims(random.int(1, 2), 1, 3);
  const [factors, attributes] = transposedFactors(random, 'float32', sizes(random), [batch, batch]);
  const [transBatchA, transBatchB] = random.pick([
    [1, 0],
    [0, 1],
    [1, 1],
  ]);
  const rowsFirst = [batch.length, ...batch.keys(), batch.length + 1];
  const inputs = factors.map((factor, at) =>
    [transBatchA, transBatchB][at] ? transposed(factor, rowsFirst) : factor,
  );
  return product(random, 'com.microsoft.FusedMatMul', inputs, {
    ...attributes,
    transBatchA,
    transBatchB,
  });
});

differential('FusedGemm', 40, (random) => {
  const [m, k, n] = sizes(random);
  const [inputs, attributes] = transposedFactors(random, 'float32', [m, k, n], [[], []]);
  if (random.bool(0.8)) inputs.push(random.tensor('float32', [n]));
  const activation = random.pick([
    ...['Relu', 'Tanh', 'Sigmoid', 'Softplus', 'Softsign'].map((name) => ({ activation: name })),
    ...['LeakyRelu', 'Elu', 'Celu', 'ThresholdedRelu'].map((name) => ({
      activation: name,
      activation_alpha: 0.3,
    })),
    ...['HardSigmoid', 'ScaledTanh', 'ParametricSoftplus'].map((name) => ({
      activation: name,
      activation_alpha: 0.3,
      activation_beta: 0.4,
    })),
    { activation: 'Selu', activation_alpha: 1.5, activation_gamma: 0.4 },
  ]);
  return product(random, 'com.microsoft.FusedGemm', inputs, { ...attributes, ...activation });
});

// ---- Integers, against sums in JavaScript: the peer lacks some types and forms of zero point.

differential('MatMulInteger', 120, (random) => {
  const [m, k, n] = sizes(random);
  const batch = random.dims(random.int(0, 1), 1, 3);
  const a = random.tensor(random.pick(['int8', 'uint8']), [...batch, m, k]);
  const b = random.tensor(random.pick(['int8', 'uint8']), [...random.pick([[], batch]), k, n]);
  const zeroFor = ({ type }, count) =>
    random.bool(0.2) ? null : random.tensor(type, random.pick([[], [1], [count]]));
  const zeros = [zeroFor(a, m), zeroFor(b, n)];
  const expected = [integerProduct(a, b, ...zeros)];
  const others = [b, ...zeros].map((input) => input && maybeConstant(random, input));
  return withStridedFeeds(random, oneNode('MatMulInteger', [a, ...others], {}, { expected }));
});

test('faults are named', async () => {
  const matrix = tensor('float32', [2, 3], () => 1);
  for (const [testCase, message] of [
    [oneNode('MatMul', [matrix, constant(matrix)]), /MatMul.*\[2, ?3\].*\[2, ?3\]/],
    [oneNode('MatMul', [matrix, scalar('float32', 1)]), /MatMul.*\[\]/],
    [oneNode('Gemm', [matrix, matrix, vector('float32', [1, 2, 3])], { transB: 1 }), /C has shape/],
    [
      oneNode('com.microsoft.FusedGemm', [matrix, matrix], { activation: 'Add' }),
      /activation 'Add'/,
    ],
  ]) {
    await assert.rejects(run(testCase), message);
  }
});
