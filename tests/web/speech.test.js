// The demo's Speech page.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import wavefile from 'wavefile';
import { speechSamplePath } from '../../samples/models.js';
import { assertFitsPhone, outcome, textsOf, upload } from './site.js';
import { visit } from './visit.js';

/** The sample's five phrases, in seconds, as onnxruntime-web's probabilities give them. */
const PHRASES = [
  [0.32, 2.21],
  [3.36, 3.74],
  [4.03, 4.32],
  [5.41, 7.62],
  [8.19, 10.59],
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

test('speech is found in the sample and in a file', async (t) => {
  const page = await visit(t, 'speech');
  assertSegments(await segmentsOf(page), PHRASES, 0.04);
  assert.equal(await page.locator('#waveform rect').count(), PHRASES.length);
  await assertFitsPhone(page);

  await page.getByRole('button', { name: /^Play 4\.0/ }).press('Enter');
  await page.waitForFunction(() => document.querySelector('audio').paused);
  const stoppedAt = await page.locator('audio').evaluate(({ currentTime }) => currentTime);
  assert.ok(stoppedAt >= PHRASES[2][1] && stoppedAt < 11, `it played until ${stoppedAt}`);

  // The first phrase, in the right channel of a stereo file at another rate.
  const wav = new wavefile.WaveFile(readFileSync(await speechSamplePath()));
  const phrase = wav.getSamples().subarray(0, 3 * 16000);
  wav.fromScratch(2, 16000, '16', [phrase.map(() => 0), phrase]);
  wav.toSampleRate(44100);
  await page.setInputFiles('#file', upload('phrase.wav', wav.toBuffer()));
  assertSegments(await segmentsOf(page), [PHRASES[0]], 0.15);

  await page.setInputFiles('#file', upload('notes.wav', 'not sound'));
  assert.equal(await outcome(page, 'failed'), 'This browser cannot read that file as sound.');
  assert.equal(await page.isVisible('#result'), false);
});

test('speech is found as the microphone hears it', async (t) => {
  const page = await visit(t, 'speech');
  await outcome(page);
  await page.getByRole('button', { name: 'Record' }).click();
  await page.getByRole('button', { name: 'Stop recording' }).waitFor();
  assert.equal(await page.isVisible('#result'), false);
  await page.waitForTimeout(9000);
  await page.getByRole('button', { name: 'Stop recording' }).click();
  // The recording starts at some point of the first phrase, so a later one is the yardstick.
  const segments = await segmentsOf(page);
  const [start, end] = PHRASES[3];
  const isThatPhrase = ([from, to]) => to > 4 && Math.abs(to - from - (end - start)) < 0.5;
  assert.ok(segments.length >= 3 && segments.some(isThatPhrase), JSON.stringify(segments));
});

test('a segment plays from its first sound, and an inverted channel cancels nothing', async (t) => {
  const page = await visit(t, 'speech');
  await outcome(page);
  const wav = new wavefile.WaveFile(readFileSync(await speechSamplePath()));
  const samples = wav.getSamples();
  for (const [index, [start]] of PHRASES.entries()) {
    const from = await page
      .locator('#segments button')
      .nth(index)
      .evaluate((button) => {
        button.click();
        return document.querySelector('audio').currentTime;
      });
    const onset =
      samples.findIndex((value, at) => at > (start - 0.2) * 16000 && value > 2000) / 16000;
    assert.ok(
      from < onset - 0.1 && from > (PHRASES[index - 1]?.[1] ?? 0) - 0.05,
      `${from}, ${onset}`,
    );
  }

  const phrase = samples.subarray(0, 3 * 16000);
  wav.fromScratch(2, 16000, '16', [phrase, phrase.map((value) => -value)]);
  await page.setInputFiles('#file', upload('inverted.wav', wav.toBuffer()));
  assertSegments(await segmentsOf(page), [PHRASES[0]], 0.15);
});
