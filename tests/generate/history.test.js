// The caches that a model remembers from turn to turn.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { forget, generate } from 'linnet-onnx/generate';
import { load as loadInWorker } from 'linnet-onnx/worker';
import { onGpu } from '../support/binaries.js';
import { genai, optimum } from './models.js';
import {
  assertAsPlain,
  collect,
  open,
  plainFeeds,
  plainModel,
  promptOf,
  watched,
} from './plain.js';

const MODELS = {
  'a KV cache': genai(),
  'a recurrent state': optimum('float32', { hasState: true }),
};

for (const [name, bytes] of Object.entries(MODELS)) {
  test(`${name} outlasts a break, an abort and side prompts`, async (t) => {
    const [model, plain] = [watched(await open(t, bytes)), await plainModel(t, bytes)];
    let chat = promptOf(100);
    const nextTurn = async () => {
      model.read();
      chat = await assertAsPlain(model, plain, [...chat, 1, 2], { maxTokens: 1 });
      return model.read();
    };
    for await (const token of generate(model, chat)) if (chat.push(token) > 102) break;
    assert.equal(await nextTurn(), 3);

    const controller = new AbortController();
    const onToken = ({ token }) => chat.push(token) % 3 || controller.abort(new Error('enough'));
    chat.push(4);
    await assert.rejects(
      collect(generate(model, chat, { signal: controller.signal, onToken })),
      /enough/,
    );
    assert.equal(await nextTurn(), 3);

    for (const side of [
      () => promptOf(30),
      () => [...chat.slice(0, 10), ...promptOf(9)],
      () => [...chat, 7, 8, 9],
    ]) {
      await collect(generate(model, side(), { maxTokens: 4 }));
      assert.ok((await nextTurn()) <= 3);
    }
    // The last answer is asked for again.
    await assertAsPlain(model, plain, chat.slice(0, -1), { maxTokens: 1 });
    assert.equal(model.read(), 1);
    forget(model);
    assert.equal(await nextTurn(), chat.length - 1);
  });
}

test('only the latest eight texts are remembered', async (t) => {
  const model = watched(await open(t, genai()));
  const read = (first) =>
    collect(generate(model, [first, 1, 2, 3], { maxTokens: 1 })).then(model.read);
  for (let first = 0; first < 9; first++) await read(first);
  assert.deepEqual([await read(1), await read(0)], [1, 4]);
});

for (const loader of onGpu ? [] : [load, loadInWorker]) {
  test(`remembered caches give way to a plain run${loader === load ? '' : ', in a worker'}`, async (t) => {
    const fits = async (maxMemory, chats) => {
      const model = await open(t, genai(), { maxMemory }, loader);
      for (let first = 0; first < chats; first++) {
        await collect(generate(model, [first, ...promptOf(700)], { maxTokens: 1 }));
      }
      await model.run(plainFeeds(model, promptOf(1000)));
    };
    await assert.rejects(fits(0.5 * 2 ** 20, 0), { code: 'OUT_OF_MEMORY' });
    await fits(1.25 * 2 ** 20, 8);
  });
}
