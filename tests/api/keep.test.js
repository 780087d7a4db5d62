import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { load as loadHere } from 'linnet-onnx';
import { describeEachEntry } from './entries.js';
import { append, appending, testKeeping } from './keep-suite.js';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

describeEachEntry(({ load }) => {
  testKeeping(load);

  test('a forgotten tensor is freed when it is collected', async () => {
    using model = await load(appending, { maxMemory: 12 * 2 ** 20, threads: 1 });
    const held = [];
    const hold = async () => void held.push(await append(model, new Float32Array(2 ** 20), [1]));
    await hold();
    await assert.rejects(hold(), { code: 'OUT_OF_MEMORY' });
    held.pop();
    for (let round = 0; round < 3; round++) await setTimeout(10, collect());
    await hold();
  });
});

test('runSync keeps outputs too', async () => {
  using model = await loadHere(appending);
  const step = (past, x) => model.runSync({ past, x, at: 0 }, { keep: ['present'] }).present;
  const last = step(step(step([1], [2]), [3]), [4]);
  assert.deepEqual([...(await last.read()).data], [1, 2, 3, 4]);
});
