// linnet-onnx/ort with the "webgpu" provider, and its tensors on the GPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { env, InferenceSession, Tensor } from 'linnet-onnx/ort';
import { arithmetic, identity, linnetError } from '../api/fixtures.js';
import { counted, counts } from '../support/gpu.js';
import { buildModel, node, vector } from '../support/onnx.js';

const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
const promised = env.webgpu.device;
const device = await promised;
const x = new Tensor('float32', [1, 1, 2], [1, 3]);

async function open(t, bytes, options) {
  const session = await InferenceSession.create(bytes, {
    executionProviders: ['webgpu'],
    ...options,
  });
  t.after(() => session.release());
  return session;
}

const staying = { preferredOutputLocation: 'gpu-buffer' };

function upload({ type: dataType, dims, data }, usage = STORAGE | COPY_DST | COPY_SRC) {
  const buffer = device.createBuffer({ size: Math.ceil(data.byteLength / 4) * 4, usage });
  device.queue.writeBuffer(buffer, 0, data);
  return Tensor.fromGpuBuffer(buffer, { dataType, dims });
}

/** As a program's own code would read it. */
async function bytesIn({ gpuBuffer }, length) {
  const staging = device.createBuffer({ size: gpuBuffer.size, usage: MAP_READ | COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(gpuBuffer, 0, staging, 0, gpuBuffer.size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  const bytes = staging.getMappedRange().slice(0, length);
  staging.destroy();
  return bytes;
}

const floatsIn = async (tensor) => [...new Float32Array(await bytesIn(tensor, tensor.size * 4))];

test('the first provider that is there runs the model, with no warning', async (t) => {
  const warn = t.mock.method(console, 'warn');
  assert.ok(promised instanceof Promise);
  for (const [executionProviders, onGpu] of [
    [['webgpu'], true],
    [['cuda', { name: 'webgpu' }, 'cpu'], true],
    [['wasm', 'webgpu'], false],
  ]) {
    const session = await open(t, arithmetic(), { executionProviders });
    const run = async () => assert.deepEqual([...(await session.run({ x })).sum.data], [2, 3, 5]);
    assert.equal((await counted(run)).dispatches > 0, onGpu);
  }
  assert.equal(env.webgpu.device, device);
  assert.equal(warn.mock.callCount(), 0);
});

test("a device in env or in the provider's options is used", async (t) => {
  const own = await (await navigator.gpu.requestAdapter()).requestDevice();
  const submit = t.mock.method(own.queue, 'submit');
  const executionProviders = [{ name: 'webgpu', device: own }];
  const first = await open(t, arithmetic(), { executionProviders });
  env.webgpu.device = own;
  t.after(() => (env.webgpu.device = device));
  const second = await open(t, arithmetic());
  submit.mock.resetCalls(); // a load submits its weights
  await Promise.all([first.run({ x }), second.run({ x })]);
  assert.equal(submit.mock.callCount(), 2);
});

test('chosen outputs stay on the GPU until getData, and outlive their session', async (t) => {
  const before = counts.buffers;
  const session = await open(t, arithmetic(), { preferredOutputLocation: { sum: 'gpu-buffer' } });
  const [first, second] = [await session.run({ x }), await session.run({ x })];
  assert.deepEqual([first.sum.location, first.product.location], ['gpu-buffer', 'cpu']);
  assert.throws(() => first.sum.data, /not on CPU/);
  assert.deepEqual([...(await first.sum.getData(true))], [2, 3, 5]);
  assert.equal(first.sum.location, 'cpu');
  await session.release();
  assert.deepEqual([...(await second.sum.getData())], [2, 3, 5]);
  second.sum.dispose();
  assert.throws(() => second.sum.gpuBuffer, /disposed/);
  assert.equal(counts.buffers, before);
});

test('a cache that is fed back needs no readback, and its buffer is in row-major order', async (t) => {
  const nodes = [node('Concat', 'past x', 'present', { axis: 1 })];
  const inputs = { past: 'float32', x: 'float32' };
  const session = await open(t, buildModel({ inputs, nodes, outputs: 'present' }), staying);
  let past = new Tensor('float32', [], [2, 0]);
  const { readbacks } = await counted(async () => {
    for (const step of [1, 2, 3, 4, 5]) {
      const { present } = await session.run({
        past,
        x: new Tensor('float32', [step, -step], [2, 1]),
      });
      past.dispose();
      past = present;
    }
  });
  assert.equal(readbacks, 0);
  assert.deepEqual(await floatsIn(past), [1, 2, 3, 4, 5, -1, -2, -3, -4, -5]);
});

for (const type of ['float32', 'float16', 'int64', 'uint8', 'bool']) {
  test(`the buffer of a reversed and transposed ${type} has the CPU's bytes`, async (t) => {
    const bytes = buildModel({
      inputs: { x: 'float32' },
      initializers: { back: vector('int64', [-1]), end: vector('int64', [-99]) },
      nodes: [
        node('Cast', 'x', 'c', {
          to: { float32: 1, uint8: 2, int64: 7, bool: 9, float16: 10 }[type],
        }),
        node('Slice', 'c back end back back', 'r'),
        node('Transpose', 'r', 'y'),
        node('Shape', 'x', 'shape'),
      ],
      outputs: 'y shape',
    });
    const feeds = { x: new Tensor('float32', [...Array(15).keys()], [3, 5]) };
    const expected = await (await open(t, bytes, { executionProviders: ['wasm'] })).run(feeds);
    const actual = await (await open(t, bytes, staying)).run(feeds);
    for (const [name, { data }] of Object.entries(expected)) {
      assert.deepEqual(await bytesIn(actual[name], data.byteLength), data.buffer);
      assert.deepEqual(await actual[name].getData(), data);
    }
  });
}

test("a program's buffers are read and filled on the GPU", async (t) => {
  const session = await open(t, arithmetic());
  for (const usage of [STORAGE | COPY_DST, STORAGE | COPY_DST | COPY_SRC]) {
    const sum = upload(new Tensor('float32', [0, 0, 0], [1, 3]));
    const run = async () =>
      assert.equal((await session.run({ x: upload(x, usage) }, { sum })).sum, sum);
    assert.equal((await counted(run)).readbacks, 0);
    assert.deepEqual(await floatsIn(sum), [2, 3, 5]);
  }
});

test('an output can be written to, reshaped, and fed to another session', async (t) => {
  const [first, second] = [
    await open(t, identity('float32'), staying),
    await open(t, arithmetic()),
  ];
  const { y } = await first.run({ x });
  assert.deepEqual([...(await second.run({ x: y })).sum.data], [2, 3, 5]);
  device.queue.writeBuffer(y.gpuBuffer, 0, Float32Array.of(7));
  const { y: again } = await first.run({ x: y });
  again.dims = [3];
  const { y: flat } = await first.run({ x: again });
  assert.deepEqual([flat.dims, [...(await flat.getData())]], [[3], [7, 1, 2]]);
});

test('a buffer that is too small, destroyed or given to the CPU is refused', async (t) => {
  const session = await open(t, arithmetic());
  const { gpuBuffer } = upload(x);
  const long = Tensor.fromGpuBuffer(gpuBuffer, { dataType: 'float32', dims: [2, 3] });
  await assert.rejects(
    session.run({ x: long }),
    linnetError('INVALID_INPUT', /24 bytes, but got 12/),
  );
  const gone = upload(x);
  gone.gpuBuffer.destroy();
  await assert.rejects(session.run({ x: gone }), linnetError('RUN_FAILED', /destroyed/));
  assert.deepEqual([...(await session.run({ x })).sum.data], [2, 3, 5]);
  const onCpu = await open(t, arithmetic(), { executionProviders: ['wasm'], ...staying });
  await assert.rejects(
    onCpu.run({ x: upload(x) }),
    linnetError('INVALID_INPUT', /"webgpu" session/),
  );
  assert.equal((await onCpu.run({ x })).sum.location, 'cpu');
});

test('with a proxy, outputs come back to the CPU', async (t) => {
  env.wasm.proxy = true;
  t.after(() => (env.wasm.proxy = false));
  const session = await open(t, arithmetic(), staying);
  assert.deepEqual([...(await session.run({ x })).sum.data], [2, 3, 5]);
});
