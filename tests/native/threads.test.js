import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { assertClose } from '../support/compare.js';
import { feedsOf, modelNamed, modelPath } from '../support/models.js';
import { loadNatively } from './engine.js';
import { layeredModel, mobileBlock } from './layered-model.js';

async function assertSameOnAnyThreads({ bytes, feeds }) {
  let expected;
  for (const threads of [undefined, 2, 5]) {
    const model = await loadNatively(bytes, { threads });
    const runs = [await model.run(feeds), await model.run(feeds)];
    await model.dispose();
    expected ??= runs[0];
    for (const outputs of runs) assertClose(outputs, expected);
  }
}

test('the thread pool is clean under ThreadSanitizer in a layered model', () =>
  assertSameOnAnyThreads(layeredModel(24)));

test('bands on one thread give what whole layers give on several', () =>
  assertSameOnAnyThreads(mobileBlock()));

test('the thread pool is clean under ThreadSanitizer in a real model', async () =>
  assertSameOnAnyThreads({
    bytes: readFileSync(await modelPath('ppocr-cls')),
    feeds: feedsOf(modelNamed('ppocr-cls')),
  }));
