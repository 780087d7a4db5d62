import assert from 'node:assert/strict';
import { test } from 'node:test';
import { describeEachEntry } from './entries.js';
import { arithmetic } from './fixtures.js';

const feeds = { x: [1, 1, 1] };

describeEachEntry(({ load, inspect }) => {
  test('a misspelt option gets one warning, and the call goes on', async (t) => {
    const warn = t.mock.method(console, 'warn', () => {});
    for (let round = 0; round < 2; round++) {
      await inspect(arithmetic(), { onprogress() {} });
      const model = await load(arithmetic(), { thread: 1 });
      assert.deepEqual(Object.keys(await model.run(feeds, { output: ['sum'] })), [
        'sum',
        'product',
      ]);
      await model.profile(feeds, { signals: null });
      await model.run(feeds, ['sum']);
      model.dispose();
    }
    const messages = warn.mock.calls.map((call) => call.arguments[0]);
    const expected = [/"onprogress".*onProgress/, /"thread".*threads/, /"output"/, /"signals"/];
    assert.equal(messages.length, 5);
    for (const [at, pattern] of [...expected, /an Array/].entries())
      assert.match(messages[at], pattern);
  });

  test('known options get none', async (t) => {
    const warn = t.mock.method(console, 'warn', () => {});
    const { signal } = new AbortController();
    const options = { threads: 1, optimize: true, maxMemory: 1e8, externalData: {}, signal };
    Object.assign(options, { device: 'cpu', operators: {}, cache: false, wasm: undefined });
    await inspect(arithmetic(), options);
    const model = await load(arithmetic(), options);
    await model.run(feeds, { outputs: ['sum'], keep: [], signal });
    model.dispose();
    assert.equal(warn.mock.callCount(), 0);
  });
});
