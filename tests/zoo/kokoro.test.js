// Kokoro, by hexgrad (Apache-2.0). Its vocoder reads the phases of a spectrum whose silent bins hold
// only rounding errors, so two runtimes give the same sound but not the same samples.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'linnet-onnx';
import { distance } from '../support/compare.js';
import { configurations, runModel } from '../support/differential.js';
import { exportedFolder } from '../support/exporters.js';
import { huggingFaceFile, npmFile } from '../support/models.js';
import { tensor, vector } from '../support/onnx.js';
import { runPeer } from '../support/peer.js';

const CHECKSUMS = {
  model: '8fbea51ea711f2af382e88c833d9e288c6dc82ce5e98421ea61c058ce21a34cb',
  model_quantized: 'fbae9257e1e05ffc727e951ef9b9c98418e6d79f1c9b6b13bd59f5c9028a1478',
};
const modelFile = (name) =>
  huggingFaceFile('onnx-community/Kokoro-82M-v1.0-ONNX', `onnx/${name}.onnx`, CHECKSUMS[name]);

const phonemes = [50, 83, 54, 156, 57, 135]; // "həlˈoʊ"
// A voice has one style for each length of text.
const voice = readFileSync(
  await npmFile(
    'kokoro-js@1.2.1',
    'voices/af_heart.bin',
    'd583ccff3cdca2f7fae535cb998ac07e9fcb90f09737b9a41fa2734ec44a8f0b',
  ),
);
const feeds = {
  input_ids: tensor('int64', [1, phonemes.length + 2], [0, ...phonemes, 0]),
  style: tensor('float32', [1, 256], (at) => voice.readFloatLE(4 * (256 * phonemes.length + at))),
  speed: vector('float32', [1]),
};

/** The magnitudes of a waveform's frames, under a Hann window. */
function spectrogram({ data }) {
  const [FRAME, BINS] = [512, 128];
  const turn = (part) => (2 * Math.PI * part) / FRAME;
  return tensor('float32', [Math.floor(data.length / FRAME), BINS], (index) => {
    const [start, bin] = [Math.floor(index / BINS) * FRAME, index % BINS];
    let [real, imaginary] = [0, 0];
    for (let at = 0; at < FRAME; at++) {
      const sample = data[start + at] * (1 - Math.cos(turn(at)));
      real += sample * Math.cos(turn(at * bin));
      imaginary += sample * Math.sin(turn(at * bin));
    }
    return Math.hypot(real, imaginary);
  });
}

function assertWithin(context, label, found, limit) {
  context.diagnostic(`${label}: ${found.toExponential(1)}`);
  assert.ok(found <= limit, `${label}: the distance is ${found}`);
}

for (const name of Object.keys(CHECKSUMS)) {
  test(`Kokoro's ${name}.onnx sounds as it does on onnxruntime-web`, async (context) => {
    const path = await modelFile(name);
    const expected = spectrogram((await runPeer(path, feeds)).waveform);
    const actual = spectrogram((await runModel(path, feeds, { threads: 3 })).waveform);
    assertWithin(context, 'spectrogram', distance(actual, expected), 0.15);
  });
}

test('Kokoro agrees with onnxruntime-web up to the spectrum, and from it on', async (context) => {
  const path = join(await exportedFolder('cut.py', await modelFile('model'), 'STFT'), 'model.onnx');
  const model = await load(path);
  const { before_cut } = await model.run(feeds, { outputs: ['before_cut'] });
  model.dispose();
  const allFeeds = { ...feeds, after_cut: before_cut };
  const expected = await runPeer(path, allFeeds);
  for (const { name, options } of configurations) {
    const actual = await runModel(path, allFeeds, options);
    // The spectrum is of sines of thousands of radians, which magnify float32's rounding.
    assertWithin(
      context,
      `${name}, spectrum`,
      distance(actual.before_cut, expected.before_cut),
      0.01,
    );
    assertWithin(context, `${name}, waveform`, distance(actual.waveform, expected.waveform), 0.001);
  }
});
