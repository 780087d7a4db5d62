// Comparing the API's values.
import assert from 'node:assert/strict';
import { TYPES, valuesOf } from './types.js';

const TOLERANCES = {
  float16: { rtol: 4e-3, atol: 2e-3 },
  bfloat16: { rtol: 2e-2, atol: 1e-2 },
  float32: { rtol: 1e-4, atol: 1e-5 },
  complex64: { rtol: 1e-4, atol: 1e-5 },
  float64: { rtol: 1e-7, atol: 1e-9 },
  complex128: { rtol: 1e-7, atol: 1e-9 },
};

function assertTensorClose(actual, expected, options, label) {
  const { type, dims } = expected;
  const signature = (value) => `${value?.type}[${value?.dims}]`;
  if (signature(actual) !== signature(expected)) {
    assert.fail(`${label} is ${signature(actual)}, expected ${signature(expected)}`);
  }
  if (!(actual.data instanceof TYPES[type].array) || actual.data.length !== expected.data.length) {
    assert.fail(`${label} has a ${actual.data.constructor.name} of ${actual.data.length}`);
  }

  const given = TYPES[type].float ? options : { atol: options.integerAtol };
  const { rtol = 0, atol = 0 } = { ...TOLERANCES[type], ...given };
  const [found, wanted] = [valuesOf(actual), valuesOf(expected)];
  const isClose = (a, b) =>
    a === b ||
    Object.is(a, b) ||
    (type !== 'string' &&
      Number.isFinite(Number(b)) &&
      Math.abs(Number(a - b)) <= atol + rtol * Math.abs(Number(b)));
  const isWrong = (value, index) => !isClose(value, wanted[index]);
  const first = found.findIndex(isWrong);
  if (first < 0) return;
  assert.fail(
    `${label}[${first}] is ${found[first]}, expected ${wanted[first]} ` +
      `(${found.filter(isWrong).length} of ${type}[${dims}] differ; rtol ${rtol}, atol ${atol})`,
  );
}

/**
 * Asserts equal types and dims, and |actual - expected| <= atol + rtol * |expected| for floats.
 * NaN equals NaN. Integers are exact unless `integerAtol` is given. Takes tensors, sequences,
 * optionals, maps, and whole records of outputs.
 *
 *     assertClose(await model.run(feeds), { y: vector('float32', [1, 2]) }, { rtol: 0, atol: 0 });
 */
export function assertClose(actual, expected, options = {}, label = 'value') {
  if (typeof expected === 'number') {
    const asTensor = (value) => ({ type: 'float32', dims: [], data: Float32Array.of(value) });
    assertTensorClose(asTensor(actual), asTensor(expected), options, label);
  } else if (expected === null || typeof expected !== 'object') {
    assert.equal(actual, expected, `${label} is not ${expected}`);
  } else if (typeof expected.type === 'string') {
    assertTensorClose(actual, expected, options, label);
  } else {
    const kind = expected.constructor?.name;
    assert.equal(actual?.constructor?.name, kind, `${label} is no ${kind}`);
    const entries = (value) => (value instanceof Map ? value : new Map(Object.entries(value)));
    const [found, wanted] = [entries(actual), entries(expected)];
    assert.equal(found.size, wanted.size, `${label} has ${found.size} items, not ${wanted.size}`);
    for (const [key, item] of wanted) {
      assertClose(found.get(key), item, options, `${label}.${key}`);
    }
  }
}

/** The relative L2 distance between two tensors of numbers. */
export function distance(actual, expected) {
  const [found, wanted] = [valuesOf(actual), valuesOf(expected)];
  assert.deepEqual([actual.type, actual.dims], [expected.type, expected.dims]);
  let [error, size] = [0, 0];
  for (const [index, value] of wanted.entries()) {
    error += Number(found[index] - value) ** 2;
    size += Number(value) ** 2;
  }
  return error === 0 ? 0 : Math.sqrt(error / size);
}

/** The largest distance between the outputs of two runs. */
export function outputsDistance(actual, expected) {
  assert.deepEqual(Object.keys(actual).sort(), Object.keys(expected).sort());
  return Math.max(...Object.keys(expected).map((name) => distance(actual[name], expected[name])));
}
