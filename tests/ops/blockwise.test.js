import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { onGpu } from '../support/binaries.js';
import { distance } from '../support/compare.js';
import {
  binaries,
  check,
  configurations,
  constant,
  differential,
  oneNode,
  run,
} from '../support/differential.js';
import { createRandom, tensor, valuesOf, vector } from '../support/onnx.js';

const MATMUL = 'com.microsoft.MatMulNBits';
const GATHER = 'com.microsoft.GatherBlockQuantized';

const fieldAt = (bytes, start, index, bits) =>
  (bytes[start + Math.floor((index * bits) / 8)] >> ((index * bits) % 8)) & (2 ** bits - 1);

/** MatMulNBits as its documentation defines it, in float64. */
function plainProduct([a, b, scales, zeros, blockOf, bias], { K, N, bits, block_size: size }) {
  const [values, factors] = [valuesOf(a), valuesOf(scales)];
  const [floatZeros, offsets] = [zeros && valuesOf(zeros), bias && valuesOf(bias)];
  const blocks = Math.ceil(K / size);
  const zeroOf = (column, block) => {
    if (!zeros) return 2 ** (bits - 1);
    if (zeros.type !== 'uint8') return floatZeros[column * blocks + block];
    return fieldAt(zeros.data, column * Math.ceil((blocks * bits) / 8), block, bits);
  };
  return tensor(a.type, a.dims.with(-1, N), (index) => {
    const [row, column] = [Math.floor(index / N), index % N];
    let sum = offsets?.[column] ?? 0;
    for (let i = 0; i < K; i++) {
      const block = blockOf?.data[i] ?? Math.floor(i / size);
      const weight = fieldAt(b.data, (column * blocks * size * bits) / 8, i, bits);
      sum +=
        values[row * K + i] * (weight - zeroOf(column, block)) * factors[column * blocks + block];
    }
    return sum;
  });
}

function randomProduct(random, { type = 'float32', bits, zeroType, size, shuffled }) {
  const [K, N] = [random.pick([3, 32, 70, 256, 301]), random.pick([1, 8, 13, 70, 260])];
  const blocks = Math.ceil(K / size);
  const reach = 2 ** (1 - bits) / Math.sqrt(K);
  const zeros = {
    uint8: () => random.tensor('uint8', [N * Math.ceil((blocks * bits) / 8)]),
    float: () => random.tensor(type, [N * blocks], { min: 0, max: 2 ** bits }),
  };
  const inputs = [
    random.tensor(type, [...random.dims(random.int(0, 1), 1, 2), random.pick([1, 1, 3, 9, 70]), K]),
    random.tensor('uint8', [N, blocks, (size * bits) / 8]),
    random.tensor(type, [N * blocks], { min: -reach, max: reach }),
    zeros[zeroType]?.(),
    shuffled ? random.tensor('int32', [K], { min: 0, max: blocks - 1 }) : null,
    random.bool() ? random.tensor(type, [N]) : null,
  ];
  return { inputs, attributes: { K, N, bits, block_size: size } };
}

const someConstant = (random, inputs) =>
  inputs.map((input, index) => (index && input && random.bool(0.8) ? constant(input) : input));

differential('MatMulNBits beside the peer', 20, (random) => {
  const { inputs, attributes } = randomProduct(random, {
    bits: 4,
    zeroType: random.pick(['none', 'uint8', 'float']),
    size: random.pick([16, 32, 128]),
    shuffled: false,
  });
  return oneNode(MATMUL, someConstant(random, inputs), attributes);
});

differential('MatMulNBits', 80, (random) => {
  const { inputs, attributes } = randomProduct(random, {
    type: random.pick(['float32', 'float32', 'float16']),
    bits: random.pick([2, 4, 8]),
    zeroType: random.pick(['none', 'uint8', 'float']),
    size: random.pick([16, 32, 64, 256]),
    shuffled: random.bool(0.15),
  });
  const expected = [plainProduct(inputs, attributes)];
  const accuracy_level = random.int(0, 3);
  return oneNode(
    MATMUL,
    someConstant(random, inputs),
    { ...attributes, accuracy_level },
    { expected },
  );
});

differential('MatMulNBits at accuracy level 4 is exact for rows that 8 bits hold', 40, (random) => {
  const { inputs, attributes } = randomProduct(random, {
    bits: 4,
    zeroType: random.pick(['none', 'uint8', 'float']),
    size: random.pick([32, 64, 256]),
  });
  // The extremes are where sums of 16 bits would overflow.
  const extreme = random.bool(0.3) ? random.pick([127, -127]) : 0;
  if (extreme) inputs[1].data.fill(random.pick([0, 255]));
  if (extreme && inputs[3]?.type === 'uint8') inputs[3].data.fill(255 - inputs[1].data[0]);
  inputs[0] = tensor('float32', inputs[0].dims, (index) => {
    const leads = (index % attributes.K) % 32 === 0;
    return (extreme || (leads ? -127 : random.int(-127, 127))) / 128;
  });
  const expected = [plainProduct(inputs, attributes)];
  return oneNode(
    MATMUL,
    someConstant(random, inputs),
    { ...attributes, accuracy_level: 4 },
    { expected },
  );
});

// With relaxed SIMD, such rows meet the weights as three digits of 8 bits.
test("a few rows keep float32's precision, at any size", { skip: onGpu }, async () => {
  const random = createRandom(1);
  const attributes = { K: 300, N: 100, bits: 4, block_size: 32 };
  const scales = random.tensor('float32', [1000], { min: 0.5, max: 1 });
  const filled = (value, ...dims) => tensor('uint8', dims, () => value);
  const varied = [
    [random.tensor('uint8', [100, 10, 16]), null],
    [random.tensor('uint8', [100, 10, 16]), random.tensor('uint8', [500])],
  ];
  // With a row of one number, these give the largest sums.
  const extreme = [
    [filled(0, 100, 10, 16), null],
    [filled(255, 100, 10, 16), filled(0, 500)],
  ];
  for (const [name, valueAt, matrices] of [
    ['ordinary', () => random.float(-1, 1), varied],
    ['with outliers', (at) => random.float(-1, 1) * (at % 97 ? 1 : 1000), varied],
    ['tiny', () => random.float(-1, 1) * 1e-32, varied],
    ['huge', () => random.float(-1, 1) * 1e26, varied],
    ['with a chunk of zeros', (at) => (at < 32 ? 0 : random.float(-1, 1)), varied],
    ['as high as digits reach', () => 1.99, extreme],
    ['just below a power of two', () => 2 - 2 ** -23, extreme],
    ['with the lowest digits', () => -0x408080 / 2 ** 22, extreme],
  ]) {
    for (const [weights, zeros] of matrices) {
      const inputs = [tensor('float32', [2, 300], valueAt), weights, scales, zeros];
      for (const { options } of configurations) {
        const { y0 } = await run(oneNode(MATMUL, inputs, attributes), options);
        const error = distance(y0, plainProduct(inputs, attributes));
        assert.ok(error < 5e-7, `${name}: the relative error is ${error}`);
      }
    }
  }
});

differential('MatMulBnb4', 30, (random) => {
  const [K, N] = [random.pick([3, 32, 70, 256, 301]), random.pick([1, 8, 13, 70, 261])];
  const size = random.pick([16, 64, 256]);
  const inputs = [
    random.tensor('float32', [...random.dims(random.int(0, 1), 1, 2), random.pick([1, 3, 9]), K]),
    random.tensor('uint8', [Math.ceil((K * N) / 2)]),
    random.tensor('float32', [Math.ceil((K * N) / size)], { min: 0, max: 1 / Math.sqrt(K) }),
  ];
  const attributes = { K, N, block_size: size, quant_type: random.int(0, 1) };
  return oneNode('com.microsoft.MatMulBnb4', someConstant(random, inputs), attributes);
});

differential('GatherBlockQuantized', 40, (random) => {
  const type = random.pick(['uint8', 'int4', 'uint4']);
  const bits = type === 'uint8' ? random.pick([4, 8]) : 4;
  const dims = random.dims(random.int(2, 3), 2, 4);
  const pickAxis = (forBytes) => (type === 'uint8' ? forBytes : random.int(0, dims.length - 1));
  const [gatherAxis, axis] = [pickAxis(0), pickAxis(dims.length - 1)];
  const perByte = type === 'uint8' ? 8 / bits : 1;
  dims[axis] = random.pick([16, 40, 64]);
  const blocks = Math.ceil(dims[axis] / 16);
  const inputs = [
    constant(random.tensor(type, dims.with(axis, dims[axis] / perByte))),
    random.tensor(random.pick(['int32', 'int64']), random.dims(random.int(1, 2)), {
      min: -2,
      max: 1,
    }),
    constant(random.tensor(random.pick(['float32', 'float16']), dims.with(axis, blocks))),
    random.bool()
      ? constant(random.tensor(type, dims.with(axis, Math.ceil(blocks / perByte))))
      : null,
  ];
  return oneNode(GATHER, inputs, {
    gather_axis: gatherAxis,
    quantize_axis: axis,
    block_size: 16,
    bits,
  });
});

const ones = (type, ...dims) => tensor(type, dims, () => 1);
const SMALL = [ones('float32', 1, 32), ones('uint8', 2, 1, 16), ones('float32', 2), null, null];
const SMALL_ATTRIBUTES = { K: 32, N: 2, block_size: 32 };

// The GPU does not round rows.
test('a rounded row has the same bits alone as among many', { skip: onGpu }, async () => {
  const random = createRandom(1);
  const [K, N, rows] = [70, 21, 199];
  const a = random.tensor('float32', [rows, K]);
  a.data.set([NaN, 0, 1e30, -1e-30].flatMap((value) => Array(K).fill(value)));
  const weights = [random.tensor('uint8', [N, 3, 16]), random.tensor('float32', [N * 3])];
  for (const zeros of [null, random.tensor('uint8', [N * 2])]) {
    const attributes = { K, N, block_size: 32, accuracy_level: 4 };
    const product = (x) => oneNode(MATMUL, [x, ...weights, zeros], attributes);
    for (const { options } of configurations) {
      const all = (await run(product(a), options)).y0.data;
      for (const row of [0, 1, 2, 3, 101, 193, 198]) {
        const one = tensor('float32', [1, K], a.data.slice(row * K, (row + 1) * K));
        const alone = (await run(product(one), options)).y0.data;
        assert.deepEqual([...alone], [...all.subarray(row * N, (row + 1) * N)]);
      }
    }
  }
});

test('rounded rows are as exact where bytes are summed in 16 bits', {
  skip: onGpu || process.arch !== 'x64' || binaries.length < 2,
}, () => {
  const flags = [
    '--no-enable-avx',
    '--test-reporter=tap',
    '--test-name-pattern=rows that 8 bits hold|at any size',
  ];
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
  const report = execFileSync(process.execPath, [...flags, import.meta.filename], { env });
  assert.match(`${report}`, /^# pass 2$/m);
});

test('MatMulNBits keeps NaN when it rounds its rows', () => {
  const a = tensor('float32', [1, 32], (index) => (index === 5 ? NaN : 1));
  const expected = [tensor('float32', [1, 2], [NaN, NaN])];
  return check(
    oneNode(MATMUL, SMALL.with(0, a), { ...SMALL_ATTRIBUTES, accuracy_level: 4 }, { expected }),
  );
});

test('MatMulNBits of no depth is its bias', () => {
  const inputs = [
    ones('float32', 2, 0),
    ones('uint8', 2, 0, 16),
    ones('float32', 0),
    null,
    null,
    vector('float32', [3, 4]),
  ];
  const expected = [tensor('float32', [2, 2], [3, 4, 3, 4])];
  return check(oneNode(MATMUL, inputs, { ...SMALL_ATTRIBUTES, K: 0 }, { expected }));
});

test('weights and indices that do not fit are refused', async () => {
  const refused = (inputs, attributes, message) =>
    assert.rejects(run(oneNode(MATMUL, inputs, { ...SMALL_ATTRIBUTES, ...attributes })), message);
  await refused(SMALL, { K: 31 }, /A has shape \[1, 32\], expected \[1, 31\]/);
  await refused(SMALL, { N: 3 }, /B has shape \[2, 1, 16\], expected 48 elements/);
  await refused(SMALL, { bits: 3 }, /'bits' is 3, expected 2, 4 or 8/);
  await refused(SMALL, { weight_prepacked: 1 }, /prepacked for CUDA/);
  await refused(SMALL, { block_size: 24 }, /not a power of 2/);
  await refused(SMALL.with(4, ones('int32', 32)), {}, /g_idx has 1, expected 0 to 0/);
  const gather = oneNode(GATHER, [
    ones('uint8', 2, 8),
    vector('int64', [2]),
    ones('float32', 2, 1),
  ]);
  await assert.rejects(run(gather), /index 2 is out of range/);
});
