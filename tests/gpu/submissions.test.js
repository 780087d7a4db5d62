// How a run's work is cut into dispatches and submissions, and how far it gets ahead of the GPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { linnetError } from '../api/fixtures.js';
import { counted, meteredDevice, withoutArithmetic } from '../support/gpu.js';
import { buildModel, node, tensor } from '../support/onnx.js';

/** In multiply-adds, as docs/gpu.md states it. */
const MOST_WORK = 2 ** 33;

/** Squares a matrix of ones that has `shape`, so many times, and gives its largest element. */
const squaring = (times) =>
  buildModel({
    inputs: { one: 'float32', shape: 'int64' },
    nodes: [
      node('Expand', 'one shape', 'x0'),
      ...Array.from({ length: times }, (_, at) => node('MatMul', `x${at} x${at}`, `x${at + 1}`)),
      node('ReduceMax', `x${times}`, 'y'),
    ],
    outputs: 'y',
  });

/** The workgroups of each matmul dispatch from here on, as a list for each submission. */
function watchMatmuls(t, device) {
  const submissions = [[]];
  const { prototype } = GPUComputePassEncoder;
  const [{ setPipeline, dispatchWorkgroups }, { submit }] = [prototype, device.queue];
  let label;
  t.mock.method(prototype, 'setPipeline', function (pipeline) {
    label = pipeline.label;
    return setPipeline.call(this, pipeline);
  });
  t.mock.method(prototype, 'dispatchWorkgroups', function (across, down) {
    if (label.includes('matmul')) submissions.at(-1).push(across * down);
    return dispatchWorkgroups.call(this, across, down);
  });
  t.mock.method(device.queue, 'submit', function (commands) {
    submissions.push([]);
    return submit.call(this, commands);
  });
  return submissions;
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

test('no dispatch or submission is over the limit on work', async (t) => {
  const { device } = await meteredDevice();
  using model = await load(squaring(3), { device });
  for (const side of [1536, 4096]) {
    await withoutArithmetic(async () => {
      const submissions = watchMatmuls(t, device);
      await model.run({ one: [1], shape: [side, side] });
      t.mock.reset();
      const workOfAWorkgroup = (3 * side ** 3) / sum(submissions.flat());
      const most = Math.max(...submissions.map(sum)) * workOfAWorkgroup;
      assert.ok(most <= MOST_WORK && most > MOST_WORK / 2, `${most} multiply-adds at once`);
    });
  }
});

test('a dispatch that is cut into ranges gives each element once', async () => {
  const [side, depth] = [2048, 2112];
  const bytes = buildModel({
    inputs: { a: 'float32', b: 'float32' },
    nodes: [node('MatMul', 'a b', 'y')],
    outputs: 'y',
  });
  const a = { dims: [side, depth], data: new Float32Array(side * depth) };
  for (let row = 0; row < side; row++) a.data[row * depth + row] = 1;
  const b = { dims: [depth, side], data: new Float32Array(side * depth).map((_, at) => at) };
  using model = await load(bytes, { device: 'gpu' });
  const { dispatches } = await counted(async () => {
    const { y } = await model.run({ a, b });
    assert.ok(y.data.every((value, at) => value === at));
  });
  assert.equal(dispatches, 2);
});

test('an abort stops a long run, of which only a few submissions have gone ahead', async (t) => {
  const { device } = await meteredDevice();
  using model = await load(squaring(100), { device });
  const controller = new AbortController();
  // A GPU that is slow: the abort comes before it has finished anything.
  const finished = new Promise((resolve) => controller.signal.addEventListener('abort', resolve));
  const progress = t.mock.method(device.queue, 'onSubmittedWorkDone', () => {
    if (progress.mock.callCount() === 3) setTimeout(() => controller.abort(), 20);
    return finished;
  });
  const { dispatches } = await withoutArithmetic(() =>
    counted(async () => {
      const running = model.run({ one: [1], shape: [2048, 2048] }, { signal: controller.signal });
      await assert.rejects(running, { name: 'AbortError' });
      await model.run({ one: [1], shape: [2, 2] }, { outputs: [] });
    }),
  );
  assert.ok(dispatches < 16, `${dispatches} dispatches`);
  t.mock.reset();
  assert.deepEqual([...(await model.run({ one: [0.5], shape: [2, 2] })).y.data], [0.5]);
});

const longChain = buildModel({
  inputs: { x: 'float32', at: 'int64' },
  nodes: [
    node('Neg', 'x', 'table'),
    node('Gather', 'table at', 'x0', {}, 'lookup'),
    ...Array.from({ length: 200 }, (_, at) => node('Neg', `x${at}`, `x${at + 1}`)),
  ],
  outputs: 'x200',
});

test('the GPU is given the start of a run before its end is recorded, and one readback serves', async (t) => {
  const { device } = await meteredDevice();
  using model = await load(longChain, { device, optimize: false });
  const x = tensor('float32', [3], [1, 2, 3]);
  await model.run({ x, at: [0] });
  const submit = t.mock.method(device.queue, 'submit');
  const { readbacks } = await counted(async () =>
    assert.deepEqual([...(await model.run({ x, at: [2] })).x200.data], [-3]),
  );
  assert.deepEqual([submit.mock.callCount(), readbacks], [4, 1]);

  // A fault in the first submission is still reported, even if nothing else is read back.
  for (const options of [{}, { keep: ['x200'] }]) {
    const fault = linnetError('RUN_FAILED', /lookup.*index 3/);
    await assert.rejects(model.run({ x, at: [3] }, options), fault);
  }
});

test('in Firefox, which looks for finished work when it is given more, a wait polls', async (t) => {
  const before = Object.getOwnPropertyDescriptor(navigator, 'userAgent');
  Object.defineProperty(navigator, 'userAgent', { value: 'Firefox/150', configurable: true });
  t.after(
    () =>
      delete navigator.userAgent && before && Object.defineProperty(navigator, 'userAgent', before),
  );
  const { device } = await meteredDevice();
  using model = await load(squaring(1), { device });
  const [{ mapAsync }, { submit }] = [GPUBuffer.prototype, device.queue];
  const { promise: polled, resolve } = Promise.withResolvers();
  t.mock.method(device.queue, 'submit', function (commands) {
    if (!commands.length) resolve();
    return submit.call(this, commands);
  });
  t.mock.method(GPUBuffer.prototype, 'mapAsync', function (...range) {
    return polled.then(() => mapAsync.apply(this, range));
  });
  const { y } = await model.run(
    { one: [1], shape: [2, 2] },
    { signal: AbortSignal.timeout(60_000) },
  );
  assert.deepEqual([...y.data], [2]);
});
