import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { testKeeping } from '../api/keep-suite.js';
import { counted } from '../support/gpu.js';
import { buildModel, node } from '../support/onnx.js';

const loadOnGpu = (bytes, options) => load(bytes, { device: 'gpu', ...options });

testKeeping(loadOnGpu);

test('a kept tensor stays on the GPU until it is read', async () => {
  using model = await loadOnGpu(
    buildModel({
      nodes: [node('Concat', 'past x', 'all', { axis: 0 }), node('Neg', 'all', 'y')],
      inputs: { past: 'float32', x: 'float32' },
      outputs: 'all y',
    }),
  );
  let kept = { all: [1] };
  const steps = await counted(async () => {
    for (const x of [2, 3, 4]) {
      kept = await model.run({ past: kept.all, x: [x] }, { keep: ['all', 'y'] });
    }
  });
  assert.equal(steps.readbacks, 0);
  assert.deepEqual([...(await kept.y.read()).data], [-1, -2, -3, -4]);
});
