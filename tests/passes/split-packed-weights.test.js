import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, run } from '../support/differential.js';
import { createRandom, tensor, typeCode, vector } from '../support/onnx.js';
import { nodesOf, operatorsRun } from './rewrites.js';

// The bytes of 256 elements.
// biome-ignore format: a table
const SYMMETRIC = {
  q4_0: 144, q5_0: 176, q8_0: 272, q8_1: 288, q3_k: 110, q6_k: 210, q8_k: 292, q1_0: 36, q2_0: 72,
  tq1_0: 54, tq2_0: 66, mxfp4: 136, nvfp4: 144, iq4_nl: 144, iq4_xs: 136, iq2_xxs: 66, iq2_xs: 74,
  iq2_s: 82, iq3_xxs: 98, iq3_s: 110,
};
const OFFSET = { q4_1: 160, q5_1: 192, q2_k: 84, q4_k: 144, q5_k: 176, iq1_s: 50, iq1_m: 56 };
const ROWS = 6;

/** With the plain run's outputs as the expected ones. Bytes up to 63 make every scale finite. */
async function weights(format, lines, { type = 'float32', max = 63, feeds = {} } = {}) {
  const size = ROWS * (SYMMETRIC[format] ?? OFFSET[format]);
  const attributes = { format: `gguf:${format}`, shape: [ROWS, 256], output_dtype: typeCode(type) };
  const testCase = {
    nodes: nodesOf(['DequantizePacked payload: w', ...lines], { w: attributes }),
    initializers: { payload: createRandom(size).tensor('uint8', [size], { max }) },
    feeds,
    outputs: ['y'],
    opset: 29,
  };
  return { ...testCase, expected: { ...(await run(testCase, { threads: 1, optimize: false })) } };
}

test('rows of every format keep their exact values', async () => {
  const feeds = { rows: vector('int64', [5, 0, 3]) };
  for (const format of Object.keys({ ...SYMMETRIC, ...OFFSET })) {
    for (const [type, max] of [
      ['float32', 255],
      ['bfloat16', 63],
    ]) {
      const testCase = await weights(format, ['Gather w rows: y'], { type, max, feeds });
      await check({ ...testCase, tolerance: { rtol: 0, atol: 0 } });
    }
  }
});

test('a product with weights that have no offset runs as MatMulNBits', async () => {
  const lines = ['Transpose w: t', 'MatMul x t: y'];
  const x = (type) => tensor(type, [2, 256], (index) => Number(index % 200 === 77));
  const forms = [...Object.keys(SYMMETRIC).map((name) => [name, 'float32']), ['q4_0', 'float16']];
  for (const [format, type] of [...forms, ['q4_k', 'float32']]) {
    const testCase = await weights(format, lines, { type, feeds: { x: x(type) } });
    const operators = await operatorsRun(testCase);
    assert.equal(operators.includes('MatMulNBits'), format in SYMMETRIC, `${format}: ${operators}`);
    await check(testCase);
  }
});
