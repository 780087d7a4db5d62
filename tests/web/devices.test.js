// The menu of devices in Race and Playground. Chromium's adapter here is SwiftShader.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as models from './models.js';
import { feed, isFirefox, outcome, textsOf } from './site.js';
import { visit } from './visit.js';

const skip = isFirefox();

async function raceOnAdapter(t, before) {
  const page = await visit(t, 'index', { before });
  await page.setInputFiles('#file', models.sum);
  await page.selectOption('#device', 'gpu');
  return [page, await outcome(page), await textsOf(page, '.verdict')];
}

test("a software adapter's race compares answers, and shows no time", { skip }, async (t) => {
  const fetched = [];
  const before = (blank) => blank.on('request', (request) => fetched.push(request.url()));
  const [page, words, verdicts] = await raceOnAdapter(t, before);
  assert.deepEqual(await textsOf(page, '#device option'), ['CPU', 'Software adapter']);
  assert.match(words, /on a software adapter/);
  assert.match(verdicts.join(), /^Not a GPU,Not a GPU,\d+× smaller,The same answer$/);
  assert.doesNotMatch(await page.innerText('#results'), /\d m?s\b/);
  for (const file of ['linnet/gpu.js', 'ort.webgpu.min.mjs']) {
    assert.ok(
      fetched.some((url) => url.endsWith(file)),
      file,
    );
  }
});

test('an adapter that says it is a GPU is named, and timed', { skip }, async (t) => {
  const claimToBeGpu = () =>
    Object.defineProperty(GPUAdapter.prototype, 'info', {
      value: { vendor: 'acme', architecture: 'x1', isFallbackAdapter: false },
    });
  const [, words, verdicts] = await raceOnAdapter(t, (blank) => blank.addInitScript(claimToBeGpu));
  assert.match(words, /on the GPU \(acme x1\)/);
  assert.match(verdicts[0], /× (faster|slower)/);
});

/** Runs in the page: negates the feeds of one engine on the GPU, so that its answer is wrong. */
function spoilOnGpu(engine) {
  const { postMessage } = Worker.prototype;
  Worker.prototype.postMessage = function (entry, ...rest) {
    const sent =
      entry?.engine === engine && entry.device === 'gpu' ? structuredClone(entry) : entry;
    for (const { data } of sent === entry ? [] : Object.values(sent.feeds))
      data.set(data.map((value) => -value));
    postMessage.call(this, sent, ...rest);
  };
}

for (const engine of ['Linnet', 'onnxruntime-web']) {
  test(`the race says so if ${engine} strays from the CPU's answer`, { skip }, async (t) => {
    const [, , verdicts] = await raceOnAdapter(t, (blank) =>
      blank.addInitScript(spoilOnGpu, engine),
    );
    assert.equal(verdicts[3], `${engine} strays from the CPU's answer`);
  });
}

test("on Silero, Linnet's answer is that of the CPU", { skip }, async (t) => {
  const page = await visit(t, 'index');
  await page.selectOption('#model', 'Voice activity (Silero)');
  await page.selectOption('#device', 'gpu');
  await outcome(page);
  const [, , , verdict] = await textsOf(page, '.verdict');
  t.diagnostic(verdict);
  assert.match(verdict, /^(The same answer|onnxruntime-web strays)/);
});

test('the playground changes device, and keeps its inputs', { skip }, async (t) => {
  const page = await visit(t, 'playground');
  await page.setInputFiles('#file', models.negation(3));
  await outcome(page);
  await feed(page, 0, 'Typed', '1, -2, 3');
  for (const [device, words] of [
    ['gpu', /on a software adapter/],
    ['cpu', /on the CPU/],
  ]) {
    await page.selectOption('#device', device);
    assert.match(await outcome(page), words);
    assert.match(await page.innerText('#outputs'), /-1,?\s+2,?\s+-3/);
    assert.equal(/GPU/.test(await page.innerText('#nodes')), device === 'gpu');
  }
});

test('without an adapter the menu says so', async (t) => {
  const before = (blank) => blank.addInitScript(() => delete Navigator.prototype.gpu);
  const page = await visit(t, 'playground', { before });
  assert.equal(await page.textContent('#device option:disabled'), 'No GPU found');
});
