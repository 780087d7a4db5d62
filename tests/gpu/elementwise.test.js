// The map job's shaders, on the values where a GPU's own functions go wrong.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { constant, oneNode, run } from '../support/differential.js';
import { agreesOnGpu, EXACT } from '../support/gpu-cases.js';
import { createRandom, tensor, vector } from '../support/onnx.js';

const words = (text) => text.split(/\s+/);
const random = createRandom(1);

async function agrees(operator, inputs, attributes, tolerance) {
  const { dispatches } = await agreesOnGpu(
    oneNode(operator, inputs, attributes, { opset: 29 }),
    tolerance,
  );
  assert.equal(dispatches, 1);
}

/** A column and a row, which broadcast to every pair. */
const pairs = (type, first, second = first) => [
  tensor(type, [first.length, 1], first),
  vector(type, second),
];

const SIZES = [
  0,
  1e-30,
  1e-7,
  0.01,
  0.29,
  0.5,
  0.9999,
  1,
  1.0001,
  1.5,
  2,
  2.5,
  3,
  Math.PI,
  7,
  31,
  88,
  89.2,
  4097.3,
  131_071,
  1e9,
  1e25,
  3e38,
  Infinity,
];
const HARD = [NaN, ...SIZES.flatMap((size) => [size, -size])];
const CLOSE = { rtol: 1e-5, atol: 1e-37 };

test('functions hold for all of float32', async () => {
  const spread = Array.from({ length: 600 }, () => random.float(-1, 1) * 10 ** random.float(-3, 6));
  const x = vector('float32', [...HARD, ...spread]);
  const names = `Floor Ceil Round Log Log1p Expm1 Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh
    Sign Reciprocal Softsign Softplus Mish Elu Selu Celu ThresholdedRelu Shrink IsNaN IsInf`;
  for (const operator of words(names)) await agrees(operator, [x], {}, CLOSE);
});

test('floats compare, divide and choose exactly', async () => {
  for (const operator of words('Equal Less GreaterOrEqual Min Max')) {
    await agrees(operator, pairs('float32', [...HARD, 1e-40, -1e-44]));
  }
  for (const fmod of [0, 1]) await agrees('Mod', pairs('float32', HARD), { fmod }, EXACT);
});

test("powers follow C's rules", async () => {
  await agrees('Pow', pairs('float32', HARD), {}, { ...CLOSE, rtol: 2e-5 });
  await agrees('Pow', [tensor('float32', [4, 1], [-3, -1, 2, 10]), vector('int64', [0, 1, 4, 7])]);
});

const WHOLE = [
  1n,
  2n,
  3n,
  7n,
  31n,
  32n,
  33n,
  64n,
  127n,
  65_537n,
  2n ** 31n,
  2n ** 32n + 5n,
  3n ** 39n,
  2n ** 63n,
];

for (const type of ['int64', 'uint64', 'int32', 'uint8']) {
  test(`${type} arithmetic is exact`, async () => {
    const bits = Number(/\d+/.exec(type)[0]);
    const [cut, held] = [
      type.startsWith('u') ? BigInt.asUintN : BigInt.asIntN,
      bits < 64 ? Number : BigInt,
    ];
    const wrap = (value) => held(cut(bits, value));
    const divisors = WHOLE.flatMap((value) => [value, -value])
      .map(wrap)
      .filter(Boolean);
    const values = [held(0), ...divisors];
    const [x] = pairs(type, values);
    // The narrower types share the shader's arithmetic, and differ only in how they are read.
    const more = bits < 64 ? '' : ' Add Sub Min Max Equal BitwiseAnd BitwiseOr BitwiseXor';
    for (const operator of words(`Mul Less${more}`)) await agrees(operator, pairs(type, values));
    for (const [operator, attributes] of [['Div'], ['Mod'], ['Mod', { fmod: 1 }]]) {
      await agrees(operator, pairs(type, values, divisors), attributes);
    }
    if (bits < 64) return;
    await agrees('Pow', pairs(type, divisors, values));
    for (const direction of ['LEFT', 'RIGHT'])
      await agrees('BitShift', pairs(type, values), { direction });
    for (const operator of words('Abs Sign Relu BitwiseNot')) await agrees(operator, [x]);
    await agrees('Clip', [
      x,
      constant(tensor(type, [], [3n])),
      constant(tensor(type, [], [2n ** 40n])),
    ]);
  });
}

test('an integer division by zero is an error', async () => {
  for (const operator of ['Div', 'Mod']) {
    const testCase = oneNode(operator, pairs('int32', [5, 6], [1, 2, 3, 4, 0]));
    await assert.rejects(run(testCase, { device: 'gpu' }), /integer division by zero/);
  }
});

test('bools combine and choose', async () => {
  const flags = (...dims) => random.tensor('bool', dims);
  for (const operator of words('And Or Xor'))
    await agrees(operator, [flags(9, 1, 7), flags(11, 7)]);
  await agrees('Not', [flags(5, 64)]);
  for (const type of words('float32 float16 int64')) {
    await agrees('Where', [flags(5, 1, 12), random.tensor(type, [7, 12]), random.tensor(type, [])]);
  }
});
