// A job past a shader's limits must be refused by its predicate, and so run on the CPU. One that a
// predicate overlooked would fail. Small bindings put the limits within reach of small tensors.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { constant, oneNode, run } from '../support/differential.js';
import { counted } from '../support/gpu.js';
import { assertClose, createRandom, node, vector } from '../support/onnx.js';

const BINDING_BYTES = 4096;
const random = createRandom(1);
const floats = (...dims) => random.tensor('float32', dims);
const bytes = (...dims) => random.tensor('uint8', dims);
const list = (...values) => constant(vector('int64', values));

async function deviceWithSmallBindings() {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const limits = {};
  for (const name in device.limits) limits[name] = device.limits[name];
  limits.maxStorageBufferBindingSize = BINDING_BYTES;
  return Object.defineProperty(device, 'limits', { value: limits });
}

/** Checks a case against the CPU, and counts what it asks of the GPU. */
async function agree(testCase, device) {
  let outputs;
  const counts = await counted(async () => {
    outputs = await run(testCase, { device });
  });
  assertClose({ ...outputs }, { ...(await run(testCase)) }, { atol: 1e-3 });
  return counts;
}

// Each fits with an n of 2. With 300, an input, a result or a temporary is over a binding.
const CASES = {
  Add: (n) => [[floats(n, 1), floats(8)]],
  Attention: (n) => [
    [floats(1, 1, 2, 8), floats(1, 1, n, 8), floats(1, 1, n, 8)],
    {},
    { opset: 23 },
  ],
  Concat: (n) => [[floats(n, 2), floats(n, 3)], { axis: 1 }],
  Conv: (n) => [[floats(1, 1, n), constant(floats(8, 1, 1))]],
  CumSum: (n) => [[floats(n, 8), list(0)]],
  Gather: (n) => [[floats(1, 8), vector('int64', Array(n).fill(0))]],
  InstanceNormalization: (n) => [[floats(1, 8, n), floats(8), floats(8)]],
  LayerNormalization: (n) => [[floats(n, 8), floats(8)]],
  LSTM: (n) => [[floats(n, 1, 1), floats(1, 8, 1), floats(1, 8, 2)], { hidden_size: 2 }],
  MatMul: (n) => [[floats(n, 1), floats(1, 8)]],
  MatMulInteger: (n) => [[bytes(n, 1), bytes(1, 8)]],
  MaxPool: (n) => [[floats(1, 8, n)], { kernel_shape: [2] }],
  Pad: (n) => [[floats(1, 8), list(n, 0, 0, 0)]],
  ReduceSum: (n) => [[floats(n, 8)]],
  Resize: (n) => [[floats(1, 3), null, null, list(1, 2 * n)], { mode: 'linear' }],
  Softmax: (n) => [[floats(n, 8)]],
  Trilu: (n) => [[floats(n, 8)]],
};

for (const [operator, describe] of Object.entries(CASES)) {
  test(`${operator} runs on the GPU while it fits a binding, and then on the CPU`, async () => {
    const device = await deviceWithSmallBindings();
    assert.ok((await agree(oneNode(operator, ...describe(2)), device)).dispatches > 0);
    assert.equal((await agree(oneNode(operator, ...describe(300)), device)).dispatches, 0);
  });
}

test('a Cast that is over a binding stays on the GPU, in tiles', async () => {
  const cast = oneNode('Cast', [bytes(300, 8)], { to: 1 });
  assert.ok((await agree(cast, await deviceWithSmallBindings())).dispatches > 1);
});

test('a matmul with an empty inner dimension stays on the GPU, as an unused LoRA adapter has', async () => {
  const nodes = [
    node('MatMul', 'x down', 'low'),
    node('MatMul', 'low up', 'change'),
    node('Exp', 'x', 'base'),
    node('Add', 'base change', 'y'),
  ];
  for (const rows of [1, 20]) {
    const feeds = { x: floats(rows, 8), down: floats(8, 0), up: floats(0, 8) };
    assert.equal((await agree({ feeds, nodes, outputs: ['y'] }, 'gpu')).readbacks, 1);
  }
});
