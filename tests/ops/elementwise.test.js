import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, constant, differential, oneNode, run } from '../support/differential.js';
import { tensor, vector } from '../support/onnx.js';
import { broadcastable, raggedDims } from '../support/shapes.js';
import { withStridedFeeds } from '../support/strided.js';

const words = (text) => text.split(/\s+/);
const FLOATS = words('float32 float32 float32 float16 float64');
const SIGNED = words('int8 int32 int64');
const UNSIGNED = words('uint8 uint32 uint64');
const NUMBERS = [...FLOATS, ...FLOATS, 'int32', 'int64', 'uint8'];

function elementwise(random, operator, inputs, attributes, opset = 21) {
  const given = inputs.map((input, at) => (at && input && random.bool() ? constant(input) : input));
  const rest = { opset, peerMayLack: true };
  return withStridedFeeds(random, oneNode(operator, given, attributes, rest));
}

// ---- One input

const alpha = (random) => ({ alpha: random.bool() ? random.float(0.1, 2) : undefined });
const WIDE = { min: -12, max: 12 };

// Operators, the range of their input, and their attributes.
const FUNCTIONS = [
  ['Abs Neg Relu Sign Floor Ceil Round Erf Exp Sigmoid Tanh Softplus Softsign Mish', WIDE],
  ['HardSwish Sin Cos Atan Sinh Cosh Asinh com.microsoft.Gelu com.microsoft.FastGelu', WIDE],
  ['Asin Acos Atanh Tan', { min: -0.99, max: 0.99 }],
  ['Log Sqrt Reciprocal Acosh', { min: 1, max: 1000 }],
  ['LeakyRelu Elu Celu ThresholdedRelu com.microsoft.QuickGelu', WIDE, alpha],
  ['Selu', WIDE, (random) => ({ ...alpha(random), gamma: random.float(0.5, 2) })],
  ['HardSigmoid', WIDE, (random) => ({ ...alpha(random), beta: random.float() })],
  ['Shrink', WIDE, (random) => ({ lambd: random.float(0, 3), bias: random.float() })],
  ['Gelu', WIDE, (random) => ({ approximate: random.pick(['none', 'tanh']) })],
];

for (const [operators, range, attributes] of FUNCTIONS) {
  for (const operator of words(operators)) {
    differential(operator, 6, (random, seed) => {
      // The peer has most of these for float32 only.
      const type =
        seed % 3 || operator === 'Celu' ? 'float32' : random.pick(['float16', 'float64']);
      const x = random.tensor(type, raggedDims(random), range);
      const testCase = elementwise(random, operator, [x], attributes?.(random));
      // Its float64 Sigmoid and Tanh are good to float32's precision only.
      return type === 'float64' ? { ...testCase, tolerance: { rtol: 1e-5, atol: 1e-6 } } : testCase;
    });
  }
}

const SPECIAL = [0, -0, 1e-40, -1e-30, 0.5, -2.5, 87, -87, 100, -110, 12345.678, 1e9, 3e38, -3e38];
const EXACTLY = {
  Exp: Math.exp,
  Log: Math.log,
  Sqrt: Math.sqrt,
  Sin: Math.sin,
  Cos: Math.cos,
  Tanh: Math.tanh,
  Acosh: Math.acosh,
  Floor: Math.floor,
  Ceil: Math.ceil,
  Abs: Math.abs,
  Sign: Math.sign,
  Reciprocal: (x) => 1 / x,
  Softsign: (x) => x / (1 + Math.abs(x)),
  ThresholdedRelu: (x) => (x > 1 ? x : 0),
  Relu: (x) => Math.max(x, 0),
  Sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  Softplus: (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
  Elu: (x) => (x < 0 ? Math.expm1(x) : x),
};

for (const [operator, exact] of Object.entries(EXACTLY)) {
  test(`${operator} of tiny, huge and special numbers`, () => {
    const x = vector('float32', [...SPECIAL, Infinity, -Infinity, NaN]);
    const expected = [vector('float32', x.data.map(exact))];
    const atol = /Sin|Cos/.test(operator) ? 2e-7 : 1e-37;
    return check(oneNode(operator, [x], {}, { expected, tolerance: { rtol: 1e-5, atol } }));
  });
}

differential('Abs, Neg, Sign and BitwiseNot of integers', 24, (random) => {
  const x = random.tensor(random.pick(SIGNED), raggedDims(random));
  return elementwise(random, random.pick(words('Abs Neg Sign BitwiseNot')), [x]);
});

differential('IsNaN and IsInf', 12, (random) => {
  const values = [0, 1, NaN, Infinity, -Infinity];
  const x = tensor(random.pick(FLOATS), raggedDims(random), () => random.pick(values));
  const signs = { detect_positive: random.int(0, 1), detect_negative: random.int(0, 1) };
  return random.bool()
    ? elementwise(random, 'IsNaN', [x])
    : elementwise(random, 'IsInf', [x], signs);
});

differential('Clip', 30, (random) => {
  const opset = random.pick([10, 13]);
  const type = opset < 11 ? 'float32' : random.pick(NUMBERS);
  const x = random.tensor(type, raggedDims(random));
  const [min, max] = [0, 1].map(() => (random.bool(0.7) ? random.tensor(type, []) : null));
  if (opset > 10) return elementwise(random, 'Clip', [x, min, max]);
  const bounds = { min: min ? -Math.abs(min.data[0]) : undefined, max: random.float() };
  return elementwise(random, 'Clip', [x], bounds, opset);
});

// ---- Several inputs

function operands(random, types, ranges = []) {
  const dims = raggedDims(random);
  return types.map((type, at) => random.tensor(type, broadcastable(random, dims), ranges[at]));
}

const FEW = { min: 0, max: 3 };
const DIVISORS = { min: 1, max: 9 };

// Operators, their types, and the range of each input.
const BINARY = [
  ['Add Sub Mul', NUMBERS],
  ['Div', NUMBERS, [undefined, DIVISORS]],
  ['Equal Less Greater LessOrEqual GreaterOrEqual', NUMBERS, [FEW, FEW]],
  ['And Or Xor', ['bool']],
  ['BitwiseAnd BitwiseOr BitwiseXor', [...SIGNED, ...UNSIGNED]],
];

for (const [operators, types, ranges] of BINARY) {
  for (const operator of words(operators)) {
    differential(operator, 16, (random) => {
      const type = random.pick(types);
      return elementwise(random, operator, operands(random, [type, type], ranges));
    });
  }
}

for (const operator of words('Min Max Sum Mean')) {
  differential(operator, 16, (random) => {
    const type = /M(in|ax)/.test(operator) ? random.pick(NUMBERS) : 'float32';
    return elementwise(random, operator, operands(random, Array(random.int(1, 4)).fill(type)));
  });
}

differential('Mod', 30, (random) => {
  const type = random.pick([...FLOATS, ...SIGNED]);
  const divisors = random.bool() ? DIVISORS : { min: -9, max: -2 };
  const inputs = operands(random, [type, type], [{ min: -99, max: 99 }, divisors]);
  return elementwise(random, 'Mod', inputs, { fmod: /float/.test(type) || random.bool() });
});

differential('Pow', 40, (random) => {
  const types = [0, 1].map(() => random.pick(words('float32 float32 float64 int32 int64')));
  const [base, exponent] = operands(random, types, [DIVISORS, FEW]);
  if (types[0] === 'float32' && random.bool()) {
    const common = tensor('float32', random.pick([[], [1]]), [random.pick([0.5, 2, 3, -1])]);
    return elementwise(random, 'Pow', [base, common]);
  }
  // An integer base is raised in floating point, and the result truncated.
  const tolerance = { integerAtol: /float/.test(types[1]) ? 1 : 0, rtol: 1e-6 };
  return { ...elementwise(random, 'Pow', [base, exponent]), tolerance };
});

test('a power that float32 can hold is exact', () => {
  const bases = vector('float32', [10, -3, 2, 81, 7, 0, -8, NaN]);
  const exponents = vector('float32', [7, 15, -20, 0.25, 1, -1, 0.5, 0]);
  const expected = [vector('float32', [1e7, -(3 ** 15), 2 ** -20, 3, 7, Infinity, NaN, 1])];
  const tolerance = { rtol: 0, atol: 0 };
  return check(oneNode('Pow', [bases, exponents], {}, { expected, tolerance }));
});

differential('BitShift', 12, (random) => {
  const type = random.pick(UNSIGNED);
  const inputs = operands(random, [type, type], [undefined, { min: 0, max: 7 }]);
  return elementwise(random, 'BitShift', inputs, { direction: random.pick(['LEFT', 'RIGHT']) });
});

differential('PRelu', 16, (random) => {
  const x = random.tensor('float32', raggedDims(random));
  return elementwise(random, 'PRelu', [x, random.tensor('float32', broadcastable(random, x.dims))]);
});

differential('Where', 30, (random) => {
  const type = random.pick([...NUMBERS, 'string']);
  return elementwise(random, 'Where', operands(random, ['bool', type, type]));
});

const LOWEST = -(2n ** 63n);

test('integers wrap, and keep all 64 bits', async () => {
  for (const [operator, type, a, b, result] of [
    ['Add', 'int8', 127, 1, -128],
    ['Sub', 'uint16', 0, 1, 65535],
    ['Mul', 'int64', 2n ** 31n + 1n, 2n ** 31n + 1n, 2n ** 62n + 2n ** 32n + 1n],
    ['Div', 'int32', -7, 2, -3],
    ['Div', 'int64', LOWEST, -1, LOWEST],
    ['Div', 'uint64', 2n ** 64n - 1n, 3, (2n ** 64n - 1n) / 3n],
    ['Mod', 'int64', LOWEST, -1, 0],
    ['Pow', 'int64', 3, 39, 3n ** 39n],
    ['Max', 'int64', 2n ** 53n, 2n ** 53n + 1n, 2n ** 53n + 1n],
    ['Min', 'uint64', 2n ** 63n, 1, 1],
  ]) {
    const [x, y, z] = [a, b, result].map((value) => vector(type, [value]));
    await check(oneNode(operator, [x, y], {}, { expected: [z] }));
  }
});

test('Min and Max pass NaN on from either side', async () => {
  for (const type of ['float32', 'float64']) {
    const inputs = [vector(type, [NaN, 1, 2, NaN, 2]), vector(type, [1, NaN, 2, NaN, NaN])];
    const expected = [vector(type, [NaN, NaN, 2, NaN, NaN])];
    for (const operator of ['Min', 'Max']) await check(oneNode(operator, inputs, {}, { expected }));
  }
});

test('no comparison with NaN holds, in vectors or after them', async () => {
  const a = vector('float32', [NaN, 1, NaN, 1, 1, NaN]);
  const b = vector('float32', [1, NaN, NaN, 1, NaN, 1]);
  for (const operator of words('Equal Less Greater LessOrEqual GreaterOrEqual')) {
    const expected = [vector('bool', [0, 0, 0, Number(operator.endsWith('Equal')), 0, 0])];
    await check(oneNode(operator, [a, b], {}, { expected }));
  }
});

test('faults are named', async () => {
  const [two, three] = [vector('int32', [1, 0]), vector('int32', [1, 2, 3])];
  await assert.rejects(run(oneNode('Div', [two, two])), /Div.*division by zero/);
  await assert.rejects(run(oneNode('Add', [two, three])), /Add.*\[2\].*\[3\]/);
});
