import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { generate } from 'linnet-onnx/generate';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { testKeeping } from '../api/keep-suite.js';
import { inParts, WIDTH } from '../generate/models.js';
import { counted, counts } from '../support/gpu.js';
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

const negating = buildModel({
  nodes: [node('Neg', 'x', 'y')],
  inputs: { x: 'float32' },
  outputs: 'y',
});
const negate = async (model, x) => (await model.run({ x }, { keep: ['y'] })).y;

test('another model on the same GPU reads a kept tensor where it lies', async (t) => {
  const before = counts.buffers;
  const [first, second] = [await loadOnGpu(negating), await loadOnGpu(negating)];
  const kept = await negate(first, new Float32Array(2 ** 16).fill(3));
  const writes = t.mock.method(GPUQueue.prototype, 'writeBuffer');
  const copies = t.mock.method(GPUCommandEncoder.prototype, 'copyBufferToBuffer');
  const twice = await negate(second, kept);
  assert.ok(writes.mock.calls.every(({ arguments: [, , data] }) => data.byteLength < 2 ** 16));
  assert.equal(copies.mock.callCount(), 0);
  assert.deepEqual((await twice.read()).data, new Float32Array(2 ** 16).fill(3));
  first.dispose();
  second.dispose();
  assert.equal(counts.buffers, before);
});

test('a kept tensor is copied between devices and threads', async () => {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  using onGpu = await loadOnGpu(negating);
  using onCpu = await load(negating);
  using onOther = await load(negating, { device });
  using inWorker = await loadInWorker(negating, { device: 'gpu' });
  let x = [1, 2];
  for (const model of [onGpu, onCpu, onGpu, onOther, inWorker, onGpu]) x = await negate(model, x);
  assert.deepEqual([...(await x.read()).data], [1, 2]);
  assert.throws(() => onCpu.runSync({ x }), /runSync cannot wait for another model's kept tensor/);
});

test('a model in parts has one readback for each token, and none between its parts', async () => {
  const bytes = inParts();
  using vision = await loadOnGpu(negating);
  using embed = await loadOnGpu(bytes.embed);
  using decoder = await loadOnGpu(bytes.decoder);
  using features = await negate(vision, { dims: [3, WIDTH], data: new Float32Array(3 * WIDTH) });
  const options = { embed, media: [{ token: 9, features }], maxTokens: 5 };
  const { readbacks } = await counted(() =>
    Array.fromAsync(generate(decoder, [1, 9, 9, 9, 2], options)),
  );
  assert.equal(readbacks, 5);
});
