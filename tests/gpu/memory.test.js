import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import '../support/gpu.js';
import { buildModel, node } from '../support/onnx.js';

const SIDE = 1024;
const LAYERS = 8;

/** Each layer rotates its input by its own number, and adds that. */
function rotations() {
  const [initializers, nodes] = [{}, []];
  for (let layer = 0; layer < LAYERS; layer++) {
    const data = new Float32Array(SIDE * SIDE);
    for (let row = 0; row < SIDE; row++) data[row * SIDE + ((row + layer) % SIDE)] = 1;
    initializers[`w${layer}`] = { type: 'float32', dims: [SIDE, SIDE], data };
    initializers[`b${layer}`] = {
      type: 'float32',
      dims: [SIDE],
      data: new Float32Array(SIDE).fill(layer),
    };
    nodes.push(node('Gemm', `x${layer} w${layer} b${layer}`, `x${layer + 1}`));
  }
  return buildModel({ inputs: { x0: 'float32' }, initializers, nodes, outputs: `x${LAYERS}` });
}

for (const threads of [1, 2]) {
  test(`weights on the GPU leave no copy in the engine's memory, with ${threads} threads`, async (t) => {
    const bytes = rotations();
    const made = t.mock.method(WebAssembly, 'Memory');
    using model = await load(bytes, { device: 'gpu', threads });
    const words = new Uint32Array(made.mock.calls.at(-1).result.buffer);
    const ONE = 0x3f800000;
    const ones = words.reduce((count, word) => count + (word === ONE), 0);
    assert.ok(ones < 2 * SIDE, `${ones} ones are left`); // one bias, and none of the 8 * SIDE weights

    const data = Float32Array.from({ length: SIDE }, (_, i) => i);
    const outputs = await model.run({ x0: { dims: [1, SIDE], data } });
    const total = (LAYERS * (LAYERS - 1)) / 2;
    assert.deepEqual(
      outputs[`x${LAYERS}`].data,
      data.map((i) => ((i + SIDE - total) % SIDE) + total),
    );
  });
}
