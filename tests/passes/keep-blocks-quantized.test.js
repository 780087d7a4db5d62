import assert from 'node:assert/strict';
import { test } from 'node:test';
import { check, differential, run } from '../support/differential.js';
import { createRandom } from '../support/onnx.js';
import { assertRuns, nodesOf, operatorsRun, withOtherReaders } from './rewrites.js';

const tolerance = { rtol: 1e-4, atol: 1e-4 };

/** The initializers of a DequantizeLinear, and its node, which makes `w`. */
function quantized(random, dims, scaleDims, types = ['int4', 'uint4', 'int8', 'uint8']) {
  const [type, hasZeros] = [random.pick(types), random.bool()];
  const initializers = {
    levels: random.tensor(type, dims),
    scales: random.tensor('float32', scaleDims, { min: -0.02, max: 0.02 }),
    ...(hasZeros && { zeros: random.tensor(type, scaleDims) }),
  };
  return [initializers, `DequantizeLinear ${Object.keys(initializers).join(' ')}: w`];
}

function product(random, { form = 'MatMul', block = 32, alongK = true, gemm = {}, types } = {}) {
  const [k, n] = [random.int(block + 1, 150), random.int(2, 20)];
  const dims = form === 'MatMul' ? [k, n] : [n, k];
  const axis = (form === 'MatMul') === alongK ? 0 : 1;
  const [initializers, dequantize] = quantized(
    random,
    dims,
    dims.with(axis, Math.ceil(dims[axis] / block)),
    types,
  );
  const rest = {
    MatMul: ['MatMul x w: y'],
    Transpose: ['Transpose w: t', 'MatMul x t: y'],
    Gemm: ['Gemm x w bias: y'],
  }[form];
  return {
    nodes: nodesOf([dequantize, ...rest], {
      w: { axis, block_size: block },
      Gemm: { transB: 1, ...gemm },
    }),
    initializers: { ...initializers, bias: random.tensor('float32', [n]) },
    feeds: { x: random.tensor('float32', [random.int(1, 6), k]) },
    outputs: ['y'],
    tolerance,
  };
}

differential('a product with weights in blocks runs as MatMulNBits', 30, async (random) => {
  const form = random.pick(['MatMul', 'Transpose', 'Gemm']);
  const testCase = product(random, { form, block: random.pick([16, 32, 64]) });
  assert.deepEqual(await operatorsRun(testCase), ['MatMulNBits']);
  return testCase;
});

differential('so does one with 2-bit weights', 6, async (random) => {
  const testCase = { ...product(random, { types: ['int2', 'uint2'] }), opset: 25 };
  await assertRuns(testCase, 'MatMulNBits', true);
  return { ...testCase, expected: { ...(await run(testCase, { optimize: false })) } };
});

test('other products, and weights that are read elsewhere or overridden, are left alone', async () => {
  const random = createRandom(1);
  const overridden = product(random);
  overridden.feeds.scales = random.tensor('float32', overridden.initializers.scales.dims);
  // The peer's API cannot override an initializer.
  overridden.expected = { ...(await run(overridden, { optimize: false })) };
  const unfit = [
    { block: 24 },
    { block: 8 },
    { alongK: false },
    { form: 'Gemm', gemm: { alpha: 2 } },
    { form: 'Gemm', gemm: { beta: 2 } },
  ];
  for (const testCase of [
    overridden,
    ...withOtherReaders(product(random), 'w'),
    ...unfit.map((options) => product(random, options)),
  ]) {
    await assertRuns(testCase, 'MatMulNBits', false);
    await check(testCase);
  }
});

differential('Gather dequantises only what it picks', 60, async (random) => {
  const dims = random.dims(random.int(2, 3), 3, 9);
  const [axis, gatherAxis] = random.dims(2, 0, dims.length - 1);
  const granularity = random.pick(['tensor', 'axis', 'block']);
  const scaleDims = {
    tensor: [],
    axis: [dims[axis]],
    block: dims.with(axis, Math.ceil(dims[axis] / 2)),
  };
  const [initializers, dequantize] = quantized(random, dims, scaleDims[granularity]);
  const testCase = {
    nodes: nodesOf([dequantize, 'Gather w ids: y'], {
      w: { axis, block_size: granularity === 'block' ? 2 : 0 },
      y: { axis: gatherAxis - random.pick([0, dims.length]) },
    }),
    initializers,
    feeds: {
      ids: random.tensor('int64', random.dims(random.int(0, 2), 0, 3), { min: -3, max: 2 }),
    },
    outputs: ['y'],
  };
  const fits =
    granularity === 'tensor' ||
    axis !== gatherAxis ||
    (granularity === 'axis' && dims.length === 2);
  await assertRuns(testCase, 'DequantizeLinear', fits);
  return { ...testCase, expected: { ...(await run(testCase, { optimize: false })) } };
});

test('a table that is also the last matrix stays quantised for both', async () => {
  const random = createRandom(1);
  const [initializers, dequantize] = quantized(random, [50, 64], [50, 2], ['int4']);
  const lines = [dequantize, 'Transpose w: t', 'Gather w ids: x', 'MatMul x t: y'];
  const testCase = {
    nodes: nodesOf(lines, { w: { axis: 1, block_size: 32 } }),
    initializers,
    feeds: { ids: random.tensor('int64', [3], { min: 0, max: 49 }) },
    outputs: ['y'],
    tolerance,
  };
  await assertRuns(testCase, 'MatMulNBits', true);
  await check(testCase);
});
