// Workers that pause or die with a piece of work half done, in place.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { buildModel, node } from '../support/onnx.js';
import { inMidPiece, startWorkersWith } from './faulty-workers.js';
import { linnetError } from './fixtures.js';

// Softmax writes over its input, and gives something else if any of it is done twice.
const bytes = buildModel({
  inputs: { x: 'float32' },
  nodes: [node('Softmax', 'x', 'a'), node('Softmax', 'a', 'y')],
  outputs: ['y'],
});
// The same after nodes that only pass a large tensor on, which makes the engine read its clock.
const afterWarmUp = buildModel({
  inputs: { x: 'float32', warmUp: 'float32' },
  nodes: [
    node('Flatten', 'warmUp', 'w1'),
    node('Flatten', 'w1', 'w2'),
    node('Softmax', 'x', 'a'),
    node('Softmax', 'a', 'y'),
  ],
  outputs: ['w2', 'y'],
});
const feed = () => ({
  dims: [2000, 300],
  data: Float32Array.from({ length: 600000 }, (_, i) => (i * 7) % 13),
});
const x = feed();
const { y } = (await load(bytes, { threads: 1 })).runSync({ x });

const [INTERRUPTED, GO_ON] = [0, 1];
const announce = `const flags = require('node:worker_threads').workerData; Atomics.add(flags, ${INTERRUPTED}, 1)`;
const PAUSE = `Atomics.wait(flags, ${GO_ON}, 0)`;

/** A model whose first worker does `interruption`. */
async function troubled(t, interruption, { source = bytes, ...options } = {}) {
  const flags = new Int32Array(new SharedArrayBuffer(8));
  const prelude = inMidPiece(`${announce}; if (flags[${INTERRUPTED}] === 1) ${interruption}`);
  const started = startWorkersWith(t, prelude, flags);
  const model = await load(source, { threads: 2, ...options });
  t.after(() => model.dispose());
  /** Runs until `count` workers have been in mid-piece. */
  async function runUntil(count, run = () => model.runSync({ x })) {
    for (const deadline = Date.now() + 60e3; Atomics.load(flags, INTERRUPTED) < count; ) {
      assert.ok(Date.now() < deadline, 'no worker took a piece');
      assert.deepEqual((await run()).y, y);
    }
  }
  return { model, started, flags, runUntil };
}

test('a slow worker is waited for, asleep, and kept', async (t) => {
  const { model, started, runUntil } = await troubled(t, 'sleep(1000)');
  let cpu;
  await runUntil(1, () => {
    const before = process.cpuUsage();
    const outputs = model.runSync({ x });
    cpu = process.cpuUsage(before);
    return outputs;
  });
  assert.ok(cpu.user + cpu.system < 400e3, `waiting took ${cpu.user + cpu.system} µs of CPU`);
  assert.equal(started.length, 1);
});

test('a worker that dies in mid-piece fails no run, and is replaced', async (t) => {
  const { started, runUntil } = await troubled(t, 'process.exit()');
  await runUntil(2);
  assert.equal(started.length, 2);
});

test('a paused worker that goes on much later harms no run', async (t) => {
  const { model, started, flags, runUntil } = await troubled(t, PAUSE);
  model.runSync({ x });
  // As in a browser, where a worker outlives terminate() by seconds.
  const [late] = started;
  t.mock.method(late, 'terminate', () => {});
  await runUntil(2);
  late.ref();
  const ended = once(late, 'exit');
  Atomics.store(flags, GO_ON, 1);
  Atomics.notify(flags, GO_ON);
  for (let i = 0; i < 20; i++) assert.deepEqual(model.runSync({ x }).y, y);
  await ended;
  assert.deepEqual(model.runSync({ x }).y, y);
});

/** A run that lets the event loop turn before its first shared job, and whose feed changes meanwhile. */
function runWithTurn(t, model, changing) {
  let seconds = 0;
  const clock = t.mock.method(process, 'uptime', () => seconds++);
  const run = model.run({ x: changing, warmUp: new Float32Array(300000) });
  clock.mock.restore();
  changing.data.fill(0);
  return run;
}

test('a run that is done again uses the feeds as they were at the call', async (t) => {
  const { model, runUntil } = await troubled(t, PAUSE, { source: afterWarmUp, optimize: false });
  await runUntil(1, () => runWithTurn(t, model, feed()));
});

test('a run whose feeds are too large to keep waits longer, and fails alone', async (t) => {
  const { model, runUntil } = await troubled(t, PAUSE, { source: afterWarmUp, optimize: false });
  const { wait } = Atomics;
  t.mock.method(Atomics, 'wait', (words, index, seen, ms) => wait(words, index, seen, ms / 20));
  const large = { dims: [15000, 300], data: new Float32Array(4500000) };
  await assert.rejects(
    async () => {
      for (let i = 0; i < 500; i++) await runWithTurn(t, model, large);
    },
    linnetError('RUN_FAILED', /worker thread stopped.*run it again/),
  );
  await runUntil(2, () => runWithTurn(t, model, feed()));
});

test('where a thread may not sleep, it still outlasts a paused worker', async (t) => {
  t.mock.method(Atomics, 'wait', () => {
    throw new TypeError('Atomics.wait cannot be called in this context');
  });
  await (await troubled(t, PAUSE, { maxMemory: 8 * 2 ** 20 })).runUntil(2);
});
