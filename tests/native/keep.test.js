// Kept tensors and waiting steps under the sanitizers, with each allocation failed in turn.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { genai, VOCABULARY } from '../generate/models.js';
import { SPELLINGS } from '../generate/switching-models.js';
import { CACHE_KINDS, cacheModel } from '../support/caches.js';
import { assertClose, tensor } from '../support/onnx.js';
import { echoingLoop } from './echoing-loop.js';
import { loadNatively } from './engine.js';
import { assertSurvivesFailures } from './exhaust.js';

// The run whose cache each one goes on from: in place, from an older view, and out of room.
const PARENTS = [-1, 0, 0, 1, 3, 4];

for (const kind of CACHE_KINDS) {
  test(`a kept cache of ${kind} is right, and survives each failed allocation`, async () => {
    for (const type of ['float32', 'float16']) {
      const { bytes, keep, start, rows, feeds } = cacheModel(kind, type);
      const model = await loadNatively(bytes);
      const copied = { [-1]: start(2) };
      const runs = [];
      for (const [run, parent] of PARENTS.entries()) {
        const x = rows();
        copied[run] = await model.run(feeds(copied[parent], x));
        const kept = keep.map((output) => [
          output,
          { run: parent, output, dims: copied[parent][output].dims },
        ]);
        runs.push(feeds(parent < 0 ? copied[parent] : Object.fromEntries(kept), x));
      }
      assertClose(await model.run(runs), copied[PARENTS.length - 1]);
      await model.dispose();
      for (const device of ['cpu', 'gpu']) {
        assert.ok(
          (await assertSurvivesFailures(bytes, runs, `${type} on ${device}`, { device })) > 50,
        );
      }
    }
  });
}

test('a sliding window that starts empty survives each failed allocation', async () => {
  const attention = { local_window_size: 3, sliding_window_cache: 1 };
  const bytes = genai('float32', VOCABULARY, { attention });
  const step = (run, before, count) => {
    const past = (kind) => {
      const dims = [1, 2, Math.min(before, 3), 8];
      return before
        ? { run: run - 1, output: `present.0.${kind}`, dims }
        : tensor('float32', dims, []);
    };
    return {
      input_ids: tensor('int64', [1, count], (at) => before + at),
      attention_mask: tensor('int64', [1, before + count], () => 1),
      'past_key_values.0.key': past('key'),
      'past_key_values.0.value': past('value'),
    };
  };
  const runs = [step(0, 0, 2), ...[2, 3, 4, 5, 6, 7].map((before) => step(before - 1, before, 1))];
  for (const device of ['cpu', 'gpu']) {
    assert.ok((await assertSurvivesFailures(bytes, runs, device, { device })) > 50);
  }
});

test('finding the length switches of a decoder survives each failed allocation', async () => {
  const bytes = SPELLINGS['dynamic NTK scaling inside an If'](1);
  const [row, empty] = [tensor('int64', [1, 2], [1, 1]), tensor('float32', [1, 2, 0, 8], [])];
  const feeds = {
    input_ids: row,
    attention_mask: row,
    position_ids: row,
    'past_key_values.0.key': empty,
    'past_key_values.0.value': empty,
  };
  assert.ok((await assertSurvivesFailures(bytes, feeds, 'a switch in a branch')) > 50);
});

test("waits for the embedder's operator survive each failed allocation", async () => {
  const { bytes, feeds } = echoingLoop;
  const model = await loadNatively(bytes);
  assertClose(await model.run(feeds), {
    y: tensor('float16', [3, 2], [-1, -4, -2, -5, -3, -6]),
    texts: tensor('string', [3, 1], ['a', 'a', 'a']),
  });
  await model.dispose();
  for (const device of ['cpu', 'gpu']) {
    assert.ok((await assertSurvivesFailures(bytes, [feeds, feeds], device, { device })) > 50);
  }
});
