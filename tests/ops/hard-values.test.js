// Small operators that have a vector loop, on the values at which it could part from the plain one.
// Each list is long enough for that loop, and leaves some over for the other.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, oneNode, run } from '../support/differential.js';
import { scalar, tensor, vector } from '../support/onnx.js';

const [HIGHEST, LOWEST] = [2n ** 63n - 1n, -(2n ** 63n)];
const INTEGERS = [0n, 7n, -7n, 13n, -13n, 2n ** 32n + 7n, 7n << 32n, HIGHEST, LOWEST];
const FLOATS = [Infinity, -0, -Infinity, NaN, 2 ** 127, -1.5, 2 ** 31, -(2 ** 40), 1e-45, Infinity];

const expect = (operator, inputs, attributes, expected, rtol = 0) =>
  check(
    oneNode(operator, inputs, attributes, { expected: [expected], tolerance: { rtol, atol: 0 } }),
  );
const flags = (values, holds) => vector('bool', values.map(holds).map(Number));

test('IsInf tells the signs apart, and NaN from both', async () => {
  for (const [detect_positive, detect_negative] of ['00', '01', '10', '11'].map((s) =>
    [...s].map(Number),
  )) {
    const holds = (x) =>
      (x === Infinity && detect_positive) || (x === -Infinity && detect_negative);
    const attributes = { detect_positive, detect_negative };
    await expect('IsInf', [vector('float32', FLOATS)], attributes, flags(FLOATS, holds));
  }
});

test('a Cast to int64 goes beyond int32, and saturates', () => {
  const expected = [HIGHEST, 0n, LOWEST, 0n, HIGHEST, -1n, 2n ** 31n, -(2n ** 40n), 0n, HIGHEST];
  return expect('Cast', [vector('float32', FLOATS)], { to: 7 }, vector('int64', expected));
});

test('Equal reads both halves of an int64', () => {
  const inputs = [vector('int64', INTEGERS), scalar('int64', 7n)];
  return expect(
    'Equal',
    inputs,
    {},
    flags(INTEGERS, (x) => x === 7n),
  );
});

for (const divisor of [7n, -7n, -1n, HIGHEST, LOWEST]) {
  test(`int64 Div truncates and Mod floors, by ${divisor}`, async () => {
    const inputs = [vector('int64', INTEGERS), scalar('int64', divisor)];
    const each = (result) => vector('int64', INTEGERS.map(result));
    await expect(
      'Div',
      inputs,
      {},
      each((x) => BigInt.asIntN(64, x / divisor)),
    );
    await expect(
      'Mod',
      inputs,
      {},
      each((x) => ((x % divisor) + divisor) % divisor),
    );
  });
}

for (const [p, axis] of [1, 2].flatMap((p) => [0, 1].map((axis) => [p, axis]))) {
  test(`LpNormalization with p ${p} on axis ${axis} neither overflows nor vanishes`, () => {
    const sizes = [2 ** 125, 2 ** -120, 0, 1, 3];
    const line = [3, 0, -4, 1, 2];
    const norm = p === 1 ? 10 : Math.hypot(...line);
    const grid = (value) =>
      tensor('float32', [5, 5], (at) => {
        const places = [Math.floor(at / 5), at % 5];
        return value(sizes[places[1 - axis]], line[places[axis]]);
      });
    const expected = grid((size, x) => (size ? x / norm : 0));
    return expect(
      'LpNormalization',
      [grid((size, x) => size * x)],
      { p, axis },
      expected,
      2 ** -22,
    );
  });
}

test('Gather reads both halves of an int64 index', async () => {
  for (const index of [2n ** 32n + 1n, -(2n ** 32n) + 1n, HIGHEST, LOWEST]) {
    const indices = vector('int64', [0n, 1n, index, 2n, 1n, 0n, 2n, 1n, 0n]);
    const gathering = run(oneNode('Gather', [vector('float32', [1, 2, 3]), indices]));
    await assert.rejects(gathering, new RegExp(`index ${index} is out of range`));
  }
});
