// Each kernel of the products runs on the GPU, and agrees with the CPU at sizes that cross its tiles.
import assert from 'node:assert/strict';
import { mock, test } from 'node:test';
import { load } from 'linnet-onnx';
import { constant, modelOf, oneNode, run } from '../support/differential.js';
import { counted } from '../support/gpu.js';
import { assertClose, createRandom, node, tensor } from '../support/onnx.js';

const random = createRandom(1);
const floats = (...dims) => random.tensor('float32', dims);
const filled = (type, dims, value) =>
  tensor(type, dims, Array.from({ length: dims.reduce((a, b) => a * b, 1) }, value));
const bytes = (...dims) => filled('uint8', dims, () => random.int(0, 255));
const scalesOf = (type, ...dims) => filled(type, dims, () => random.int(1, 9) / 256);

/** Checks which kernel serves the last step, and how many dispatches a run is. */
async function agree(testCase, kernel, options = {}) {
  const { device = 'gpu', dispatches = 1, atol = 2e-4, reference = testCase } = options;
  const expected = await run(reference);
  using model = await load(modelOf(testCase), { device });
  let actual;
  const counts = await counted(async () => {
    actual = await model.run(testCase.feeds);
  });
  for (const name in expected) assertClose(actual[name], expected[name], { atol }, name);
  const steps = await model.profile(testCase.feeds);
  assert.deepEqual([...new Set(steps.map((step) => step.device))], ['gpu']);
  if (kernel) assert.equal(steps.at(-1).kernel, kernel);
  assert.equal(counts.dispatches, dispatches);
}

const kernelFor = (rows) => (rows > 8 ? 'tiles' : 'rows');

test('each shape of tile, and one row or several, with B lying either way', async () => {
  for (const [m, k, n] of [
    [1, 1100, 70],
    [7, 132, 36],
    [45, 75, 37],
    [650, 36, 620],
    [13200, 19, 30],
  ]) {
    for (const b of [floats(k, n), constant(floats(k, n))]) {
      await agree(oneNode('MatMul', [floats(m, k), b]), kernelFor(m));
    }
  }
});

test('batched, broadcast and transposed factors are read in place', async () => {
  const attributes = { transA: 1, transB: 1, alpha: 0.5 };
  for (const m of [2, 35]) {
    const factors = [floats(2, 1, 20, m), floats(3, 33, 20)];
    await agree(oneNode('com.microsoft.FusedMatMul', factors, attributes), kernelFor(m));
  }
  const equation = 'bqhd,bkhd->bhqk';
  await agree(oneNode('Einsum', [floats(1, 12, 3, 8), floats(1, 12, 3, 8)], { equation }), 'tiles');
});

test('a bias, an activation and a residual are part of the product', async () => {
  for (const m of [3, 41]) {
    const layer = {
      feeds: { x: floats(m, 24), skip: floats(m, 38) },
      initializers: { w: floats(38, 24), bias: floats(38) },
      nodes: [
        node('Gemm', ['x', 'w', 'bias'], ['sum'], { transB: 1 }),
        node('Tanh', ['sum'], ['active']),
        node('Add', ['active', 'skip'], ['y']),
      ],
      outputs: ['y'],
    };
    await agree(layer, kernelFor(m));
  }
});

test('an infinity stays in its own row and column', async () => {
  for (const m of [3, 11]) {
    const [a, b] = [floats(m, 5), floats(5, 6)];
    a.data[5] = b.data[1] = Infinity;
    await agree(oneNode('MatMul', [a, constant(b)]), kernelFor(m));
  }
});

test('float16 and 8-bit weights are read as they are stored', async () => {
  for (const m of [1, 20]) {
    const halves = [random.tensor('float16', [m, 40]), constant(random.tensor('float16', [40, 9]))];
    await agree(oneNode('MatMul', halves), kernelFor(m), { atol: 2e-2 });
    const quantized = {
      feeds: { x: floats(m, 128) },
      initializers: { q: bytes(128, 520), scales: scalesOf('float32', 520), zeros: bytes(520) },
      nodes: [
        node('DequantizeLinear', ['q', 'scales', 'zeros'], ['w'], { axis: 1 }),
        node('MatMul', ['x', 'w'], ['y']),
      ],
      outputs: ['y'],
    };
    await agree(quantized, kernelFor(m), { atol: 2e-3 });
  }
});

function nbits(options) {
  const { m, k = 150, n = 37, bits = 4, block = 32, type = 'float32' } = options;
  const { zeros, shuffled, accuracy_level = 0 } = options;
  const blocks = Math.ceil(k / block);
  const weights = [
    bytes(n, blocks, (block * bits) / 8),
    scalesOf(type, n, blocks),
    { fields: bytes(n, Math.ceil((blocks * bits) / 8)), floats: floats(n, blocks) }[zeros],
    shuffled && filled('int32', [k], () => random.int(0, blocks - 1)),
    random.tensor(type, [n]),
  ];
  return oneNode(
    'com.microsoft.MatMulNBits',
    [random.tensor(type, [m, k]), ...weights.map((input) => input && constant(input))],
    { K: k, N: n, bits, block_size: block, accuracy_level },
  );
}

test('MatMulNBits is one dispatch for a step and for a prompt', async () => {
  for (const options of [
    { m: 1, k: 2304 },
    { m: 5, zeros: 'fields', block: 16 },
    { m: 1, bits: 2, zeros: 'floats' },
    { m: 1, bits: 8, zeros: 'fields', block: 64 },
    { m: 1, bits: 2, block: 128, zeros: 'fields' },
    { m: 1, bits: 2, block: 16 },
    { m: 1, shuffled: true },
    { m: 9, shuffled: true, zeros: 'floats' },
    { m: 9, type: 'float16', k: 96 },
    { m: 1, type: 'float16', k: 64 },
    { m: 33, zeros: 'fields' },
    { m: 33, bits: 2, zeros: 'fields' },
    { m: 33, bits: 8 },
  ]) {
    await agree(nbits(options), kernelFor(options.m), { atol: options.type ? 2e-2 : 2e-3 });
  }
});

const hasDots = navigator.gpu.wgslLanguageFeatures.has('packed_4x8_integer_dot_product');

/** Fills each block of 32 with multiples of a power of two, up to 127, so rounding loses nothing. */
function makeExactInInt8(x) {
  for (let first = 0; first < x.data.length; first += 32) {
    const step = random.pick([0, 2 ** -9, 2 ** -7]);
    for (let at = 0; at < 32; at++) x.data[first + at] = random.int(-127, 127) * step;
    x.data[first + random.int(0, 31)] = random.pick([-127, 127]) * step;
  }
  return x;
}

test('at accuracy_level 4, a prompt is rounded to int8 where dot products are packed', async () => {
  for (const options of [
    { m: 64, k: 32, n: 4 },
    { m: 131, k: 160, n: 70, zeros: 'fields', block: 64 },
  ]) {
    const exact = nbits(options);
    const { data } = makeExactInInt8(exact.feeds.x0);
    data.fill(2 ** 120, 0, 32);
    data[options.k + 1] = NaN;
    const rounded = nbits({ ...options, accuracy_level: 4 });
    await agree({ ...exact, nodes: rounded.nodes }, hasDots ? 'int8 tiles' : 'tiles', {
      dispatches: hasDots ? 2 : 1,
      reference: exact,
    });
  }
});

test('products of one input are one dispatch, with their biases', async () => {
  const projections = (makeNodes) => {
    const parts = [16, 8, 8].map((n, i) => makeNodes(n, i));
    return {
      feeds: { x: floats(3, 64) },
      initializers: Object.assign({}, ...parts.map(({ initializers }) => initializers)),
      nodes: [
        ...parts.flatMap(({ nodes }) => nodes),
        ...[0, 1, 2].map((i) => node('Transpose', [`p${i}`], [`y${i}`])),
      ],
      outputs: ['y0', 'y1', 'y2'],
    };
  };
  const plain = (n, i) => ({
    initializers: { [`w${i}`]: floats(64, n), [`b${i}`]: floats(n) },
    nodes: [node('MatMul', ['x', `w${i}`], [`s${i}`]), node('Add', [`s${i}`, `b${i}`], [`p${i}`])],
  });
  const quantized = (N, i) => ({
    initializers: {
      [`w${i}`]: bytes(N, 2, 16),
      [`s${i}`]: scalesOf('float32', N, 2),
      [`z${i}`]: bytes(N),
    },
    nodes: [
      node('com.microsoft.MatMulNBits', ['x', `w${i}`, `s${i}`, `z${i}`], [`p${i}`], {
        K: 64,
        N,
        block_size: 32,
      }),
    ],
  });
  for (const kind of [plain, quantized]) await agree(projections(kind));
});

function gatedMlp(m, { activation, zeros, swapped, accuracy_level = 0 }) {
  const [K, N] = [64, 44];
  const weights = (name) => ({
    [`${name}_w`]: bytes(N, 2, 16),
    [`${name}_s`]: scalesOf('float32', N, 2),
    ...(zeros && { [`${name}_z`]: bytes(N) }),
  });
  const initializers = { ...weights('gate'), ...weights('up'), shift: floats(N) };
  const project = (name) =>
    node(
      'com.microsoft.MatMulNBits',
      ['x', ...Object.keys(initializers).filter((key) => key.startsWith(name))],
      [name],
      { K, N, block_size: 32, accuracy_level },
    );
  const activate = activation
    ? [node(activation, 'gate', 'active')]
    : [node('Sigmoid', 'gate', 'sigmoid'), node('Mul', 'gate sigmoid', 'active')];
  const product = node('Mul', swapped ? 'up active' : 'active up', 'y');
  const nodes = [project('gate'), project('up'), ...activate, product];
  return { feeds: { x: floats(2, m, K) }, initializers, nodes, outputs: ['y'] };
}

test('the gate and up projections of an MLP are one dispatch, with their activation', async () => {
  await agree(gatedMlp(1, { zeros: true }), 'rows');
  await agree(gatedMlp(20, { activation: 'Relu', swapped: true }), 'tiles');
  const prompt = gatedMlp(35, { zeros: true, accuracy_level: 4 });
  makeExactInInt8(prompt.feeds.x);
  await agree(prompt, hasDots ? 'int8 tiles' : 'tiles', { dispatches: hasDots ? 2 : 1 });
  const shifted = gatedMlp(1, { zeros: true });
  shifted.nodes.push(node('Add', 'y shift', 'z'));
  await agree({ ...shifted, outputs: ['z'] }, undefined, { dispatches: 2 });
  // The gate is wanted too, so the matmuls stay as they are.
  await agree({ ...gatedMlp(1, {}), outputs: ['y', 'active'] }, undefined, { dispatches: 2 });
});

test('a gated MLP whose result the GPU cannot bind gives the same on the CPU', async () => {
  const device = await deviceWithBindingsOf(16 * 1024);
  const testCase = gatedMlp(60, { zeros: true });
  using model = await load(modelOf(testCase), { device });
  assertClose((await model.run(testCase.feeds)).y, (await run(testCase)).y, { atol: 2e-4 });
  assert.equal((await model.profile(testCase.feeds)).at(-1).device, 'cpu');
});

test('float16 weights take half the memory', async () => {
  const b = constant(random.tensor('float16', [512, 1024]));
  const testCase = oneNode('MatMul', [random.tensor('float16', [1, 512]), b]);
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const createBuffer = mock.method(device, 'createBuffer');
  await agree(testCase, 'rows', { device, atol: 5e-2 });
  const sizes = createBuffer.mock.calls.map((call) => call.arguments[0].size);
  assert.equal(Math.max(...sizes), b.constant.data.byteLength);
});

const bnb4 = (m, k, n) =>
  oneNode(
    'com.microsoft.MatMulBnb4',
    [
      floats(m, k),
      constant(bytes(Math.ceil((k * n) / 2))),
      constant(scalesOf('float32', Math.ceil((k * n) / 64))),
    ],
    { K: k, N: n, block_size: 64, quant_type: 1 },
  );

test('MatMulBnb4, whose columns may start within a byte', async () => {
  for (const m of [1, 10]) await agree(bnb4(m, 35, 9), kernelFor(m));
});

const lookUp = (rows, indices) =>
  oneNode(
    'com.microsoft.GatherBlockQuantized',
    [
      constant(bytes(rows, 48)),
      tensor('int64', [indices.length], indices.map(BigInt)),
      constant(scalesOf('float32', rows, 3)),
      constant(bytes(rows, 2)),
    ],
    { block_size: 32 },
  );

test('GatherBlockQuantized, and its error for an index out of range', async () => {
  await agree(lookUp(20, [3, -1, 0]));
  for (const index of [20, -21, 2 ** 32]) {
    await assert.rejects(run(lookUp(20, [0, index]), { device: 'gpu' }), {
      message: new RegExp(`index ${index} is out of range for size 20`),
    });
  }
});

test('weights over the limit of a binding take a dispatch for each range', async () => {
  const device = await deviceWithBindingsOf(16 * 1024);
  for (const testCase of [
    oneNode('Gemm', [floats(1, 50), constant(floats(50, 201)), constant(floats(201))]),
    oneNode('MatMul', [floats(10, 64), constant(floats(64, 160))]),
    nbits({ m: 1, k: 256, n: 301, zeros: 'fields' }),
    bnb4(1, 255, 301),
    lookUp(900, [0, 335, 336, 899]),
  ]) {
    await agree(testCase, undefined, { device, dispatches: 3, atol: 2e-3 });
  }
});

async function deviceWithBindingsOf(bytes) {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const limits = {};
  for (const name in device.limits) limits[name] = device.limits[name];
  limits.maxStorageBufferBindingSize = bytes;
  return Object.defineProperty(device, 'limits', { value: limits });
}

test('a new number of rows compiles nothing', async () => {
  const { feeds, ...graph } = nbits({ m: 1, k: 64 });
  const [name] = Object.keys(feeds);
  const inputs = { [name]: { type: 'float32', dims: ['rows', 64] } };
  using model = await load(modelOf({ ...graph, inputs }), { device: 'gpu' });
  const runAll = async (sizes) => {
    for (const rows of sizes) await model.run({ [name]: floats(rows, 64) });
  };
  await runAll([1, 2, 9]);
  assert.equal((await counted(() => runAll([3, 8, 10, 77, 300]))).pipelines, 0);
});
