// The `device` option, and what happens when the GPU fails.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { generate } from 'linnet-onnx/generate';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { folderWith, linnetError } from '../api/fixtures.js';
import { genai } from '../generate/models.js';
import { counts, gpu as realGpu } from '../support/gpu.js';
import { exhaustMemory, pretendHardware } from '../support/hardware-gpu.js';
import { buildModel, node } from '../support/onnx.js';
import { serve } from '../support/server.js';

const filled = (dims, value) => ({
  type: 'float32',
  dims,
  data: new Float32Array(dims.reduce((a, b) => a * b)).fill(value),
});

/** Each output is the sum of the inputs. */
const summing = (side, output = 'y') =>
  buildModel({
    inputs: { x: { type: 'float32', dims: [1, side] } },
    initializers: { w: filled([side, side], 1) },
    nodes: [node('MatMul', 'x w', output)],
    outputs: output,
  });
const [small, large] = [summing(64), summing(2048)];

async function assertSums(model, value = 1) {
  const [, side] = model.inputs[0].dims;
  const { y } = await model.run({ x: filled([1, side], value) });
  assert.deepEqual(y.data, filled([1, side], value * side).data);
}

async function deviceFor(source, device = 'auto', loader = load) {
  using model = await loader(source, { device });
  return model.device;
}

function replaceGpu(t, gpu) {
  const real = navigator.gpu;
  navigator.gpu = gpu;
  t.after(() => (navigator.gpu = real));
}

const newDevice = async () => (await navigator.gpu.requestAdapter()).requestDevice();
const muteWarnings = (t) => t.mock.method(console, 'warn', () => {});

function breakShaders(device) {
  const create = device.createShaderModule.bind(device);
  device.createShaderModule = ({ label, code }) => create({ label, code: `${code}\n?` });
}

test("without an adapter, 'gpu' is refused and 'auto' takes the CPU", async (t) => {
  for (const [gpu, reason] of [
    [undefined, /no navigator.gpu/],
    [{ requestAdapter: async () => null }, /no adapter/],
    [{ requestAdapter: () => Promise.reject(new Error('blocked')) }, /blocked/],
  ]) {
    await t.test(String(reason), async (t) => {
      replaceGpu(t, gpu);
      for (const loader of gpu ? [load] : [load, loadInWorker]) {
        await assert.rejects(deviceFor(small, 'gpu', loader), linnetError('UNSUPPORTED', reason));
        assert.equal(await deviceFor(large, 'auto', loader), 'cpu');
      }
    });
  }
});

test("'auto' leaves a software adapter alone", { skip: !!process.env.REAL_GPU }, async () => {
  assert.equal(await deviceFor(large), 'cpu');
  assert.equal(await deviceFor(large, 'auto', loadInWorker), 'cpu');
});

test("'auto' takes hardware for large products and for networks on pictures", async (t) => {
  const devices = pretendHardware(t);
  const model = (operator, dims, weight) =>
    buildModel({
      inputs: { x: { type: operator === 'Gather' ? 'int64' : 'float32', dims } },
      initializers: { w: filled(weight, 1) },
      nodes: [node(operator, operator === 'Gather' ? 'w x' : 'x w', 'y')],
      outputs: 'y',
    });
  for (const bytes of [
    small,
    model('Gather', [3], [2048, 2048]),
    model('Conv', [1, 256, 'n'], [256, 256, 9]),
    model('Conv', [1, 8, 'h', 'w'], [8, 8, 3, 3]),
  ]) {
    assert.equal(await deviceFor(bytes), 'cpu');
  }
  assert.equal(devices.length, 0);
  assert.equal(await deviceFor(model('Conv', [1, 256, 'h', 'w'], [256, 256, 3, 3])), 'gpu');
  using chosen = await load(large, { device: 'auto' });
  assert.equal(chosen.device, 'gpu');
  await assertSums(chosen);
});

test("'auto' leaves a GPU whose answer is wrong, or comes later than the CPU's would", async (t) => {
  const miscompile = (device) => {
    const create = device.createShaderModule.bind(device);
    device.createShaderModule = ({ code }) => create({ code: code.replace('^ 1u', '^ 2u') });
  };
  await t.test('wrong', async (t) => {
    pretendHardware(t, miscompile);
    assert.equal(await deviceFor(large), 'cpu');
  });
  await t.test('late', async (t) => {
    pretendHardware(t);
    const { mapAsync } = GPUBuffer.prototype;
    t.mock.method(GPUBuffer.prototype, 'mapAsync', function (...range) {
      const seconds = process.uptime() + 0.1;
      process.uptime.mock.mockImplementation(() => seconds);
      return mapAsync.apply(this, range);
    });
    assert.equal(await deviceFor(large), 'cpu');
  });
});

test("'auto' loads on the CPU if the GPU has no room for the weights", async (t) => {
  pretendHardware(t, exhaustMemory);
  muteWarnings(t);
  const before = counts.buffers;
  const refusal = linnetError('OUT_OF_MEMORY', /the GPU failed: it is out of memory \(no heap/);
  await assert.rejects(load(large, { device: 'gpu' }), refusal);
  const server = await serve({ '/m.onnx': { body: large } });
  t.after(server.close);
  for (const source of [() => large, () => fetch(`${server.url}/m.onnx`)]) {
    using model = await load(source(), { device: 'auto' });
    assert.equal(model.device, 'cpu');
    await assertSums(model);
  }
  await assert.rejects(load(new Response(large), { device: 'auto' }), /did not load again/);
  assert.equal(counts.buffers, before);
});

for (const [fault, cause] of [
  ['is lost', (device) => device.destroy()],
  ['runs out of memory', exhaustMemory],
  ['cannot compile a shader', breakShaders],
]) {
  test(`'auto' carries on when the GPU ${fault}, with the feeds as they were`, async (t) => {
    const devices = pretendHardware(t);
    muteWarnings(t);
    const before = counts.buffers;
    using model = await load(new Blob([large]), { device: 'auto' });
    assert.equal(model.device, 'gpu');
    cause(devices[0]);
    const x = filled([1, 2048], 2);
    const runs = [model.run({ x }), assertSums(model, 3)];
    x.data.fill(7);
    assert.equal((await Promise.all(runs))[0].y.data[0], 4096);
    assert.equal(model.device, 'cpu');
    assert.equal(model.runSync({ x }).y.data[0], 7 * 2048);
    assert.equal(counts.buffers, before);
  });
}

test("'auto' does not copy the feeds of a healthy run", async (t) => {
  pretendHardware(t);
  using model = await load(new Blob([large]), { device: 'auto' });
  const x = filled([1, 2048], 2);
  const slice = t.mock.method(Object.getPrototypeOf(Uint8Array.prototype), 'slice');
  const run = model.run({ x });
  x.data.fill(7);
  assert.equal((await run).y.data[0], 4096);
  assert.ok(slice.mock.calls.some((call) => call.this instanceof Float32Array));
  assert.ok(slice.mock.calls.every((call) => call.this !== x.data));
});

test("'auto' says what it cannot bring back from a lost GPU", async (t) => {
  const devices = pretendHardware(t);
  muteWarnings(t);
  const path = join(folderWith(t, { 'm.onnx': large }), 'm.onnx');
  using fromBytes = await load(large, { device: 'auto' });
  using model = await load(path, { device: 'auto' });
  const { y } = await model.run({ x: filled([1, 2048], 1) }, { keep: ['y'] });
  devices[0].destroy();
  await assert.rejects(assertSums(fromBytes), /the GPU failed: it was lost/);

  writeFileSync(path, summing(2048, 'other'));
  await assert.rejects(assertSums(model), /it was lost.*its file has changed/);
  writeFileSync(path, large);
  await assert.rejects(model.run({ x: y }), /it was lost.*took the kept tensors/);
  await assertSums(model);
  model.dispose();
  await assert.rejects(assertSums(model), { code: 'DISPOSED' });
});

test('a GPUDevice is used as given, and outlives its models', async (t) => {
  const device = await newDevice();
  const submit = t.mock.method(device.queue, 'submit');
  for (let models = 0; models < 2; models++) {
    using model = await load(small, { device });
    submit.mock.resetCalls();
    await assertSums(model);
    assert.equal(submit.mock.callCount(), 1);
  }
  const refusal = linnetError('INVALID_INPUT', /a GPUDevice cannot be sent to a worker/);
  await assert.rejects(loadInWorker(small, { device }), refusal);
});

test('a device in compatibility mode is refused at load, unless it has the limits', async () => {
  const compatible = async (requiredLimits) => {
    const adapter = await realGpu.requestAdapter({ featureLevel: 'compatibility' });
    return adapter.requestDevice({ requiredLimits });
  };
  const refusal = linnetError(
    'UNSUPPORTED',
    /InvocationsPerWorkgroup is 128, and Linnet needs 256/,
  );
  await assert.rejects(load(small, { device: await compatible({}) }), refusal);

  const raised = { maxComputeInvocationsPerWorkgroup: 256, maxComputeWorkgroupSizeX: 256 };
  const softmax = buildModel({
    inputs: { x: 'float32' },
    nodes: [node('Softmax', 'x', 'y')],
    outputs: 'y',
  });
  using model = await load(softmax, { device: await compatible(raised) });
  const { y } = await model.run({ x: filled([2, 512], 3) });
  assert.deepEqual(y.data, filled([2, 512], 1 / 512).data);
});

test('a lost device fails runs, reads and loads, and a new load gets a new device', async (t) => {
  const devices = pretendHardware(t);
  const lost = linnetError('RUN_FAILED', /^the GPU failed: it was lost/);
  using model = await load(small, { device: 'gpu' });
  const feeds = { x: filled([1, 64], 1) };
  const { y } = await model.run(feeds, { keep: ['y'] });
  const pending = model.run(feeds);
  devices[0].destroy();
  await assert.rejects(pending, lost);
  await assert.rejects(model.run(feeds, { keep: ['y'] }), lost);
  await assert.rejects(y.read(), lost);
  await assert.rejects(load(small, { device: devices[0] }), lost);
  using again = await load(small, { device: 'gpu' });
  await assertSums(again);
});

test('a shader that does not compile is named', async (t) => {
  pretendHardware(t, breakShaders);
  using model = await load(small, { device: 'gpu' });
  const failure = linnetError('RUN_FAILED', /its shader \w+ did not compile: ./);
  await assert.rejects(assertSums(model), failure);
});

test('a model runs on the GPU in a worker, and keeps its outputs there', async () => {
  for (let round = 0; round < 2; round++) {
    using model = await loadInWorker(small, { device: 'gpu' });
    assert.equal(model.device, 'gpu');
    const { y } = await model.run({ x: filled([1, 64], 1) }, { keep: ['y'] });
    assert.equal((await model.run({ x: y })).y.data[0], 64 * 64);
    assert.equal((await model.profile({ x: y }))[0].device, 'gpu');
    model.run({ x: y }).catch(() => {}); // it is disposed of in mid-run
  }
});

test("a profile has each node's GPU time, where there are timestamps", async () => {
  const bytes = buildModel({
    inputs: { x: 'float32' },
    nodes: [node('Softmax', 'x', 's'), node('MatMul', 's s', 'p'), node('Shape', 'p', 'y')],
    outputs: 'p y',
  });
  const feeds = { x: filled([384, 384], 1) };
  const before = counts.buffers;
  for (const device of ['gpu', await newDevice()]) {
    using model = await load(bytes, { device });
    const [softmax, product, shape] = await model.profile(feeds);
    assert.equal(shape.gpuMilliseconds, undefined);
    if (device === 'gpu' && process.env.DEVICE !== 'bare-gpu') {
      assert.ok(softmax.gpuMilliseconds >= 0 && product.gpuMilliseconds > 0);
      assert.ok(product.milliseconds >= product.gpuMilliseconds);
    } else {
      assert.equal(product.gpuMilliseconds, undefined);
    }
  }
  assert.equal(counts.buffers, before);
});

test("generate goes on when 'auto' loses its GPU, and with it the cache", async (t) => {
  const devices = pretendHardware(t);
  muteWarnings(t);
  // An embedding table and an output layer of 10 MB each make it worth the GPU.
  const bytes = genai('float32', 160_000);
  using plain = await load(bytes);
  using model = await load(new Blob([bytes]), { device: 'auto' });
  assert.equal(model.device, 'gpu');
  const tokensOf = (own, onToken) =>
    Array.fromAsync(generate(own, [1, 2, 3], { maxTokens: 4, onToken }));
  assert.deepEqual(await tokensOf(model, () => devices[0].destroy()), await tokensOf(plain));
  assert.equal(model.device, 'cpu');
});
