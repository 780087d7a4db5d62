import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { load as loadInWorker } from 'linnet-onnx/worker';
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
  const ended = each(started, 'exit');
  assertRight(second, 20);
  await ended;
  assert.equal(started.length, 3);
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
