// The demo's race.
import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { test } from 'node:test';
import { modelPath } from '../../samples/models.js';
import { formatBytes } from '../../web/shared/format.ts';
import * as models from './models.js';
import { assertFitsPhone, drop, feed, outcome, paint, retype, textsOf, upload } from './site.js';
import { visit } from './visit.js';

const amountsOf = (page, title) => textsOf(page, `.measure:has(h2:text-is("${title}")) .amount`);
const verdictsOf = (page) => textsOf(page, '.verdict');

test('the race measures both engines, on a host without isolation', async (t) => {
  const page = await visit(t, 'index', { host: 'plain' });
  assert.match(await outcome(page), /10\.8 MB model on 1 thread/);
  assert.deepEqual(await textsOf(page, '#threads option'), ['1']);
  assert.match(
    (await verdictsOf(page)).join(),
    /^[\d.]+× (faster|slower),[\d.]+× (sooner|later),\d+× smaller,The same answer$/,
  );
  const sizeOf = (folder, ...files) =>
    formatBytes(files.reduce((sum, file) => sum + statSync(`${folder}/${file}`).size, 0));
  const peer = ['ort.wasm.min.mjs', 'ort-wasm-simd-threaded.mjs', 'ort-wasm-simd-threaded.wasm'];
  assert.deepEqual(await amountsOf(page, 'Engine download'), [
    sizeOf('dist', 'index.js', 'linnet-relaxed.wasm'),
    sizeOf('node_modules/onnxruntime-web/dist', ...peer),
  ]);
  await assertFitsPhone(page);

  await page.setInputFiles('#file', upload('empty.onnx', ''));
  assert.match(await outcome(page, 'failed'), /^That could not be opened: .*empty/);
  assert.deepEqual(await verdictsOf(page), ['–', '–', '–', '–']);
});

test("the race takes the visitor's model, with threads where there is isolation", async (t) => {
  const page = await visit(t, 'index', {
    before: (blank) =>
      blank.addInitScript(() =>
        Object.defineProperty(navigator, 'hardwareConcurrency', { value: 2 }),
      ),
  });
  await page.setInputFiles('#file', models.fullOfMarkup);
  await page.selectOption('#threads', '2');
  assert.match(await outcome(page), /bytes model on 2 threads/);
  assert.deepEqual(await amountsOf(page, 'Output distance'), ['0.0e+0']);
  assert.ok((await page.innerText('#results')).includes(models.markup('output')));
  assert.equal(await page.locator('.markup').count(), 0);

  await page.setInputFiles('#file', models.halfPrecision);
  await outcome(page);
  assert.deepEqual(await amountsOf(page, 'Output distance'), ['0.0e+0']);
});

test('every sample gets real inputs, and ends in the same answer', async (t) => {
  const page = await visit(t, 'index', { host: 'plain' });
  const titles = await textsOf(page, '#model option');
  assert.equal(titles.length, 4);
  for (const title of titles) {
    await page.selectOption('#model', title);
    assert.doesNotMatch(await outcome(page), /guess/);
    assert.equal((await verdictsOf(page))[3], 'The same answer', title);
    assert.doesNotMatch(await page.innerText('#results'), /rounds to 8 bits/);
    assert.match(await page.locator('fieldset select').first().inputValue(), /^(Sample|Typed)/);
  }
});

test("the inputs of the visitor's model are guessed aloud, and can be set", async (t) => {
  const page = await visit(t, 'index');
  await page.setInputFiles('#file', await modelPath('silero-vad-v5'));
  assert.match(await outcome(page), /inputs are guesses/);
  assert.equal((await verdictsOf(page))[3], 'The same answer');

  const again = () => page.getByRole('button', { name: 'Race with these' }).click();
  await feed(page, 2, 'Typed', '44100');
  await again();
  assert.match(await outcome(page, 'failed'), /^Check input "sr"/);

  for (const model of [models.framing('audio'), models.whisperLike]) {
    await page.setInputFiles('#file', model);
    assert.match(await outcome(page), /inputs are guesses/);
  }
  await page.setInputFiles('#file', models.framing('x'));
  assert.match(await outcome(page, 'failed'), /"x" \[1, 16\], which this page guessed/);
  await retype(page.getByLabel('length'), '800');
  await again();
  assert.doesNotMatch(await outcome(page), /guess/);

  await page.setInputFiles('#file', [models.weightsFile, models.withExternalData('weights.bin')]);
  await outcome(page);
  assert.equal((await verdictsOf(page))[3], 'The same answer');
});

test('a model that onnxruntime-web cannot give the outputs of gets a sentence', async (t) => {
  const page = await visit(t, 'index');
  for (const [model, message] of [
    [models.splitting, /^"parts" is a sequence<int64>, and onnxruntime-web has only tensors/],
    [models.undeclaredSequence, /^"parts" is a sequence, and/],
    [models.classifier, /^"scores" is a sequence, and/],
    [models.identity('complex64'), /^"x" is a complex64, and onnxruntime-web lacks that type/],
  ]) {
    await page.setInputFiles('#file', model);
    assert.match(await outcome(page, 'failed'), message);
  }
});

test('values can be dropped on an input or beside it, and the model stays', async (t) => {
  const page = await visit(t, 'index');
  const flags = models.rawNpy('|b1', 2, Uint8Array.of(1, 0));
  await page.setInputFiles('#file', [models.identity({ type: 'bool', dims: [2] }), flags]);
  assert.doesNotMatch(await outcome(page), /guess/);
  await drop(page.locator('legend'), flags);
  await outcome(page);
  assert.deepEqual(await verdictsOf(page), ['–', '–', '–', '–']);

  await page.setInputFiles('#file', models.negation(1, 3, 2, 2));
  await outcome(page);
  await drop(page.locator('h1'), upload('both.npz', 'PK\x03\x04'));
  assert.match(await outcome(page, 'failed'), /archive/);
  await drop(
    page.locator('#inputs-card'),
    await paint(page, 2, 2, (context) => context.fillRect(0, 0, 2, 2)),
  );
  assert.doesNotMatch(await outcome(page), /guess/);
  assert.equal(await page.locator('fieldset select').first().inputValue(), 'Picture');
  assert.equal((await verdictsOf(page))[3], 'The same answer');
});
