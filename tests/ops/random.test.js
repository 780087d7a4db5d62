import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { check, configurations, modelOf, oneNode, run } from '../support/differential.js';
import { node, scalar, tensor, typeCode, valuesOf, vector } from '../support/onnx.js';

const COUNT = 20000;
const filled = (value, type = 'float32') => tensor(type, [COUNT], () => value);
const share = (values, holds) => values.filter(holds).length / values.length;

// Each takes a seed, and lists points of its distribution function: [x, P(value <= x)].
const UNIFORM = [
  [-2.001, 0],
  [-1, 0.125],
  [2, 0.5],
  [5, 0.875],
  [6, 1],
];
const NORMAL = [
  [-1, 0.02275],
  [1, 0.15866],
  [3, 0.5],
  [5, 0.84134],
  [7, 0.97725],
];
const logits = tensor('float32', [1, 4], [1, 0, 3, 6].map(Math.log));
const DRAWS = {
  RandomUniform: [[], { shape: [COUNT], low: -2, high: 6 }, UNIFORM],
  RandomUniformLike: [[filled(0, 'float64')], { low: -2, high: 6 }, UNIFORM],
  RandomNormal: [[], { shape: [2, COUNT / 2], mean: 3, scale: 2 }, NORMAL],
  RandomNormalLike: [[filled(0, 'int32')], { mean: 3, scale: 2, dtype: 1 }, NORMAL],
  Bernoulli: [
    [filled(0.3)],
    {},
    [
      [-0.1, 0],
      [0, 0.7],
      [0.9, 0.7],
      [1, 1],
    ],
  ],
  Multinomial: [
    [logits],
    { sample_size: COUNT },
    [
      [0, 0.1],
      [1, 0.1],
      [2, 0.4],
      [3, 1],
    ],
  ],
  Dropout: [
    [filled(3), scalar('float32', 0.25), scalar('bool', 1)],
    {},
    [
      [0, 0.25],
      [3.9, 0.25],
      [4, 1],
    ],
  ],
};

for (const [operator, [inputs, attributes, points]] of Object.entries(DRAWS)) {
  const seeded = (seed) =>
    oneNode(operator, inputs, {
      ...attributes,
      seed: operator === 'Dropout' && seed ? BigInt(seed) : seed,
    });

  test(`${operator} draws from its distribution`, async () => {
    const values = valuesOf((await run(seeded(7))).y0);
    assert.equal(values.length, COUNT);
    for (const [x, p] of points) {
      const found = share(values, (value) => value <= x);
      const deviation = Math.sqrt((p * (1 - p)) / COUNT);
      assert.ok(Math.abs(found - p) <= 4 * deviation, `${found} of the values are at most ${x}`);
    }
  });

  test(`${operator} repeats for a seed, on every binary, and only then`, async () => {
    const expected = { ...(await run(seeded(7))) };
    await check({ ...seeded(7), expected, tolerance: { rtol: 0, atol: 0 } });
    assert.notDeepEqual((await run(seeded(8))).y0, expected.y0);
    assert.notDeepEqual(await run(seeded()), await run(seeded()));
  });
}

test('draws are neither folded nor merged', async () => {
  const nodes = ['a', 'b'].map((name) => node('RandomUniform', '', name, { shape: [8] }));
  for (const { options } of configurations) {
    const model = await load(modelOf({ nodes, outputs: 'a b' }), options);
    const [first, second] = [await model.run(), await model.run()];
    model.dispose();
    assert.notDeepEqual(first.a, first.b);
    assert.notDeepEqual(first.a, second.a);
  }
});

test("a seed gives the numbers of NumPy's RandomState", async () => {
  const attributes = { shape: [2], seed: 0, dtype: typeCode('float64') };
  for (const [operator, values] of [
    ['RandomUniform', [0.5488135039273248, 0.7151893663724195]],
    ['RandomNormal', [1.764052345967664, 0.4001572083672233]],
  ]) {
    await check(oneNode(operator, [], attributes, { expected: [vector('float64', values)] }));
  }
});

test("the numbers stay NumPy's as the generator's state is renewed", async () => {
  const attributes = { shape: [2001], seed: 0, dtype: typeCode('float64') };
  for (const [operator, last] of [
    ['RandomUniform', 0.8115184706218832],
    ['RandomNormal', -1.5329210534301279],
  ]) {
    const { y0 } = await run(oneNode(operator, [], attributes));
    assert.ok(Math.abs(y0.data.at(-1) - last) < 1e-15, operator);
  }
});
