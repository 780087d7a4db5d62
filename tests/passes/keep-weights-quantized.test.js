import { test } from 'node:test';
import { check, differential, run } from '../support/differential.js';
import { createRandom } from '../support/onnx.js';
import { assertRuns, nodesOf, withOtherReaders } from './rewrites.js';

const FORMS = [
  { lines: ['DequantizeLinear table scale zero: w'], axis: 1 },
  { lines: ['Transpose table: t', 'DequantizeLinear t scale zero: w'], axis: 1, flipped: true },
  { lines: ['DequantizeLinear table scale zero: t', 'Transpose t: w'], axis: 0, flipped: true },
];

// The plain path is the reference: the peer quantises the activations of this pattern.
async function withReference(testCase) {
  const expected = { ...(await run(testCase, { optimize: false })) };
  return { ...testCase, expected, tolerance: { atol: 2e-4 } };
}

function head(random, { lines, axis, flipped } = random.pick(FORMS), scaleAxis = axis) {
  const [type, k, n] = [random.pick(['int8', 'uint8']), random.int(500, 540), random.int(530, 560)];
  const scales = scaleAxis !== axis ? [k] : random.pick([[], [n]]);
  return {
    nodes: nodesOf([...lines, 'MatMul x w: p', 'Add p bias: y'], {
      DequantizeLinear: { axis: scaleAxis },
    }),
    feeds: { x: random.tensor('float32', [...random.pick([[], [1], [2, 2], [0], [2, 7]]), k]) },
    initializers: {
      table: random.tensor(type, flipped ? [n, k] : [k, n]),
      scale: random.tensor('float32', scales, { min: 0.001, max: 0.01 }),
      zero: random.tensor(type, scales),
      bias: random.tensor('float32', [n]),
    },
    outputs: ['y'],
  };
}

differential('a large 8-bit table is multiplied without being expanded', 16, async (random) => {
  const testCase = head(random);
  await assertRuns(testCase, 'MatMulDequantized', true);
  return withReference(testCase);
});

test('other readers, scales along the rows and fed scales keep the plain form', async () => {
  const fed = head(createRandom(1));
  fed.feeds.scale = createRandom(2).tensor('float32', fed.initializers.scale.dims, {
    max: 0.01,
    min: 0,
  });
  const byRow = head(createRandom(3), FORMS[0], 0);
  for (const testCase of [fed, byRow, ...withOtherReaders(head(createRandom(4)), 'w')]) {
    await check(await withReference(testCase));
    await assertRuns(testCase, 'MatMulDequantized', false);
  }
});
