// A model that is larger than any wasm memory.
import assert from 'node:assert/strict';
import { closeSync, ftruncateSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { folderWith } from '../../api/fixtures.js';
import '../../support/gpu.js';
import { buildModel, node, tensor } from '../../support/onnx.js';

const [SIDE, LAYERS] = [8192, 20];
const LAYER_BYTES = 4 * SIDE * SIDE;

test('5 GB of external weights run, with under 512 MB beside them', async (t) => {
  const [initializers, nodes] = [{}, []];
  for (let layer = 0; layer < LAYERS; layer++) {
    const external = { location: 'w.bin', offset: layer * LAYER_BYTES };
    initializers[`w${layer}`] = { type: 'float32', dims: [SIDE, SIDE], external };
    nodes.push(node('MatMul', `x${layer} w${layer}`, `x${layer + 1}`));
  }
  const bytes = buildModel({
    inputs: { x0: 'float32' },
    initializers,
    nodes,
    outputs: `x${LAYERS}`,
  });
  const folder = folderWith(t, { 'm.onnx': bytes });

  // Each layer rotates its input by its own number.
  const file = openSync(join(folder, 'w.bin'), 'w');
  ftruncateSync(file, LAYERS * LAYER_BYTES);
  const one = Float32Array.of(1);
  for (let layer = 0; layer < LAYERS; layer++) {
    for (let row = 0; row < SIDE; row++) {
      writeSync(file, one, 0, 4, layer * LAYER_BYTES + 4 * (row * SIDE + ((row + layer) % SIDE)));
    }
  }
  closeSync(file);

  using model = await load(join(folder, 'm.onnx'), { device: 'gpu' });
  const x0 = tensor('float32', [1, SIDE], (at) => at);
  const total = (LAYERS * (LAYERS - 1)) / 2;
  const expected = x0.data.map((at) => (at + SIDE - total) % SIDE);
  assert.deepEqual((await model.run({ x0 }))[`x${LAYERS}`].data, expected);
  const beside = process.resourceUsage().maxRSS * 1024 - LAYERS * LAYER_BYTES;
  t.diagnostic(`${Math.round(beside / 1e6)} MB beside the weights`);
  assert.ok(beside < 512e6);
});
