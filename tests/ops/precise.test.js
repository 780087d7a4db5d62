// Operators whose point is to stay precise where their plain formula would not.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, oneNode, run } from '../support/differential.js';
import { node, tensor, valuesOf, vector } from '../support/onnx.js';

const expect = (operator, inputs, attributes, expected, rtol) =>
  check(
    oneNode(operator, inputs, attributes, {
      opset: 29,
      expected: [expected],
      tolerance: { rtol, atol: 0 },
    }),
  );

const sizes = Array.from({ length: 2000 }, (_, index) => 2 ** (index / 8 - 123));
const edges = [0, -0, -1, -0.99999994, 87.9, 88.5, 89, 3.4e38, Infinity, -Infinity, NaN];
const everywhere = vector('float32', [...edges, ...sizes, ...sizes.map((size) => -size)]);

for (const [operator, exact] of [
  ['Log1p', Math.log1p],
  ['Expm1', Math.expm1],
]) {
  test(`${operator} is precise at every size, and keeps the sign of zero`, async () => {
    const expected = vector('float32', valuesOf(everywhere).map(exact));
    await expect(operator, [everywhere], {}, expected, 1e-6);
    const { y0 } = await run(oneNode(operator, [everywhere], {}, { opset: 29 }));
    assert.deepEqual(valuesOf(y0).slice(0, 2), [0, -0]);
  });
}

test('LogSoftmax keeps the small logarithm of a likely class, along rows and columns', async () => {
  for (const dims of [
    [1, 7, 1],
    [1, 7, 5],
  ]) {
    const isLikely = (index) => Math.floor(index / dims[2]) === 6;
    const x = tensor('float32', dims, (index) => (isLikely(index) ? 30 : 0));
    const y = tensor('float32', dims, (index) => (isLikely(index) ? -6 * Math.exp(-30) : -30));
    await expect('LogSoftmax', [x], { axis: 1 }, y, 1e-5);
  }
});

test('LogCumSumExp neither overflows nor makes NaN of infinities', async () => {
  const x = vector('float64', [-Infinity, -Infinity, 1e3, 1e3, Infinity, Infinity, NaN, 0]);
  const y = [-Infinity, -Infinity, 1e3, 1e3 + Math.LN2, Infinity, Infinity, NaN, NaN];
  await expect('LogCumSumExp', [x], {}, vector('float64', y), 1e-15);
});

test('the mean of a Scatter does not overflow', async () => {
  for (const [type, large] of [
    ['int64', 2n ** 63n - 1n],
    ['int64', -(2n ** 63n)],
    ['uint64', 2n ** 64n - 1n],
    ['float64', 1.7e308],
  ]) {
    const data = vector(type, [large]);
    const inputs = [data, vector('int32', [0, -1]), vector(type, [large, large])];
    await expect('ScatterElements', inputs, { reduction: 'mean' }, data, 1e-15);
  }
});

differential('SwiGLU and GeGLU equal an activation and a product', 24, async (random) => {
  const [gated, activation, attributes] = random.pick([
    ['SwiGLU', 'Swish', { alpha: random.pick([undefined, 1.702]) }],
    ['GeGLU', 'Gelu', { approximate: random.pick([undefined, 'tanh']) }],
  ]);
  const [type, dims] = [random.pick(['float32', 'float16', 'float64']), random.dims(2, 0, 40)];
  const [a, b] = [0, 1].map(() => random.tensor(type, dims, { min: -6, max: 6 }));
  const nodes = [node(activation, 'a', 'gate', attributes), node('Mul', 'gate b', 'y')];
  const { y } = await run({ nodes, feeds: { a, b }, outputs: ['y'], opset: 29 });
  return oneNode(gated, [a, b], attributes, { opset: 29, expected: [y] });
});

test('a gate does not broadcast', () => {
  const inputs = [vector('float32', [1, 2]), vector('float32', [1])];
  return assert.rejects(run(oneNode('SwiGLU', inputs, {}, { opset: 28 })), /B has shape \[1\]/);
});
