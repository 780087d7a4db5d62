// The passes on weights that lie on the GPU. Each model must agree with the CPU, and run the nodes
// that it runs when its weights start on the host, as those that are not raw_data do.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { nodesOf } from '../passes/rewrites.js';
import { outputsDistance } from '../support/compare.js';
import { modelOf, run } from '../support/differential.js';
import { withExternalData } from '../support/external.js';
import { counted } from '../support/gpu.js';
import { createRandom, scalar, tensor, typeCode, vector } from '../support/onnx.js';

const random = createRandom(1);
const floats = (...dims) => random.tensor('float32', dims);
const halves = (...dims) => random.tensor('float16', dims);
const bytesOf = (type, ...dims) => tensor(type, dims, () => random.int(0, 100));
const positive = (...dims) => tensor('float32', dims, () => random.float(0.5, 2));
const [K, N] = [256, 512];

const normalised = (convolve, weights, channels) => ({
  lines: [`${convolve} x w bias: c`, 'BatchNormalization c gain shift mean spread: n', 'Relu n: y'],
  feeds: { x: floats(1, 64, 5, 5) },
  initializers: {
    w: weights,
    ...{ bias: floats(channels), gain: floats(channels), shift: floats(channels) },
    ...{ mean: floats(channels), spread: positive(channels) },
  },
});

const fourBit = (name) => ({
  [name]: bytesOf('uint8', 2048, K / 32, 16),
  [`${name}_scales`]: floats(2048 * (K / 32)),
});

function inBlocks(type, axis, dims, hasZeroPoints = false) {
  const blocks = dims.with(axis, Math.ceil(dims[axis] / 16));
  const zero = hasZeroPoints ? { zero: random.tensor(type, blocks) } : {};
  return {
    lines: [`DequantizeLinear w steps${hasZeroPoints ? ' zero' : ''}: b`, 'Gemm x b: y'],
    attributes: { DequantizeLinear: { axis, block_size: 16 }, Gemm: { transB: axis } },
    feeds: { x: floats(3, dims[axis]) },
    initializers: { w: random.tensor(type, dims), steps: positive(...blocks), ...zero },
    opset: 25,
  };
}

const CASES = {
  'three matmuls of one input, of which one has a small weight': {
    lines: [...['MatMul x a: p', 'MatMul x b: q', 'MatMul x c: r'], ...['Mul p q: y', 'Neg r: z']],
    feeds: { x: floats(3, K) },
    initializers: { a: floats(K, N), b: floats(K, N), c: floats(K, 8) },
    outputs: ['y', 'z'],
  },
  'a table that is looked up and, transposed, multiplied': {
    lines: ['Gather table ids: x', 'Transpose table: head', 'MatMul x head: y'],
    feeds: { ids: vector('int64', [3, N - 1]) },
    initializers: { table: floats(N, K) },
  },
  'two transposed weights of one input': {
    lines: ['Transpose a: c', 'Transpose b: d', 'MatMul x c: p', 'MatMul x d: q', 'Mul p q: y'],
    feeds: { x: floats(3, K) },
    initializers: { a: floats(N, K), b: floats(N, K) },
  },
  'a weight that is cast, sliced, scaled and reshaped': {
    lines: [
      ...['Cast w: wide', 'Slice wide from to: part', 'Mul part two: twice'],
      ...['Reshape twice dims: b', 'Gemm x b: y', 'Shape w: z'],
    ],
    attributes: { Cast: { to: typeCode('float32') }, Gemm: { transB: 1 } },
    feeds: { x: floats(2, K) },
    initializers: {
      w: halves(K + 2, N),
      ...{ from: vector('int64', [1]), to: vector('int64', [-1]) },
      ...{ two: scalar('float32', 2), dims: vector('int64', [N, K]) },
    },
    outputs: ['y', 'z'],
  },
  'float16 weights of a matmul and of a large addend': {
    lines: ['MatMul x w: p', 'Add p addend: s', 'Relu s: y'],
    feeds: { x: halves(K, K) },
    initializers: { w: halves(K, N), addend: halves(K, N) },
    tolerance: 1e-3,
  },
  'a convolution with batch normalisation': normalised('Conv', floats(96, 64, 3, 3), 96),
  'a transposed one': normalised('ConvTranspose', floats(64, 96, 3, 3), 96),
  'a float16 convolution': {
    lines: ['Conv x w: c', 'Mul c gain: y'],
    feeds: { x: halves(1, 128, 4, 4) },
    initializers: { w: halves(96, 128, 3, 3), gain: halves(96, 1, 1) },
    tolerance: 1e-3,
  },
  'two 4-bit matmuls of one input': {
    lines: [
      ...['a', 'b'].map((w) => `com.microsoft.MatMulNBits x ${w} ${w}_scales: ${w}_y`),
      'Mul a_y b_y: y',
    ],
    attributes: { 'com.microsoft.MatMulNBits': { K, N: 2048, bits: 4, block_size: 32 } },
    feeds: { x: floats(2, K) },
    initializers: { ...fourBit('a'), ...fourBit('b') },
  },
  'a statically quantised matmul': {
    lines: [...['DequantizeLinear x step zero: a', 'DequantizeLinear w steps: b'], 'MatMul a b: y'],
    feeds: { x: bytesOf('uint8', 3, K) },
    initializers: {
      ...{ step: scalar('float32', 0.1), zero: scalar('uint8', 50) },
      ...{ w: bytesOf('int8', K, N), steps: positive(N) },
    },
  },
  'a dynamically quantised one': {
    lines: [
      ...['DynamicQuantizeLinear x: q step zero', 'MatMulInteger q w zero: sums', 'Cast sums: f'],
      ...['Mul step w_step: both', 'Mul f both: y'],
    ],
    attributes: { Cast: { to: typeCode('float32') } },
    feeds: { x: floats(3, K) },
    initializers: { w: bytesOf('int8', K, N), w_step: scalar('float32', 0.01) },
  },
  '8-bit weights under float arithmetic': {
    lines: [
      ...['DequantizeLinear table step: wide', 'Gather wide ids: x'],
      ...['DequantizeLinear w step: b', 'MatMul x b: p', 'DequantizeLinear v step: c'],
      'MatMul p c: y',
    ],
    feeds: { ids: vector('int64', [3, N - 1]) },
    initializers: {
      ...{ table: bytesOf('int8', N, K), w: bytesOf('int8', K, 1024) },
      ...{ v: bytesOf('int8', 1024, 128), step: scalar('float32', 0.01) },
    },
  },
  '8-bit weights in blocks': inBlocks('int8', 0, [K, N]),
  'signed 4-bit ones, whose last block is short': inBlocks('int4', 0, [1001, 263]),
  'unsigned ones, transposed, with many zero points': inBlocks('uint4', 1, [4099, 1030], true),
  '2-bit ones': inBlocks('int2', 0, [1024, 515]),
  'a 4-bit table': {
    lines: ['com.microsoft.GatherBlockQuantized table ids steps: y'],
    attributes: { 'com.microsoft.GatherBlockQuantized': { block_size: 32, quantize_axis: 1 } },
    feeds: { ids: vector('int64', [3, 1024]) },
    initializers: { table: random.tensor('int4', [1025, K]), steps: positive(1025, K / 32) },
  },
  'a recurrent layer': {
    lines: ['GRU x w r: y'],
    attributes: { GRU: { hidden_size: 128 } },
    feeds: { x: floats(2, 1, 128) },
    initializers: { w: floats(1, 384, 128), r: floats(1, 384, 128) },
    tolerance: 1e-4,
  },
  'a weight that the CPU reads once it is transposed, and one that is an output': {
    lines: ['Transpose w: t', 'Hardmax t: h', 'MatMul x h: y', 'MatMul x shown: z'],
    feeds: { x: floats(2, K) },
    initializers: { w: floats(N, K), shown: floats(K, N) },
    outputs: ['y', 'z', 'shown'],
  },
};

async function observe(bytes, feeds, options) {
  using model = await load(bytes, { device: 'gpu', ...options });
  const outputs = await model.run(feeds);
  const { dispatches, readbacks } = await counted(() => model.run(feeds));
  const nodes = (await model.profile(feeds)).map(({ operator, device }) => `${operator} ${device}`);
  return { outputs, work: { nodes, dispatches, readbacks } };
}

for (const [name, { lines, attributes, tolerance = 1e-5, ...rest }] of Object.entries(CASES)) {
  test(name, async () => {
    const testCase = { nodes: nodesOf(lines, attributes), outputs: ['y'], ...rest };
    const { feeds, initializers } = testCase;
    const expected = await run(testCase);
    const typed = Object.entries(initializers).map(([key, value]) => [
      key,
      { ...value, typed: true },
    ]);
    const onHost = modelOf({ ...testCase, initializers: Object.fromEntries(typed) });
    const { work } = await observe(onHost, feeds);

    const { bytes, weights } = withExternalData(testCase);
    for (const [source, options] of [
      [modelOf(testCase), {}],
      [bytes, { externalData: { 'w.bin': weights } }],
      [bytes, { externalData: { 'w.bin': weights }, optimize: false }],
    ]) {
      const streamed = await observe(source, feeds, options);
      const distance = outputsDistance(streamed.outputs, expected);
      assert.ok(distance <= tolerance, `the distance is ${distance}`);
      if (options.optimize !== false) assert.deepEqual(streamed.work, work);
    }
  });
}
