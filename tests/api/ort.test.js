import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { test } from 'node:test';
import ort, { env, InferenceSession, Tensor } from 'linnet-onnx/ort';
import { buildModel, bytesOf, node, vector } from '../support/onnx.js';
import { startWorkersWith } from './faulty-workers.js';
import { arithmetic, folderWith, identity, linnetError, printedBy, reversal } from './fixtures.js';

const x = new Tensor('float32', [1, 1, 2], [1, 3]);

async function assertSum(creating, api = ort) {
  const session = await creating;
  const { sum } = await session.run({ x });
  assert.ok(sum instanceof api.Tensor);
  assert.deepEqual([sum.type, sum.dims, [...sum.data]], ['float32', [1, 3], [2, 3, 5]]);
  await session.release();
}

test('import, require and a second evaluation all work', async () => {
  const required = createRequire(import.meta.url)('linnet-onnx/ort');
  const again = await import(`${import.meta.resolve('linnet-onnx/ort')}?again`);
  for (const api of [ort, required, required.default, again]) {
    await assertSum(api.InferenceSession.create(arithmetic()), api);
  }
  assert.equal(env.versions.web, undefined);
});

test('the main entry does not load onnxruntime-common', async () => {
  const loadedBy = (entry) =>
    printedBy(`
      import { createRequire } from 'node:module';
      const require = createRequire(process.cwd() + '/');
      require('${entry}');
      console.log(Object.keys(require.cache).some((path) => path.includes('onnxruntime')));`);
  assert.deepEqual(
    [await loadedBy('linnet-onnx'), await loadedBy('linnet-onnx/ort')],
    ['false', 'true'],
  );
});

test('graphOptimizationLevel turns rewrites off', async () => {
  // Folded into the weight, the scale cancels it; applied afterwards, it meets an overflow.
  const bytes = buildModel({
    inputs: { x: 'float32' },
    initializers: {
      w: { ...vector('float32', [2 ** 64]), dims: [1, 1, 1] },
      scale: vector('float32', [2 ** -64]),
      zero: vector('float32', [0]),
      one: vector('float32', [1]),
    },
    nodes: [
      node('Conv', 'x w', 't'),
      node('BatchNormalization', 't scale zero zero one', 'y', { epsilon: 0 }),
    ],
    outputs: 'y',
  });
  const feeds = { x: new Tensor('float32', [2 ** 100], [1, 1, 1]) };
  for (const [graphOptimizationLevel, y] of [
    ['disabled', Infinity],
    ['basic', 2 ** 100],
  ]) {
    const session = await InferenceSession.create(bytes, { graphOptimizationLevel });
    assert.equal((await session.run(feeds)).y.data[0], y);
  }
});

test('a session describes its values', async () => {
  const session = await InferenceSession.create(arithmetic());
  assert.deepEqual([session.inputNames, session.outputNames], [['x'], ['sum', 'product']]);
  assert.deepEqual(session.inputMetadata, [
    { name: 'x', isTensor: true, type: 'float32', shape: ['batch', 3] },
  ]);
});

test('fetches choose outputs, and fill tensors that are given', async () => {
  const session = await InferenceSession.create(arithmetic());
  assert.deepEqual(Object.keys(await session.run({ x }, ['product'])), ['product']);
  const sum = new Tensor('float32', new Float32Array(3), [1, 3]);
  assert.equal((await session.run({ x }, { sum })).sum, sum);
  assert.deepEqual([...sum.data], [2, 3, 5]);
  const misfit = session.run({ x }, { sum: sum.reshape([3]) });
  await assert.rejects(
    misfit,
    linnetError('INVALID_INPUT', /float32 \[1, 3\], but got float32 \[3\]/),
  );
  await assert.rejects(session.run({ x }, { terminate: true }), /terminate/);
});

for (const [declared, feed] of [
  [{ type: 'float32', dims: [1, 2, 'past', 4] }, new Tensor('float32', [], [1, 2, 0, 4])],
  [{ type: 'int64', dims: [] }, new Tensor('int64', [16000n], [1])],
  ['float16', new Tensor('float16', Uint16Array.of(0x3c00), [1])],
  ['string', new Tensor(['a', 'ü'])],
  ['bool', new Tensor([true, false])],
  ['int4', new Tensor('int4', Uint8Array.of(0x21, 3), [3])],
]) {
  test(`${feed.type} [${feed.dims}] goes in and out`, async () => {
    const session = await InferenceSession.create(identity(declared));
    assert.deepEqual((await session.run({ x: feed })).y, feed);
  });
}

test('an output that is no tensor is refused by name', async () => {
  const nodes = [node('SplitToSequence', 'x', 'parts')];
  const outputs = { parts: { sequence: 'float32' } };
  const session = await InferenceSession.create(buildModel({ inputs: ['x'], nodes, outputs }));
  assert.deepEqual(session.outputMetadata, [{ name: 'parts', isTensor: false }]);
  await assert.rejects(session.run({ x }), linnetError('UNSUPPORTED', /"parts" is not a tensor/));
});

test('freeDimensionOverrides fix dims', async () => {
  const freeDimensionOverrides = { batch: 2 };
  const session = await InferenceSession.create(arithmetic(), { freeDimensionOverrides });
  assert.deepEqual(session.inputMetadata[0].shape, [2, 3]);
  await assert.rejects(session.run({ x }), linnetError('INVALID_INPUT', /batch = 2.*got 1/));
});

test('external data comes from the options, or from beside a path', async (t) => {
  const bytes = arithmetic({ external: { location: 'w.bin' } });
  const data = bytesOf(Float32Array.of(1, 2, 3));
  await assertSum(InferenceSession.create(bytes, { externalData: [{ path: 'w.bin', data }] }));
  const folder = folderWith(t, { 'm.onnx': bytes, 'w.bin': data });
  await assertSum(InferenceSession.create(join(folder, 'm.onnx')));
});

test('other providers run on wasm, with one warning', async (t) => {
  const warn = t.mock.method(console, 'warn', () => {});
  const create = (...executionProviders) =>
    InferenceSession.create(arithmetic(), { executionProviders, enableMemPattern: false });
  await assertSum(create('cpu', 'wasm'));
  assert.equal(warn.mock.callCount(), 0);
  await assertSum(create('webgpu'));
  await assertSum(create({ name: 'webnn' }, 'cuda', 'wasm'));
  assert.equal(warn.mock.callCount(), 1);
});

test("numThreads and proxy are honoured, and the peer's paths ignored", async (t) => {
  const started = startWorkersWith(t);
  const feeds = { x: new Tensor('float32', reversal.x.data, reversal.x.dims) };
  for (const [settings, workers] of [
    [{ numThreads: 1, wasmPaths: '/nowhere/', wasmBinary: new Uint8Array(1) }, 0],
    [{ numThreads: 3 }, 2],
    [{ numThreads: 1, proxy: true }, 1],
  ]) {
    Object.assign(env.wasm, settings);
    const session = await InferenceSession.create(reversal.bytes);
    assert.deepEqual((await session.run(feeds)).y.data, reversal.y.data);
    await session.release();
    assert.equal(started.splice(0).length, workers);
  }
});

test('a numThreads that is no count is not an error, as in the peer', async () => {
  for (const numThreads of ['2', -1, 0, 0.5, Number.NaN, null, 'auto']) {
    Object.assign(env.wasm, { numThreads, proxy: false });
    const session = await InferenceSession.create(reversal.bytes, { intraOpNumThreads: -1 });
    assert.deepEqual(session.outputNames, ['y']);
    await session.release();
  }
});
