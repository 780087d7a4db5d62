// The demo's transcriber, with the files that its page links to.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { huggingFaceFile } from '../../samples/download.js';
import { spectrogramModel } from '../../web/site/models.ts';
import { clipsOf } from '../../web/transcribe/clips.ts';
import { CLIP, logMel, RATE } from '../../web/transcribe/features.ts';
import { pinkNoise, speechSamples, waveOf } from '../support/sound.js';
import { assertFitsPhone, drop, outcome, textsOf, upload } from './site.js';
import { visit } from './visit.js';

const words = async (page) => (await textsOf(page, '#transcript span')).join(' ');

test('the sample is transcribed as it goes, and Stop ends that', async (t) => {
  const page = await visit(t, 'transcribe');
  const links = await page.locator('#source li a').evaluateAll((all) => all.map((a) => a.pathname));
  const [encoder, ...others] = await Promise.all(
    links.map((path) => huggingFaceFile(...path.slice(1).split('/resolve/main/'))),
  );
  await page.setInputFiles('#file', encoder);
  assert.match(await outcome(page, 'failed'), /decoder_model_merged\.onnx and tokenizer\.json/);
  await page.setInputFiles('#file', others);
  assert.match(await outcome(page), /^Ready/);

  await page.click('#sample');
  assert.match(
    await outcome(page),
    /^Done in .*: \d+ tokens at [\d.]+ tokens a second, on the CPU/,
  );
  const whole = await words(page);
  assert.match(whole, /^And so,? my fellow Americans.* ask what you can do for your country\.$/);
  assert.deepEqual(await textsOf(page, '#transcript time'), ['0:00–0:11']);
  assert.equal(await page.textContent('#language option:checked'), 'Detect: English');
  await assertFitsPhone(page);

  await page.evaluate(() => {
    const transcript = document.querySelector('#transcript');
    const stop = () =>
      /fellow$/.test(transcript.textContent) && document.querySelector('#stop').click();
    window.stopper = new MutationObserver(stop);
    window.stopper.observe(transcript, { childList: true, subtree: true });
  });
  await page.click('#sample');
  assert.match(await outcome(page), /^Stopped/);
  await page.evaluate(() => window.stopper.disconnect());
  const part = whole.replace(/(?<=fellow).*/, '');
  assert.equal(await words(page), part);

  await page.setInputFiles('#sound', upload('empty.wav', 'no sound'));
  assert.match(await outcome(page, 'failed'), /cannot read that file as sound/);
  await drop(page.locator('main'), upload('a.wav', 'x'), upload('b.wav', 'y'));
  assert.match(await outcome(page, 'failed'), /one recording at a time/);
  await drop(page.locator('main'), upload('notes.txt', 'x'));
  assert.match(await outcome(page, 'failed'), /no use for notes\.txt/);
  assert.equal(await words(page), part);

  const speech = await speechSamples();
  const hear = async (samples) => {
    await page.setInputFiles('#sound', upload('sound.wav', waveOf(samples)));
    return outcome(page);
  };
  await hear([...speech, ...pinkNoise(50 * RATE, 0.003)]);
  assert.match(await words(page), /^And so[^.]* for your country\.$/);
  const level =
    Math.hypot(...speech.filter((_, at) => at % 16 === 0)) / Math.sqrt(speech.length / 16);
  await hear(
    pinkNoise(speech.length, level * 10 ** (-4 / 20)).map((noise, at) => noise + speech[at]),
  );
  assert.match(await words(page), /fellow.* for your country/);
  assert.equal(await hear(new Float32Array(3 * RATE)), 'No speech was heard.');
  assert.equal(await words(page), '');

  await page.click('#sample');
  await outcome(page);
  await page.selectOption('#language', 'de');
  assert.match(await outcome(page), /The language is German\.$/);
  assert.notEqual(await words(page), whole);
});

test('a long recording is cut in its pauses, and nothing is lost', () => {
  const samples = new Float32Array(70 * RATE).fill(0.5);
  for (const second of [27, 55]) samples.fill(0, second * RATE, (second + 0.25) * RATE);
  const clips = [...clipsOf(samples)];
  assert.deepEqual(
    clips.map((clip) => clip.at(-1)),
    [0, 0, 0.5],
  );
  assert.ok(clips.every(({ length }) => length <= CLIP));
  assert.equal(
    clips.reduce((sum, { length }) => sum + length, 0),
    samples.length,
  );
});

test('a tone of 1 kHz is loudest in the band of 15 mels, and silence lies 80 dB below', async (t) => {
  const model = await load(spectrogramModel());
  t.after(() => model.dispose());
  const tone = Float32Array.from({ length: RATE }, (_, i) =>
    Math.sin((2 * Math.PI * 1000 * i) / RATE),
  );
  for (const [bands, loudest] of [
    [80, 26],
    [128, 42],
  ]) {
    const { data, dims } = await logMel(model, tone, bands);
    assert.deepEqual(dims, [1, bands, 3000]);
    const frame = Array.from({ length: bands }, (_, band) => data[band * 3000 + 50]);
    assert.equal(frame.indexOf(Math.max(...frame)), loudest);
    assert.ok(Math.abs(Math.max(...frame) - data[2999] - 2) < 0.01);
  }
});
