// The demo's race, real uses and operators, in Chromium.
import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { test } from 'node:test';
import wavefile from 'wavefile';
import { formatBytes } from '../../web/shared/format.ts';
import { speechSamplePath } from '../support/models.js';
import * as models from './models.js';
import { outcome, paint, siteForTests, textsOf, upload } from './site.js';

const speechPath = await speechSamplePath();
const visit = await siteForTests([
  '--use-fake-ui-for-media-stream',
  '--use-fake-device-for-media-stream',
  `--use-file-for-fake-audio-capture=${speechPath}`,
]);

/** The sample's five phrases, in seconds, as onnxruntime-web's probabilities give them. */
const PHRASES = [
  [0.32, 2.21],
  [3.36, 3.74],
  [4.03, 4.32],
  [5.41, 7.62],
  [8.19, 10.59],
];

const NOTICE = [
  'Dawn Chorus Walk',
  'Sunday 12 May at 5:30',
  'Meet at the old mill gate',
  'Bring boots and binoculars',
  'Free entry',
];

async function segmentsOf(page) {
  await outcome(page);
  const labels = await textsOf(page, '#segments button');
  return labels.map((label) => label.match(/[\d.]+/g).map(Number));
}

function assertSegments(found, wanted, seconds) {
  const isNear = (time, index) => Math.abs(time - wanted.flat()[index]) <= seconds;
  assert.ok(found.length === wanted.length && found.flat().every(isNear), JSON.stringify(found));
}

async function assertFitsPhone(page) {
  await page.setViewportSize({ width: 320, height: 640 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
}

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

test('speech is found in the sample, in a file and from the microphone', async (t) => {
  const page = await visit(t, 'speech');
  assertSegments(await segmentsOf(page), PHRASES, 0.04);
  assert.equal(await page.locator('#waveform rect').count(), PHRASES.length);
  await assertFitsPhone(page);

  await page.getByRole('button', { name: /^Play 4\.0/ }).press('Enter');
  await page.waitForFunction(() => document.querySelector('audio').paused);
  const stoppedAt = await page.locator('audio').evaluate(({ currentTime }) => currentTime);
  assert.ok(stoppedAt >= PHRASES[2][1] && stoppedAt < 11, `it played until ${stoppedAt}`);

  // The first phrase, in the right channel of a stereo file at another rate.
  const wav = new wavefile.WaveFile(readFileSync(speechPath));
  const phrase = wav.getSamples().subarray(0, 3 * 16000);
  wav.fromScratch(2, 16000, '16', [phrase.map(() => 0), phrase]);
  wav.toSampleRate(44100);
  await page.setInputFiles('#file', upload('phrase.wav', wav.toBuffer()));
  assertSegments(await segmentsOf(page), [PHRASES[0]], 0.15);

  await page.setInputFiles('#file', upload('notes.wav', 'not sound'));
  assert.equal(await outcome(page, 'failed'), 'This browser cannot read that file as sound.');

  await page.getByRole('button', { name: 'Record' }).click();
  await page.getByRole('button', { name: 'Stop recording' }).waitFor();
  await page.waitForTimeout(3000);
  await page.getByRole('button', { name: 'Stop recording' }).click();
  assert.notEqual((await segmentsOf(page)).length, 0);
});

test('text is read from the sample and from a chosen picture, with boxes', async (t) => {
  const page = await visit(t, 'text');
  await outcome(page);
  assert.deepEqual(await textsOf(page, '#lines li'), NOTICE);
  await assertFitsPhone(page);

  const picture = await paint(page, 400, 200, (context) => {
    context.font = '36px sans-serif';
    context.fillText('Platform 9 closed', 40, 150);
  });
  await page.setInputFiles('#file', picture);
  await outcome(page);
  assert.deepEqual(await textsOf(page, '#lines li'), ['Platform 9 closed']);
  const box = await page.getAttribute('#boxes polygon', 'transform');
  const [x, y] = box.match(/[\d.]+/g).map(Number);
  assert.ok(Math.abs(x - 185) < 30 && Math.abs(y - 137) < 8, box);

  await page.setInputFiles('#file', upload('notes.png', 'not a picture'));
  assert.equal(await outcome(page, 'failed'), 'This browser cannot read that file as a picture.');
});

test('search ranks by meaning, and recovers from a failed download', async (t) => {
  const page = await visit(t, 'search', {
    host: 'plain',
    before: (blank) =>
      blank.route('**/minilm.onnx', (route) => route.fulfill({ status: 503 }), { times: 1 }),
  });
  assert.match(await outcome(page, 'failed'), /^A file could not be read: .*503/);

  async function bestMatch(query) {
    await page.getByLabel('Search for').fill(query);
    await outcome(page);
    return page.textContent('#matches .label');
  }
  assert.equal(await bestMatch('Something to eat'), 'This lentil soup makes an easy dinner.');
  assert.equal(await bestMatch('wifi trouble'), 'My laptop will not connect to the network.');
  await assertFitsPhone(page);

  const own = `The orchestra tuned its violins. ${models.markup('sentence')}`;
  await page.fill('#sentences', `Tax returns are due in April.\n${own}\n${'grass '.repeat(600)}`);
  assert.equal(await bestMatch('classical music'), own);
  assert.equal(await page.locator('#matches li').count(), 3);
});

test('each operator acts on the tensor as it is edited', async (t) => {
  const page = await visit(t, 'operators', { host: 'plain' });
  async function assertOutput(dims, ...matrices) {
    assert.ok((await outcome(page)).endsWith(`The result is ${dims}.`));
    const found = await page
      .locator('#output .matrix')
      .evaluateAll((grids) => grids.map(({ textContent }) => textContent));
    assert.deepEqual(
      found,
      matrices.map((rows) => rows.replaceAll(' ', '')),
    );
  }

  await assertOutput('[4, 7]', '6545654 3212321 6545654 3212321');
  await assertFitsPhone(page);
  await page.selectOption('#variant', 'wrap');
  await page.fill('#list', '0, 1, -1, 1');
  await page.getByLabel('Row 1, column 3').fill('9');
  await assertOutput('[1, 5]', '91291');

  await page.selectOption('#operator', 'Tile');
  await assertOutput('[4, 6]', '123123 456456 123123 456456');
  await page.selectOption('#operator', 'Expand');
  await assertOutput('[2, 3, 4]', '1111 2222 3333', '1111 2222 3333');
  await page.fill('#list', '2, 2');
  assert.match(await outcome(page, 'failed'), /^The model could not run on these values: .*Expand/);
  await page.selectOption('#operator', 'SplitToSequence');
  await assertOutput('[2, 1], [2, 2], [2, 1]', '1 5', '23 67', '4 8');
  await page.selectOption('#operator', 'ConstantOfShape');
  await assertOutput('[3, 4]', '7777 7777 7777');
  await page.fill('#list', '100, 100');
  assert.match(await outcome(page, 'failed'), /too large to draw/);
  await page.fill('#list', '100000, 10000');
  assert.match(await outcome(page, 'failed'), /^(There is not enough memory|This is too large)/);
});
