import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { load } from 'linnet-onnx';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { buildModel, node } from '../support/onnx.js';
import { badStack, runUntilFailure, startWorkersWith } from './faulty-workers.js';
import { arithmetic, doubling, ENDLESS, linnetError, printedBy, reversal } from './fixtures.js';

const { bytes, x, y } = reversal;

async function open(t, threads) {
  const model = await load(bytes, { threads });
  t.after(() => model.dispose());
  return model;
}

function assertRight(model, times = 5) {
  for (let i = 0; i < times; i++) assert.deepEqual(model.runSync({ x }).y, y);
}

/** Pool workers do not keep Node alive, so hold on to them while waiting. */
function each(workers, event) {
  for (const worker of workers) worker.ref();
  return Promise.all(workers.map((worker) => new Promise((done) => worker.once(event, done))));
}

test('small models, and models with one thread, start no worker', async (t) => {
  const started = startWorkersWith(t);
  (await load(arithmetic(), { threads: 4 })).runSync({ x: [1, 2, 3] });
  assertRight(await open(t, 1));
  assert.equal(started.length, 0);
});

test('models share workers, and disposing of one leaves the others running', async (t) => {
  const started = startWorkersWith(t);
  const first = await open(t, 3);
  assertRight(first);
  await each(started, 'message');
  const second = await open(t, 2);
  for (let i = 0; i < 10; i++) assertRight(i % 2 ? first : second, 1);
  assert.equal(started.length, 2);

  first.dispose();
  for (let i = 0; i < 20; i++) {
    const passing = await open(t, 3);
    assertRight(passing, 1);
    passing.dispose();
    assertRight(second, 1);
  }
  await sleep(1500); // longer than workers give their host to collect the memories
  assertRight(second);
  assert.equal(started.length, 2);
});

test('workers whose host does not collect a disposed model are ended', async (t) => {
  const hoard =
    'const { Instance } = WebAssembly, all = []; WebAssembly.Instance = function (...a) { return all[all.push(new Instance(...a)) - 1]; }';
  const started = startWorkersWith(t, hoard);
  const model = await open(t, 2);
  assertRight(model);
  const staying = await open(t, 2);
  assertRight(staying);
  model.dispose();
  await each(started, 'exit');
  assertRight(staying);
  assert.equal(started.length, 2);
});

test('workers that are left with no model end after a while', async (t) => {
  const started = startWorkersWith(t);
  const model = await open(t, 2);
  assertRight(model);
  model.dispose();
  await each(started, 'exit');
  assert.equal(started.length, 1);
});

test('many jobs wake the workers, though each is too small to', async (t) => {
  const started = startWorkersWith(t);
  const chain = (length) =>
    buildModel({
      inputs: { v0: 'float32' },
      nodes: Array.from({ length }, (_, i) => node('Softmax', `v${i}`, `v${i + 1}`)),
      outputs: [`v${length}`],
    });
  const v0 = { dims: [200, 200], data: new Float32Array(40000) };
  for (const [length, workers] of [
    [2, 0],
    [100, 1],
  ]) {
    const model = await load(chain(length), { threads: 2 });
    for (let i = 0; i < 30; i++) model.runSync({ v0 });
    assert.equal(started.length, workers);
    model.dispose();
  }
});

test('a worker that is killed between jobs is replaced', async (t) => {
  const started = startWorkersWith(t);
  const model = await open(t, 2);
  assertRight(model);
  await each(started, 'message');
  await started[0].terminate();
  assertRight(model);
  assert.equal(started.length, 2);
});

test('a worker that traps in a piece of work fails that model alone', async (t) => {
  startWorkersWith(t, badStack());
  const model = await open(t, 2);
  const died = linnetError('RUN_FAILED', /a worker thread died.*load the model again/);
  await assert.rejects(runUntilFailure(model, { x }), died);
  startWorkersWith(t);
  assertRight(await open(t, 2));
});

test("a model's worker that dies rejects its pending runs", async (t) => {
  const started = startWorkersWith(t);
  const model = await loadInWorker(doubling);
  const runs = [0, 1].map(() => model.run({ trips: ENDLESS, x: [1] }));
  started[0].terminate();
  const died = linnetError('RUN_FAILED', /worker died/);
  await Promise.all(runs.map((run) => assert.rejects(run, died)));
  await assert.rejects(model.run(), died);
});

for (const entry of ['linnet-onnx', 'linnet-onnx/worker']) {
  test(`Node exits by itself with a live model of ${entry}`, async () => {
    const printed = await printedBy(`
      import { load } from '${entry}';
      import { reversal } from './tests/api/fixtures.js';
      const model = await load(reversal.bytes, { threads: 2 });
      for (let i = 0; i < 30; i++) await model.run({ x: reversal.x });
      console.log((await model.run({ x: reversal.x })).y.data[0]);`);
    assert.equal(Number(printed), y.data[0]);
  });
}

// Last, because the pool does not try again.
test('where workers fail to start, models run on one thread', async (t) => {
  const started = startWorkersWith(t, 'throw new Error("no workers here")');
  const model = await open(t, 2);
  assertRight(model);
  started[0].ref();
  await once(started[0], 'error');
  assertRight(model);
  assert.equal(started.length, 1);
});
