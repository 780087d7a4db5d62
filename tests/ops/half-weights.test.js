// A large float16 matrix stays at two bytes a weight, and gives the bits that float32 would.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { nodesOf } from '../passes/rewrites.js';
import { binaries, onGpu } from '../support/binaries.js';
import { modelOf, run } from '../support/differential.js';
import { assertClose, createRandom, scalar, tensor, valuesOf } from '../support/onnx.js';
import { range } from '../support/shapes.js';

const random = createRandom(1);
const onCpu = (name, body) => test(name, { skip: onGpu }, body);
const EXACT = { rtol: 0, atol: 0 };
const [BITS_OF_128, INFINITY, SIGN] = [0x5800, 0x7c00, 0x8000];

const widened = (halves) => tensor('float32', halves.dims, valuesOf(halves));
const ofBits = (dims, bitsAt) => ({
  type: 'float16',
  dims,
  data: Uint16Array.from(range(dims[0] * dims[1]), bitsAt),
});

/** Checks Relu(x * gain * gain * w + bias) against float32, and resolves to the product's kernel. */
async function kernelFor(x, w, { transB = 0, gain = 1 } = {}) {
  const lines = ['Mul x gain: a', 'Mul a gain: b', 'Gemm b w bias: p', 'Relu p: r', 'Cast r: y'];
  const halves = {
    w,
    gain: scalar('float16', gain),
    bias: random.tensor('float16', [w.dims[1 - transB]]),
  };
  const [narrow, wide] = [(same) => same, widened].map((convert) => ({
    nodes: nodesOf(lines, { Gemm: { transB }, Cast: { to: 1 } }),
    feeds: { x: convert(x) },
    initializers: Object.fromEntries(Object.entries(halves).map(([at, one]) => [at, convert(one)])),
    outputs: ['y'],
  }));
  for (const { wasm } of binaries) {
    assertClose(
      await run(narrow, { wasm, threads: 1 }),
      await run(wide, { wasm, threads: 1 }),
      EXACT,
    );
  }
  assertClose(await run(narrow, { threads: 3 }), await run(wide, { threads: 1 }), EXACT);
  const model = await load(modelOf(narrow), { threads: 1 });
  const steps = await model.profile(narrow.feeds);
  model.dispose();
  return steps.find(({ operator }) => operator === 'Gemm').kernel;
}

onCpu('every weight below 128 is read exactly, subnormal ones and zeros too', async () => {
  const w = ofBits([176, 256], (at) => (at >> 1) | (at % 2 ? SIGN : 0));
  assert.equal(w.data.length, 2 * BITS_OF_128);
  const model = await load(
    modelOf({
      nodes: nodesOf(['MatMul x w: y']),
      inputs: { x: { type: 'float16', dims: ['rows', 176] } },
      initializers: { w },
      outputs: ['y'],
    }),
  );
  const weights = valuesOf(w);
  for (const rows of [1, 8]) {
    for (let first = 0; first < 176; first += rows) {
      const x = tensor(
        'float16',
        [rows, 176],
        (at) => +(at % 176 === first + Math.floor(at / 176)),
      );
      const expected = tensor('float16', [rows, 256], (at) => weights[first * 256 + at]);
      assertClose((await model.run({ x })).y, expected, EXACT);
    }
  }
  model.dispose();
});

onCpu('any number of rows and columns gives the bits of float32', async () => {
  for (const [rows, k, n, transB] of [
    [1, 128, 128, 0],
    [1, 131, 1203, 1],
    [3, 700, 421, 0],
    [4, 129, 135, 1],
    [37, 300, 250, 0],
  ]) {
    const w = random.tensor('float16', transB ? [n, k] : [k, n]);
    const kernel = await kernelFor(random.tensor('float16', [rows, k]), w, { transB });
    assert.equal(kernel, rows <= 3 ? 'gemv on halves' : 'gemm, expanding B');
  }
});

onCpu('tiny, huge and special inputs do too', async () => {
  const w = random.tensor('float16', [128, 130]);
  const row = (special) => tensor('float16', [1, 128], (at) => (at === 5 ? special : at / 128));
  assert.equal(await kernelFor(row(0), w, { gain: 2 ** -24 }), 'gemv on halves');
  assert.equal(await kernelFor(row(NaN), w), 'gemv on halves');
  assert.equal(await kernelFor(row(3.99), w, { gain: 2 ** 12 }), 'gemv on halves');
  assert.equal(await kernelFor(row(4), w, { gain: 2 ** 12 }), 'gemm, expanding B');
  assert.equal(await kernelFor(row(-Infinity), w), 'gemm, expanding B');
});

onCpu('a matrix with a larger weight, or one that is not finite, is widened', async () => {
  for (const bits of [BITS_OF_128, BITS_OF_128 | SIGN, INFINITY, INFINITY + 1]) {
    const w = random.tensor('float16', [128, 130]);
    w.data[w.data.length - 1] = bits;
    assert.equal(await kernelFor(random.tensor('float16', [1, 128]), w), 'gemm');
  }
});

onCpu('a model of such matrices loads in little more than their size', async () => {
  const layers = range(8);
  const testCase = {
    nodes: nodesOf(layers.map((at) => `MatMul v${at} w${at}: v${at + 1}`)),
    feeds: { v0: tensor('float16', [1, 512], () => 1) },
    initializers: Object.fromEntries(
      layers.map((at) => [`w${at}`, tensor('float16', [512, 512], () => 2 ** (at - 12))]),
    ),
    outputs: ['v8'],
  };
  const { v8 } = await run(testCase, { threads: 1, maxMemory: 5 * 2 ** 20 });
  assert.deepEqual(new Set(valuesOf(v8)), new Set([16]));
});
