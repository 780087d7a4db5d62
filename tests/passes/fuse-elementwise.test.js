import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, run } from '../support/differential.js';
import { createRandom, scalar, tensor, vector } from '../support/onnx.js';
import { assertRuns, nodesOf, operatorsRun, overriding, withOtherReaders } from './rewrites.js';

// ---- Activations written as a gate

const NUMBERS = {
  zero: 0,
  half: 0.5,
  one: 1,
  three: 3,
  six: 6,
  root2: Math.SQRT2,
  quick: 1.702,
  cubic: 0.044715,
  slope: Math.sqrt(2 / Math.PI),
};

const GATES = {
  gelu: 'Div x root2: a, Erf a: g, Add g one: b, Mul x b: c, Mul c half: y',
  'gelu, halving x': 'Mul half x: h, Div x root2: a, Erf a: g, Add one g: b, Mul h b: y',
  'gelu, halving the gate': 'Div x root2: a, Erf a: g, Add g one: b, Mul b half: c, Mul c x: y',
  'gelu by tanh':
    'Pow x three: p, Mul p cubic: q, Add x q: r, Mul r slope: a, Tanh a: g, Add g one: b, ' +
    'Mul x half: h, Mul h b: y',
  silu: 'Sigmoid x: g, Mul x g: y',
  'quick gelu': 'Mul x quick: a, Sigmoid a: g, Mul g x: y',
  'hard swish': 'Add x three: a, Clip a zero six: g, Mul x g: c, Div c six: y',
  'hard swish, unscaled': 'Add x three: a, Clip a zero six: g, Mul x g: y',
  'hard swish by HardSigmoid': 'HardSigmoid x: g, Mul x g: y',
};

function gated(text, { type = 'float32', numbers = {} } = {}) {
  const used = Object.entries({ ...NUMBERS, ...numbers }).filter(([name]) => text.includes(name));
  return {
    nodes: nodesOf(text.split(', ')),
    feeds: { x: createRandom(1).tensor(type, [3, 7], { min: -5, max: 5 }) },
    initializers: Object.fromEntries(used.map(([name, value]) => [name, scalar(type, value)])),
    outputs: ['y'],
  };
}

for (const [name, text] of Object.entries(GATES)) {
  test(`${name} is one node, unless something else reads the gate`, async () => {
    await check(gated(text));
    assert.deepEqual(await operatorsRun(gated(text)), ['Elementwise']);
    for (const testCase of withOtherReaders(gated(text), 'g')) await check(testCase);
  });
}

test('what only looks like an activation keeps its own constants', async () => {
  for (const numbers of [{ root2: 1.4 }, { one: 2 }, { half: 0.7 }, { cubic: 0.05 }, { zero: 1 }]) {
    for (const text of Object.values(GATES)) await check(gated(text, { numbers }));
  }
});

test('a constant that a feed may override is read in each run', async () => {
  await check(await overriding(gated(GATES.gelu), 'one', scalar('float32', 5)));
});

test('a fused node runs the nodes that it replaced on other types', async () => {
  const testCase = gated(GATES.silu, { type: 'float64' });
  await check(testCase);
  await assertRuns(testCase, 'Sigmoid', true);
});

// ---- Chains

function chainAfter(random, lines, dims, feeds, initializers) {
  for (let step = 0, steps = random.int(1, 12); step < steps; step++) {
    const [x, y, other] = [`v${step}`, `v${step + 1}`, `o${step}`];
    const operator = random.pick(['Add', 'Sub', 'Mul', 'Div', 'Relu', 'Tanh', 'Sigmoid', 'Neg']);
    if (operator.length > 3 || operator === 'Neg') {
      lines.push(`${operator} ${x}: ${y}`);
      continue;
    }
    const kept = dims.map((size) => (random.bool(0.6) ? size : 1));
    const shape = random.bool(0.15) ? [random.int(1, 2), ...kept] : kept.slice(random.int(0, 4));
    const operand = random.tensor('float32', shape, { min: 0.5, max: 1.5 });
    (random.bool() ? feeds : initializers)[other] = operand;
    const swapped = operator !== 'Div' && random.bool();
    lines.push(`${operator} ${swapped ? `${other} ${x}` : `${x} ${other}`}: ${y}`);
  }
  const outputs = [...new Set([`v${lines.length - 1}`, `v${random.int(1, lines.length - 1)}`])];
  return { nodes: nodesOf(lines), feeds, initializers, outputs, tolerance: { atol: 1e-4 } };
}

differential('chains of elementwise nodes, alone and after products', 120, (random) => {
  const floats = (...dims) => random.tensor('float32', dims);
  const [m, k, n] = [random.int(1, 14), random.int(1, 9), random.int(1, 20)];
  const [operator, x, w, dims] = random.pick([
    () => ['Max', floats(m, n), floats(n), [m, n]],
    () => ['MatMul', floats(2, m, k), floats(k, n), [2, m, n]],
    () => ['MatMul', floats(m, k), floats(3, k, n), [3, m, n]],
    () => ['Gemm', floats(m, k), floats(k, n), [m, n]],
    () => ['Conv', floats(2, k, m + 2, 4), floats(n, k, 3, 3), [2, n, m, 2]],
    () => ['ConvTranspose', floats(1, k, m), floats(k, n, 2), [1, n, m + 1]],
  ])();
  const [feeds, initializers] = random.bool(0.7) ? [{ x }, { w }] : [{ x, w }, {}];
  return chainAfter(random, [`${operator} x w: v0`], dims, feeds, initializers);
});

test('a hard swish and the scale after it give the bits of their nodes', async () => {
  const hard = [0, -0, 3, -3, 1e-40, 3e38, -3e38, Infinity, -Infinity, NaN, 0.1, -2.9, 1.7];
  for (const columns of [8, 12, 24]) {
    const testCase = {
      nodes: nodesOf(['MatMul x w: p', 'HardSwish p: h', 'Mul h scale: s', 'Add s shift: y']),
      feeds: { x: tensor('float32', [hard.length, 1], hard) },
      initializers: {
        w: createRandom(1).tensor('float32', [1, columns]),
        scale: scalar('float32', -1.3),
        shift: scalar('float32', 0.7),
      },
      outputs: ['y'],
    };
    assert.deepEqual(await operatorsRun(testCase), ['MatMul']);
    assert.deepEqual((await run(testCase)).y, (await run(testCase, { optimize: false })).y);
  }
});

const residualBlock = () => {
  const floats = (dims) => createRandom(2).tensor('float32', dims);
  return {
    nodes: nodesOf(['MatMul x w: p', 'Add p bias: b', 'Add x b: r', 'Relu r: y']),
    feeds: { x: floats([7, 16]) },
    initializers: { w: floats([16, 16]), bias: floats([16]) },
    outputs: ['y'],
  };
};

test('a bias, a residual and an activation run inside their product', async () => {
  assert.deepEqual(await operatorsRun(residualBlock()), ['MatMul']);
  for (const testCase of withOtherReaders(residualBlock(), 'r')) {
    await check(testCase);
    await assertRuns(testCase, 'Relu', true);
  }
});

test('the conversion and scaling after an integer product run inside it', async () => {
  const random = createRandom(3);
  const lines = ['MatMulInteger x w: p', 'Add p bias: b', 'Cast b: f', 'Mul f scale: y'];
  const testCase = {
    nodes: nodesOf(lines, { Cast: { to: 1 } }),
    feeds: { x: random.tensor('uint8', [5, 12]), scale: scalar('float32', 0.01) },
    initializers: { w: random.tensor('uint8', [12, 9]), bias: random.tensor('int32', [9]) },
    outputs: ['y'],
  };
  await check(testCase);
  assert.deepEqual(await operatorsRun(testCase), ['MatMulInteger']);
  for (const other of withOtherReaders(testCase, 'b')) {
    await check(other);
    await assertRuns(other, 'Cast', true);
  }
});

test('a chain alone rounds as its nodes do', async () => {
  const testCase = {
    nodes: nodesOf(['Mul x a: m', 'Sub m b: s', 'Div s c: y']),
    feeds: { x: tensor('float32', [200], (at) => at) },
    initializers: {
      a: scalar('float32', 0.7),
      b: scalar('float32', 7),
      c: vector('float32', [49]),
    },
    outputs: ['y'],
  };
  assert.deepEqual(await operatorsRun(testCase), ['Elementwise']);
  assert.deepEqual(await run(testCase), await run(testCase, { optimize: false }));
});
