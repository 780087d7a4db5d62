// Rewrites against the graph as it was written, on numbers that cancel, overflow and vanish.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { binaries, check, differential, run } from '../support/differential.js';
import { assertClose, createRandom, scalar, tensor, typeCode, vector } from '../support/onnx.js';
import { nodesOf, operatorsRun } from './rewrites.js';

const LARGEST = 3.4028234663852886e38;
const ROUNDER = 1.5 * 2 ** 23; // adding it leaves no fraction
const SIZES = [0, 1e-45, 1e-38, 1e-30, 1e-20, 1e-7, 0.1, 1, 3, 192, ROUNDER, 1e20, 1e30, LARGEST];
const EXTREMES = [...SIZES, Infinity].flatMap((size) => [size, -size]).concat(NaN);
const EXACT = { rtol: 0, atol: 0 };

const float = (value) => scalar('float32', value);
const picked = (random, dims, values) => tensor('float32', dims, () => random.pick(values));

/** Declares a test that `compare(optimised, plain)` accepts the output of each case. */
function againstPlain(name, count, makeCase, compare) {
  test(name, async () => {
    for (let seed = 1; seed <= Number(process.env.SEEDS ?? count); seed++) {
      const testCase = { outputs: ['y'], ...makeCase(createRandom(seed)) };
      for (const { name: binary, wasm } of binaries) {
        const [{ y }, plain] = [
          await run(testCase, { wasm, threads: 1 }),
          await run(testCase, { wasm, threads: 1, optimize: false }),
        ];
        try {
          compare(y, plain.y);
        } catch (error) {
          const lines = testCase.nodes.map((node) => `${node.operator} ${node.inputs}`);
          const numbers = Object.entries(testCase.initializers).map(
            ([key, { data }]) => `${key}=${data.slice(0, 4)}`,
          );
          assert.fail(
            `seed ${seed}, ${binary}: ${error.message}\n${lines.join('; ')}\n${numbers.join(' ')}`,
          );
        }
      }
    }
  });
}

function assertSameBits(actual, expected) {
  assert.deepEqual([actual.dims, [...actual.data]], [expected.dims, [...expected.data]]);
}
const within = (tolerance) => (actual, expected) => assertClose(actual, expected, tolerance);

/** Steps from `v0` to `y`. A constant often undoes the one before it. */
function steps(random, operators, dims, initializers) {
  let last = { operator: 'Neg' };
  return Array.from({ length: random.int(2, 5) }).map((_, at, { length }) => {
    const [x, y, name] = [`v${at}`, at + 1 < length ? `v${at + 1}` : 'y', `c${at}`];
    const undoes = last.value && random.bool();
    const operator = undoes ? last.operator : random.pick(operators);
    if (!['Add', 'Sub', 'Mul', 'Div'].includes(operator)) return `${operator} ${x}: ${y}`;
    const inverse = ['Add', 'Sub'].includes(operator) ? -last.value : 1 / last.value;
    const value = undoes ? inverse : random.pick(EXTREMES);
    initializers[name] = tensor('float32', random.pick([[], dims]), () => value);
    last = { operator, value };
    return `${operator} ${random.bool(0.8) ? `${x} ${name}` : `${name} ${x}`}: ${y}`;
  });
}

const STAGES = 'Add Add Sub Mul Mul Div Neg Abs Relu Sqrt Exp Tanh Sigmoid LeakyRelu'.split(' ');

againstPlain(
  'a chain gives the bits of its nodes',
  150,
  (random) => {
    const initializers = {};
    const nodes = nodesOf(steps(random, STAGES, [EXTREMES.length], initializers));
    return { nodes, initializers, feeds: { v0: vector('float32', EXTREMES) } };
  },
  assertSameBits,
);

againstPlain(
  'an epilogue gives the bits of its nodes',
  150,
  (random) => {
    const [m, n] = [random.pick([1, 7]), random.pick([5, 16])];
    const initializers = { w: tensor('float32', [6, n], () => random.int(-64, 64) / 64) };
    const nodes = nodesOf(['MatMul x w: v0', ...steps(random, STAGES, [n], initializers)]);
    // Sums of these are exact in any order.
    const x = tensor('float32', [m, 6], () => random.int(-8, 8));
    return { nodes, initializers, feeds: { x } };
  },
  assertSameBits,
);

// ---- Convolutions

/** One whose sums are positive, so that they do not cancel themselves. */
function convolution(random, weightSize, inputSize) {
  const [operator, group] = [random.pick(['Conv', 'ConvTranspose']), random.pick([1, 8])];
  const positive = (dims, size) => random.tensor('float32', dims, { min: size, max: 2 * size });
  const initializers = { w: positive([8, 8 / group, 2], weightSize) };
  if (random.bool()) initializers.b = picked(random, [8], [0.3, 0.7, ROUNDER]);
  return {
    line: `${operator} x w${initializers.b ? ' b' : ''}: v0`,
    attributes: { v0: { group } },
    initializers,
    feeds: { x: positive([1, 8, 5], inputSize) },
  };
}

againstPlain(
  'scales and shifts fold into a convolution only where they keep its values',
  300,
  (random) => {
    const size = random.pick([1, 1, 1e-25, 1e25]);
    const { line, attributes, initializers, feeds } = convolution(random, size, 1 / size);
    const lines = steps(random, ['Add', 'Add', 'Mul', 'Mul', 'Sub'], [8, 1], initializers);
    return { nodes: nodesOf([line, ...lines], attributes), initializers, feeds };
  },
  within({ rtol: 1e-3, atol: 1e-37 }),
);

againstPlain(
  'so does batch normalisation',
  100,
  (random) => {
    const size = random.pick([1, 1e-25, 1e25]);
    const { line, attributes, initializers, feeds } = convolution(random, size, 1 / size);
    for (const name of ['gamma', 'beta', 'mean', 'variance']) {
      const value = random.pick(random.bool(0.6) ? [0, 1, ROUNDER] : EXTREMES);
      initializers[name] = picked(random, [8], [value]);
    }
    const lines = [line, 'BatchNormalization v0 gamma beta mean variance: y'];
    return { nodes: nodesOf(lines, attributes), initializers, feeds };
  },
  within({ rtol: 1e-3, atol: 1e-37 }),
);

test('dead channels do not keep a layer from folding', async () => {
  const values = (...numbers) => vector('float32', numbers);
  const testCase = {
    nodes: nodesOf(['Conv x w: p', 'BatchNormalization p gamma beta beta variance: y']),
    feeds: { x: tensor('float32', [1, 1, 2], [1, -2]) },
    initializers: {
      w: tensor('float32', [4, 1, 1], [0.5, 1e-39, 0.01, 0.3]),
      gamma: values(1, 1, 1e-36, 0),
      beta: values(0.1, 1e-40, 0, 0),
      variance: values(1, 0, 1e-4, 1),
    },
    outputs: ['y'],
  };
  await check(testCase);
  assert.deepEqual(await operatorsRun(testCase), ['Conv']);
});

test('adding and removing a large number rounds, after any product', async () => {
  const identity = (dims) => tensor('float32', dims, (at) => (at % 9 === 0 ? 1 : 0));
  const numbers = [0.3, 1.7, -2.2, 5.4, 0.4, -0.7, 9.6, 100.1];
  for (const [product, dims, w, attributes] of [
    ['MatMul x w', [1, 8], identity([8, 8])],
    ['Conv x w', [1, 8, 1], identity([8, 8, 1])],
    ['Conv x w bias', [1, 8, 1], tensor('float32', [8, 1, 1], () => 1), { group: 8 }],
  ]) {
    const bias = tensor('float32', [8], () => 0.25);
    const added = product.endsWith('bias') ? 0.25 : 0;
    const large = (sign) => tensor('float32', dims.slice(1), () => sign * ROUNDER);
    for (const last of ['Sub q up: y', 'Add q down: y']) {
      await check({
        nodes: nodesOf([`${product}: p`, 'Add p up: q', last], { p: attributes }),
        feeds: { x: tensor('float32', dims, numbers) },
        initializers: { w, bias, up: large(1), down: large(-1) },
        outputs: ['y'],
        expected: { y: tensor('float32', dims, (at) => Math.round(numbers[at] + added)) },
        tolerance: EXACT,
      });
    }
  }
});

test('a bias survives sums that cancel', async () => {
  const ones = (...dims) => tensor('float32', dims, () => 1);
  const opposed = (...dims) => tensor('float32', dims, (at) => (at % 2 ? 1e8 : -1e8));
  for (const [operator, x, w, y, attributes] of [
    ['MatMul', opposed(7, 2), ones(2, 8), ones(7, 8)],
    ['Conv', opposed(1, 8, 2), ones(8, 1, 2), ones(1, 8, 1), { group: 8 }],
  ]) {
    await check({
      nodes: nodesOf([`${operator} x w: p`, 'Add p bias: y'], { p: attributes }),
      feeds: { x },
      initializers: { w, bias: ones(...y.dims.slice(1)) },
      outputs: ['y'],
      expected: { y },
    });
  }
});

test('padding still meets an infinite weight', () =>
  check({
    nodes: nodesOf(['Pad x pads: p', 'Conv p w: y'], { y: { group: 4 } }),
    feeds: { x: tensor('float32', [1, 4, 2], () => 1) },
    initializers: {
      pads: vector('int64', [0, 0, 1, 0, 0, 0]),
      w: tensor('float32', [4, 1, 2], () => Infinity),
    },
    outputs: ['y'],
    expected: { y: tensor('float32', [1, 4, 2], (at) => (at % 2 ? Infinity : NaN)) },
  }));

// ---- Gates

const GATES = [
  ['Div x a: p, Erf p: g, Add g b: s, Mul x s: t, Mul t c: y', Math.SQRT2, 1, 0.5],
  ['Mul x a: p, Sigmoid p: g, Mul x b: s, Mul s g: t, Div t c: y', 1.702, 1, 1],
  ['Mul x a: p, Mul p b: q, Sigmoid q: g, Mul g c: s, Mul x s: y', 1, 1, 1],
  ['Add x a: p, Add p b: q, Sigmoid q: g, Mul x g: s, Mul s c: y', ROUNDER, -ROUNDER, 1],
  ['Add x a: p, Clip p zero b: g, Mul x g: s, Div s c: y', 3, 6, 6],
  ['Mul x a: p, Clip p zero b: g, Mul x g: s, Mul s c: y', 1, 6, 1],
  ['Mul x a: p, Add p b: q, HardSigmoid q: g, Mul x g: s, Mul s c: y', 1, 1, 1],
];

againstPlain(
  'a gate is rearranged only with moderate constants',
  300,
  (random) => {
    const [text, ...usual] = random.pick(GATES);
    const [a, b, c] = usual.map((value) => (random.bool(0.3) ? random.pick(EXTREMES) : value));
    const x = [0, 1e-15, 1e-4, 0.3, 1.7, 3, 40, 1e15, Infinity, NaN].flatMap((v) => [v, -v]);
    return {
      nodes: nodesOf(text.split(', ')),
      feeds: { x: vector('float32', x) },
      initializers: { a: float(a), b: float(b), c: float(c), zero: float(0) },
    };
  },
  within({ rtol: 1e-4, atol: 1e-37 }),
);

test('x times a Clip without a top is a square, also for small x', () =>
  check({
    nodes: nodesOf(['Clip x low high: c', 'Mul x c: y']),
    feeds: { x: vector('float32', [1e-4, -1e-4, 1e10]) },
    initializers: { low: float(0), high: float(LARGEST) },
    outputs: ['y'],
    expected: { y: vector('float32', [1e-8, 0, 1e20]) },
    tolerance: { rtol: 1e-6, atol: 0 },
  }));

test('a closed gate gives exactly zero', async () => {
  for (let top = 2; top < 30; top++) {
    const { y } = await run({
      nodes: nodesOf(['Add x half: p', 'Clip p zero top: g', 'Mul x g: y']),
      feeds: { x: float(-top / 2) },
      initializers: { half: float(top / 2), zero: float(0), top: float(top) },
      outputs: ['y'],
    });
    assert.equal(y.data[0], -0, `with a top of ${top}`);
  }
});

// ---- Attention and normalisation

againstPlain(
  'attention keeps scales that overflow, and casts that round',
  60,
  (random) => {
    const scale = random.pick([0.5, 1e-30, 1e38, 1e-44]);
    const middle = random.pick([
      ['Mul s a: t', 'Div t a: u'],
      ['Cast s: narrow', 'Cast narrow: u'],
    ]);
    const floats = (max) => random.tensor('float32', [4, 4], { min: max, max: max * 1.001 });
    const narrowing = { narrow: { to: typeCode('float16') }, Cast: { to: typeCode('float32') } };
    return {
      nodes: nodesOf(['MatMul q k: s', ...middle, 'Softmax u: p', 'MatMul p v: y'], narrowing),
      feeds: {
        q: floats(random.pick([1, 100])),
        k: floats(20),
        v: random.tensor('float32', [4, 4]),
      },
      initializers: { a: float(scale) },
    };
  },
  within({ rtol: 0, atol: 2e-3 }),
);

againstPlain(
  'a normalisation meets zeros, infinities and any epsilon as its nodes do',
  60,
  (random) => ({
    nodes: nodesOf([
      'ReduceMean x axes: m',
      'Sub x m: d',
      'Mul d d: s',
      'ReduceMean s axes: v',
      'Add v epsilon: p',
      'Sqrt p: r',
      'Div d r: n',
      'Mul n scale: y',
    ]),
    feeds: { x: picked(random, [3, 4], [0, random.pick([1, 2 ** -100, 2 ** 100, Infinity, NaN])]) },
    initializers: {
      axes: vector('int64', [-1]),
      epsilon: float(random.pick(EXTREMES)),
      scale: picked(random, [4], [1, -1e20, 0, Infinity]),
    },
  }),
  within({ rtol: 1e-5, atol: 1e-20 }),
);

// ---- Quantised models

differential('an int32 bias is added as an integer', 60, (random) => {
  const [operator, x, w, shapes, attributes] = random.pick([
    ['MatMulInteger', [3, 600], [600, 4], [[4], [1, 4], [], [3, 1], [2, 1, 4]]],
    ['ConvInteger', [1, 600, 4], [4, 600, 1], [[4, 1], [1, 4, 1], [4], []]],
    ['ConvInteger', [1, 4, 256], [4, 1, 256], [[4, 1], [4]], { group: 4 }],
  ]);
  const bright = (dims) => random.tensor('uint8', dims, { min: 250, max: 255 });
  const middle = random.pick([0, -(2 ** 24), -38e6, 2 ** 31 - 100]);
  return {
    nodes: nodesOf([`${operator} x w: p`, 'Add p bias: b', 'Cast b: f', 'Mul f two: y'], {
      p: attributes,
      Cast: { to: typeCode('float32') },
    }),
    feeds: {
      x: bright(x),
      bias: random.tensor('int32', random.pick(shapes), { min: middle - 99, max: middle + 99 }),
    },
    initializers: { w: bright(w), two: float(2) },
    outputs: ['y'],
    tolerance: EXACT,
  };
});

againstPlain(
  'a quantised product takes any scale for its weights',
  60,
  (random) => ({
    nodes: nodesOf([
      'DequantizeLinear x xScale zero: a',
      'DequantizeLinear w wScale zero: b',
      'MatMul a b: y',
    ]),
    feeds: { x: random.tensor('uint8', [3, 2], { max: 1 }) },
    initializers: {
      w: random.tensor('uint8', [2, 4], { max: 1 }),
      zero: scalar('uint8', 0),
      xScale: float(random.pick([1e-11, 1, 1e11])),
      wScale: float(random.pick(EXTREMES.filter((value) => Math.abs(value) !== LARGEST))),
    },
  }),
  within({ rtol: 1e-5, atol: 1e-37 }),
);

test('weights that stay quantised take huge and infinite inputs', async () => {
  for (const [operator, scales, attributes] of [
    ['MatMulDequantized', [], {}],
    ['MatMulNBits', [16, 512], { axis: 0, block_size: 32 }],
  ]) {
    for (const value of [1e37, Infinity]) {
      const x = tensor('float32', [1, 512], (at) => (at ? 0 : value));
      const testCase = {
        nodes: nodesOf(['DequantizeLinear w scale: b', 'MatMul x b: y'], { b: attributes }),
        feeds: { x },
        initializers: {
          w: tensor('int8', [512, 512], () => -1),
          scale: tensor('float32', scales, () => 0.5),
        },
        opset: 21,
        outputs: ['y'],
        expected: { y: tensor('float32', [1, 512], () => -value / 2) },
      };
      assert.deepEqual(await operatorsRun(testCase), [operator]);
      await check(testCase);
    }
  }
});
