import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import * as main from 'linnet-onnx';
import { buildModel, node, tensor, vector } from '../support/onnx.js';
import { describeEachEntry } from './entries.js';
import { arithmetic, doubling, ENDLESS, identity, linnetError } from './fixtures.js';

const row = (values) => tensor('float32', [1, 3], values);
const x = [1, 1, 2];
const zeros = buildModel({
  inputs: { shape: 'int64' },
  nodes: [node('ConstantOfShape', 'shape', 'y')],
  outputs: ['y'],
});

describeEachEntry(({ load, inspect }) => {
  async function open(t, bytes, options) {
    const model = await load(bytes, options);
    t.after(() => model.dispose());
    return model;
  }

  test('a model describes itself', async (t) => {
    const { inputs, outputs, metadata } = await open(t, arithmetic());
    assert.deepEqual(inputs, [{ name: 'x', type: 'float32', dims: ['batch', 3] }]);
    assert.deepEqual(outputs[1], { name: 'product', type: 'float32', dims: null });
    assert.equal(metadata.producerName, 'linnet-tests');
    assert.deepEqual(metadata.opsets, { 'ai.onnx': 21 });
    assert.deepEqual(metadata.properties, { author: 'Ünï "quoted"' });
  });

  test('inspect describes a model that load refuses', async () => {
    const bytes = buildModel({
      inputs: { x: { sequence: { type: 'int8', dims: [-1, 2] } } },
      initializers: { w: vector('float32', [1, 2, 3]) },
      nodes: [node('my.Op', 'x', 'a'), node('Add', 'a w', 'b'), node('Unheard', 'b', 'y')],
      outputs: ['y'],
    });
    const { inputs, operators, unsupported, weightBytes, opsets } = await inspect(bytes);
    assert.deepEqual(inputs, [{ name: 'x', type: 'sequence<int8>', dims: [null, 2] }]);
    assert.equal(operators.find(({ name }) => name === 'Add').count, 1);
    assert.deepEqual(unsupported.map(({ name }) => name).sort(), ['Op', 'Unheard']);
    assert.deepEqual([weightBytes, opsets], [12, { 'ai.onnx': 21, my: 1 }]);
    await assert.rejects(load(bytes), linnetError('UNSUPPORTED', /^(?=.*Op \(my)(?=.*Unheard)/));
  });

  test('run gives every output, or those asked for', async (t) => {
    const model = await open(t, arithmetic());
    assert.deepEqual(await model.run({ x }), { sum: row([2, 3, 5]), product: row([1, 2, 6]) });
    assert.deepEqual(await model.run({ x }, { outputs: ['sum'] }), { sum: row([2, 3, 5]) });
  });

  test('profile lists the nodes that ran', async (t) => {
    const model = await open(t, arithmetic(), { optimize: false });
    const [add, ...others] = await model.profile({ x }, { outputs: ['sum'] });
    assert.deepEqual([add.name, add.operator, add.calls, others], ['add', 'Add', 1, []]);
    assert.deepEqual([add.inputs, add.outputs], [[[1, 3], [3]], [[1, 3]]]);
    assert.ok(add.milliseconds >= 0);
  });

  test('a wrong call is refused, and the next one works', async (t) => {
    const model = await open(t, arithmetic());
    for (const [feeds, options, message] of [
      [{}, {}, /input "x" is missing/],
      [{}, { outputs: ['sum'] }, /input .x. is missing/],
      [{ x, z: 1 }, {}, /no input "z"; its inputs are "x"/],
      [{ x }, { outputs: ['z'] }, /no output "z"; its outputs are "sum", "product"/],
      [{ x }, { outputs: 'sum' }, /expected an array of names/],
      [{ x }, { signal: {} }, /expected an AbortSignal/],
      [[x], {}, /expected an object of feeds by input name, but got an Array/],
      [null, {}, /but got null/],
      [{ x: () => x }, {}, /Function|cannot be sent/],
    ]) {
      await assert.rejects(model.run(feeds, options), linnetError('INVALID_INPUT', message));
    }
    assert.deepEqual((await model.run({ x })).sum, row([2, 3, 5]));
  });

  test('a feed overrides an initializer for one run', async (t) => {
    const inputs = { x: 'float32', w: 'float32' };
    const initializers = { w: vector('float32', [10]) };
    const nodes = [node('Add', 'x w', 'y')];
    const model = await open(t, buildModel({ inputs, initializers, nodes, outputs: ['y'] }));
    assert.deepEqual(model.inputs.length, 1);
    assert.deepEqual((await model.run({ x: [1], w: [2] })).y, vector('float32', [3]));
    assert.deepEqual((await model.run({ x: [1] })).y, vector('float32', [11]));
  });

  test('a signal stops an endless loop, and queued runs see their feeds as they were', async (t) => {
    const model = await open(t, doubling);
    const [running, waiting] = [new AbortController(), new AbortController()];
    const data = Float32Array.of(1);
    const endless = model.run({ trips: ENDLESS, x: data }, { signal: running.signal });
    const dropped = model.run({ trips: ENDLESS, x: data }, { signal: waiting.signal });
    const queued = [1, 2, 3].map((trips) => {
      data[0] = trips;
      return model.run({ trips, x: { data, dims: [1] } });
    });
    data[0] = 0;

    waiting.abort('not this one');
    await assert.rejects(dropped, (reason) => reason === 'not this one');
    await sleep(20);
    running.abort();
    await assert.rejects(endless, { name: 'AbortError' });
    const results = await Promise.all(queued);
    assert.deepEqual(
      results.map(({ y }) => y.data[0]),
      [2, 8, 24],
    );
    await assert.rejects(model.run({}, { signal: running.signal }), { name: 'AbortError' });
  });

  test('dispose rejects running, queued and later runs, and is harmless twice', async () => {
    const model = await load(doubling);
    const runs = [0, 1, 2].map(() => model.run({ trips: ENDLESS, x: [1] }));
    await sleep(20);
    model.dispose();
    model[Symbol.dispose]();
    runs.push(model.run({ trips: 1, x: [1] }));
    await Promise.all(runs.map((run) => assert.rejects(run, linnetError('DISPOSED', /disposed/))));
  });

  test('maxMemory holds in load and in runs, and the model stays usable', async (t) => {
    const outOfMemory = linnetError('OUT_OF_MEMORY', /memory/);
    await assert.rejects(load(arithmetic(), { maxMemory: 100 }), outOfMemory);
    const model = await open(t, zeros, { maxMemory: 8e6 });
    await assert.rejects(model.run({ shape: [2.1e6] }), outOfMemory);
    assert.equal((await model.run({ shape: [1.5e6] })).y.data.length, 1.5e6);
  });

  test('options that make no sense are refused', async () => {
    for (const [name, value] of [
      ['threads', 0],
      ['threads', '2'],
      ['maxMemory', NaN],
      ['optimize', 'false'],
      ['onProgress', 5],
      ['signal', new AbortController()],
      ['externalData', [{ path: 'w.bin', data: 'w.bin' }]],
    ]) {
      const refusal = linnetError('INVALID_INPUT', RegExp(`^option ${name}: expected`));
      await assert.rejects(load(zeros, { [name]: value }), refusal);
    }
    await assert.rejects(load(zeros, null), linnetError('INVALID_INPUT', /^options: .*got null/));
  });
});

test('a queued Buffer is copied, though its own slice is a view', async () => {
  const inputs = { x: 'uint8', trips: 'int64' };
  const body = { inputs: 'i go a', nodes: [], outputs: 'go a' };
  const nodes = [node('Loop', 'trips _ x', 'y', { body })];
  const model = await main.load(buildModel({ inputs, nodes, outputs: ['y'] }));
  const bytes = Buffer.of(5);
  const endless = model.run({ trips: ENDLESS, x: bytes }, { signal: AbortSignal.timeout(1) });
  const queued = model.run({ trips: 1, x: bytes });
  bytes[0] = 0;
  assert.throws(() => model.runSync({ trips: 1, x: bytes }), linnetError('RUN_FAILED', /runSync/));
  await assert.rejects(endless, { name: 'TimeoutError' });
  assert.deepEqual((await queued).y.data, Uint8Array.of(5));
});

test('a feed that does not fit in memory leaves nothing behind', async () => {
  const model = await main.load(identity({ sequence: 'uint8' }), { maxMemory: 4e6 });
  const item = new Uint8Array(1.5e6);
  for (let i = 0; i < 3; i++) {
    const tooMany = () => model.runSync({ x: [item, item, item] });
    assert.throws(tooMany, linnetError('OUT_OF_MEMORY', /memory/));
  }
  assert.equal(model.runSync({ x: [item, item] }).y.length, 2);
});

test('a model is not a plain object, so reactive frameworks do not wrap it', async () => {
  assert.equal(String(await main.load(arithmetic())), '[object LinnetModel]');
});

test('a trap closes that model and no other', async (t) => {
  const other = await main.load(arithmetic());
  const { instantiate } = WebAssembly;
  t.mock.method(WebAssembly, 'instantiate', async (...parameters) => {
    const { exports } = await instantiate(...parameters);
    return { exports: { ...exports, resume: () => exports.tensorRank(-1) } };
  });
  const model = await main.load(arithmetic());
  const crashed = linnetError('RUN_FAILED', /crashed \(.*out of bounds.*load the model again/);
  await assert.rejects(model.run({ x }), crashed);
  assert.throws(() => model.runSync({ x }), crashed);
  assert.deepEqual(other.runSync({ x }).sum, row([2, 3, 5]));
});
