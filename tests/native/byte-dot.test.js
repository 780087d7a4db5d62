// The 8-bit product is exact on both binaries, and under each CPU's way of multiplying bytes, which
// the native build imitates.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { binaries, constant, oneNode, run } from '../support/differential.js';
import { integerProduct } from '../support/integer-product.js';
import { createRandom, scalar, tensor } from '../support/onnx.js';
import { DOT_KINDS } from './engine.js';

const ENGINES = [
  ...binaries.map(({ name, wasm }) => [name, { wasm, threads: 1 }]),
  ...DOT_KINDS.map((dot) => [dot, { native: true, dot }]),
  ['threads', { threads: 3 }],
];

const bell = (random, width) => random.int(-width, width) + random.int(-width, width);

// Each takes a different path under a saturating product: long runs, runs cut short, spills, or
// the widening kernel.
const WEIGHTS = {
  small: (random) => bell(random, 4),
  'bell-shaped': (random) => bell(random, 16),
  'off centre': (random) => 60 + bell(random, 12),
  'small with outliers': (random) =>
    random.bool(0.01) ? random.pick([-128, 127]) : bell(random, 6),
  'of one sign, at the limit of a run': (random) => (random.bool(0.5) ? 0 : 32),
  wide: (random) => bell(random, 48),
  uniform: (random) => random.int(-128, 127),
  lowest: () => -128,
  highest: () => 127,
};

const ACTIVATIONS = [
  (random) => random.int(-128, 127),
  (random) => random.pick([-128, 127]),
  () => -128,
  () => 127,
];

/** The values lie in int8's range, and are moved up for uint8. */
function bytes(random, dims, draw) {
  const type = random.pick(['int8', 'uint8']);
  return tensor(type, dims, () => draw(random) + (type === 'uint8' ? 128 : 0));
}

for (const [name, weight] of Object.entries(WEIGHTS)) {
  test(`weights that are ${name}`, async () => {
    const random = createRandom(1);
    for (const activation of ACTIVATIONS) {
      for (const m of [1, random.int(2, 9), random.int(48, 70)]) {
        const [k, n] = [random.int(1, 300), random.int(1, 30)];
        const [a, b] = [bytes(random, [m, k], activation), bytes(random, [k, n], weight)];
        const zeros = [a, b].map(({ type }) =>
          scalar(type, random.pick([-128, 0, 127]) + (type === 'uint8' ? 128 : 0)),
        );
        const product = oneNode('MatMulInteger', [a, constant(b), ...zeros]);
        const expected = integerProduct(a, b, ...zeros);
        for (const [engine, options] of ENGINES) {
          assert.deepEqual((await run(product, options)).y0, expected, `${engine}, ${[m, k, n]}`);
        }
      }
    }
  });
}

test('weights that span several blocks', async () => {
  const random = createRandom(2);
  const a = bytes(random, [50, 1100], ACTIVATIONS[1]);
  const b = bytes(random, [1100, 300], WEIGHTS['small with outliers']);
  const zero = scalar(b.type, b.type === 'uint8' ? 128 : 0);
  const product = oneNode('MatMulInteger', [a, constant(b), null, zero]);
  const expected = integerProduct(a, b, null, zero);
  for (const [engine, options] of ENGINES) {
    assert.deepEqual((await run(product, options)).y0, expected, engine);
  }
});
