// What every run on the GPU shares: placement, the tape and the buffers.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { counted, counts } from '../support/gpu.js';
import { buildModel, node, tensor } from '../support/onnx.js';

const ramp = (...dims) => {
  const length = dims.reduce((a, b) => a * b, 1);
  return { type: 'float32', dims, data: Float32Array.from({ length }, (_, i) => i - 3) };
};

const open = (graph, options) =>
  load(buildModel({ inputs: { x: { type: 'float32', dims: ['a', 'b'] } }, ...graph }), {
    device: 'gpu',
    ...options,
  });

const twoOutputs = {
  nodes: [node('Relu', ['x'], ['y']), node('Transpose', ['y'], ['t']), node('Neg', ['t'], ['z'])],
  outputs: ['y', 'z'],
};

test('one readback serves all outputs, and a steady run makes nothing anew', async () => {
  using model = await open(twoOutputs);
  assert.equal(model.device, 'gpu');
  const x = ramp(2, 3);
  const { y, z } = await model.run({ x });
  assert.deepEqual([...y.data], [0, 0, 0, 0, 1, 2]);
  assert.deepEqual([...z.data], [-0, -0, -0, -1, -0, -2]);
  await model.run({ x });
  assert.deepEqual(await counted(() => model.run({ x })), {
    dispatches: 2,
    readbacks: 1,
    pipelines: 0,
    bindGroups: 0,
    buffers: 0,
  });
  assert.equal((await counted(() => model.run({ x: ramp(7, 9) }))).pipelines, 0);
});

test('a node without a shader runs on the CPU, between two on the GPU', async () => {
  using model = await open({
    nodes: [node('Relu', ['x'], ['r']), node('Det', ['r'], ['d']), node('Neg', ['d'], ['y'])],
    outputs: ['y'],
  });
  const x = tensor('float32', [2, 2], [2, -1, 5, 4]);
  assert.deepEqual([...(await model.run({ x })).y.data], [-8]);
  const devices = (await model.profile({ x })).map(({ device }) => device);
  assert.deepEqual(devices, ['gpu', 'cpu', 'gpu']);
});

test('arithmetic on shapes needs no readback', async () => {
  using model = await open({
    nodes: [
      node('Relu', ['x'], ['r']),
      node('Shape', ['r'], ['shape']),
      node('Mul', ['shape', 'keep'], ['kept']),
      node('Sub', ['kept', 'free'], ['target']),
      node('Reshape', ['r', 'target'], ['y']),
    ],
    initializers: { keep: tensor('int64', [2], [2, 0]), free: tensor('int64', [2], [0, 1]) },
    outputs: ['y'],
  });
  const run = async () => assert.deepEqual((await model.run({ x: ramp(2, 4) })).y.dims, [4, 2]);
  const { dispatches, readbacks } = await counted(run);
  assert.deepEqual([dispatches, readbacks], [1, 1]);
});

test('dispose returns every buffer, and runSync is refused', async () => {
  const before = counts.buffers;
  const model = await open(twoOutputs);
  await model.run({ x: ramp(40, 40) });
  assert.throws(() => model.runSync({ x: ramp(1, 1) }), /runSync cannot wait for the GPU/);
  const pending = model.run({ x: ramp(400, 40) });
  model.dispose();
  await assert.rejects(pending, { code: 'DISPOSED' });
  assert.equal(counts.buffers, before);
});

test('a run that is aborted while it waits leaves the next one right', async () => {
  using model = await open(twoOutputs);
  const controller = new AbortController();
  const aborted = model.run({ x: ramp(300, 300) }, { signal: controller.signal });
  const next = model.run({ x: ramp(1, 5) });
  controller.abort(new Error('enough'));
  await assert.rejects(aborted, /enough/);
  assert.deepEqual([...(await next).y.data], [0, 0, 0, 0, 1]);
});
