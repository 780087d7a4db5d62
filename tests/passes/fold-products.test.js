// Products of constants, such as DeBERTa's projections of one table of positions in each layer.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check } from '../support/differential.js';
import { createRandom, scalar, vector } from '../support/onnx.js';
import { range } from '../support/shapes.js';
import { assertRuns, nodesOf, operatorsRun } from './rewrites.js';

const [LAYERS, POSITIONS, WIDTH] = [8, 256, 192];
const random = createRandom(1);
const floats = (...dims) => random.tensor('float32', dims);

// What comes once, what each layer does with # as its number, and the layer's weights.
const PROJECTIONS = {
  MatMul: [[], 'MatMul t w#: p#', () => floats(WIDTH, WIDTH)],
  Gemm: [[], 'Gemm t w# gain: p#', () => floats(WIDTH, WIDTH)],
  MatMulInteger: [
    ['DynamicQuantizeLinear table: levels scale zero'],
    'MatMulInteger levels w# zero: s#, Cast s#: f#, Mul f# scale: p#',
    () => random.tensor('int8', [WIDTH, WIDTH]),
  ],
  MatMulNBits: [
    [],
    'com.microsoft.MatMulNBits t w# scales: p#',
    () => random.tensor('uint8', [WIDTH, WIDTH / 32, 16]),
  ],
};
const ATTRIBUTES = {
  Cast: { to: 1 },
  'com.microsoft.MatMulNBits': { K: WIDTH, N: WIDTH, bits: 4, block_size: 32 },
};

for (const [name, [once, each, weights]] of Object.entries(PROJECTIONS)) {
  test(`${name} of a shared table is folded in every layer`, async () => {
    const layers = range(LAYERS).flatMap((at) =>
      `${each}, Add p# x: y#`.replaceAll('#', at).split(', '),
    );
    const testCase = {
      nodes: nodesOf(['LayerNormalization table gain: t', ...once, ...layers], ATTRIBUTES),
      feeds: { x: floats(WIDTH) },
      initializers: {
        table: floats(POSITIONS, WIDTH),
        gain: floats(WIDTH),
        scales: floats((WIDTH * WIDTH) / 32),
        ...Object.fromEntries(range(LAYERS).map((at) => [`w${at}`, weights()])),
      },
      outputs: range(LAYERS).map((at) => `y${at}`),
      tolerance: { rtol: 1e-4, atol: 1e-4 },
    };
    await check(testCase);
    assert.deepEqual(await operatorsRun(testCase), Array(LAYERS).fill('Add'));
  });
}

test('a product that would take too long for so small a model is left to the run', async () => {
  for (const [type, isLeft] of [
    ['float32', false],
    ['int32', true],
  ]) {
    const testCase = {
      nodes: nodesOf(['Expand one size: a', 'MatMul a a: p', 'ReduceMax p: y']),
      initializers: { one: scalar(type, 1), size: vector('int64', [450, 450]) },
      outputs: ['y'],
    };
    await check(testCase);
    await assertRuns(testCase, 'MatMul', isLeft);
  }
});
