// The 8-bit product is exact on both binaries, and under each CPU's way of multiplying bytes, which
// the native build imitates.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { binaries, constant, oneNode, run } from '../support/differential.js';
import { integerProduct } from '../support/integer-product.js';
import { createRandom, node, scalar, tensor } from '../support/onnx.js';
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

test('a scale and a bias round as their own nodes do', async () => {
  const random = createRandom(3);
  const float = () => (random.pick([0, -0, 1e-30, 1e30, NaN, 1, 1, 1]) * random.int(-999, 999)) / 7;
  for (const [m, k, n] of [
    [1, 70, 21],
    [3, 9, 8],
    [6, 33, 5],
    [53, 20, 24],
  ]) {
    const [a, b] = [bytes(random, [m, k], ACTIVATIONS[0]), bytes(random, [k, n], WEIGHTS.small)];
    for (const [scale, bias] of [
      [[], [n]],
      [[n], []],
      [[m, 1], [n]],
      [[n], [m, n]],
    ]) {
      const product = {
        feeds: { a, scale: tensor('float32', scale, float), bias: tensor('float32', bias, float) },
        initializers: { b, zeros: tensor(b.type, [n], () => random.int(0, 127)) },
        nodes: [
          node('MatMulInteger', ['a', 'b', '', 'zeros'], 'sums'),
          node('Cast', 'sums', 'floats', { to: 1 }),
          node('Mul', 'floats scale', 'scaled'),
          node('Add', 'scaled bias', 'y'),
        ],
        outputs: ['y'],
      };
      const expected = Array.from((await run(product, { threads: 1, optimize: false })).y.data);
      for (const [engine, options] of ENGINES) {
        const { y } = await run(product, options);
        assert.deepEqual(Array.from(y.data), expected, `${engine}, ${[m, k, n]}`);
      }
    }
  }
});

test('rows of floats meet a table of bytes as exactly as sums in float32 would', async () => {
  const random = createRandom(4);
  const [k, n] = [256, 1025];
  const usual = () => bell(random, 1e6) / 777;
  const rows = [
    usual,
    (i) => (i === 5 ? -1e9 : usual()),
    () => usual() * 1e20,
    () => usual() * 1e-28,
    () => random.pick([-1, 1]) * (2 - 2 ** -23),
    () => 0,
    (i) => (i ? usual() : 1e12),
    () => usual() * 1e-33,
  ];
  for (const [type, zero] of [
    ['int8', 0],
    ['uint8', 131],
    ['uint8', 0],
  ]) {
    const low = type === 'int8' ? -128 : 0;
    const table = tensor(type, [k, n], (i) => (i < n ? zero : low + random.int(0, 255)));
    for (const some of [rows.slice(0, 4), rows.slice(4)]) {
      const x = tensor('float32', [4, k], (i) => some[Math.floor(i / k)](i % k));
      const product = {
        feeds: { x },
        initializers: { table, scale: scalar('float32', 1), zero: scalar(type, zero) },
        nodes: [node('DequantizeLinear', 'table scale zero', 'w'), node('MatMul', 'x w', 'y')],
        outputs: ['y'],
      };
      const [sums, sizes] = [new Float64Array(4 * n), new Float64Array(4 * n)];
      for (let at = 0; at < sums.length; at++) {
        for (let i = 0; i < k; i++) {
          const [value, weight] = [
            x.data[Math.floor(at / n) * k + i],
            table.data[i * n + (at % n)],
          ];
          sums[at] += value * (weight - zero);
          sizes[at] += Math.abs(value * (weight - zero));
        }
      }
      for (const [engine, options] of ENGINES) {
        const { y } = await run(product, options);
        const wrong = y.data.findIndex(
          (value, at) => !(Math.abs(value - sums[at]) <= 2e-6 * sizes[at]),
        );
        assert.equal(wrong, -1, `${engine}, ${type} about ${zero}`);
      }
    }
  }
});

// The kind of dot product also tells the float32 GEMM that it runs on ARM.
test("ARM's wide float32 tiles give the bits of the narrow ones", async () => {
  const random = createRandom(5);
  for (let m = 3; m <= 23; m++) {
    const [k, n] = [random.int(1, 20), random.pick([16, 24, 37, 48])];
    const layer = {
      feeds: { a: random.tensor('float32', [m, k]), skip: random.tensor('float32', [m, n]) },
      initializers: { b: random.tensor('float32', [k, n]), bias: random.tensor('float32', [n]) },
      nodes: [
        node('Gemm', 'a b bias', 'product'),
        node('Add', 'product skip', 'sum'),
        node('Relu', 'sum', 'y'),
      ],
      outputs: ['y'],
    };
    const on = async (dot) => (await run(layer, { native: true, dot })).y;
    assert.deepEqual(await on('signed'), await on('unsigned'), `${[m, k, n]}`);
  }
});
