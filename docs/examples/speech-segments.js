// Prints where there is speech in a WAV file, with the Silero voice activity model.
// usage: npm run example [-- FILE.wav]
import { readFile } from 'node:fs/promises';
import { load } from 'linnet-onnx';
import wavefile from 'wavefile';
import { modelPath, speechSamplePath } from '../../tests/support/models.js';

const RATE = 16000;
const FRAME = 512;
const CONTEXT = 64; // samples of the previous frame that the model wants to see again

const path = process.argv[2] ?? (await speechSamplePath());
const wav = new wavefile.WaveFile(await readFile(path));
wav.toBitDepth('32f');
if (wav.fmt.sampleRate !== RATE) wav.toSampleRate(RATE);
const channels = wav.getSamples(false, Float32Array);
const samples = wav.fmt.numChannels > 1 ? channels[0] : channels;

const model = await load(await modelPath('silero-vad-v5'));
let state = { dims: [2, 1, 128], data: new Float32Array(256) };
const segments = [];
let speaking = false;

const began = performance.now();
for (let at = CONTEXT; at + FRAME <= samples.length; at += FRAME) {
  const input = { dims: [1, CONTEXT + FRAME], data: samples.subarray(at - CONTEXT, at + FRAME) };
  const { output, stateN } = await model.run({ input, state, sr: RATE });
  state = stateN;

  // Two thresholds, so that a segment does not flicker.
  const isSpeech = output.data[0] > (speaking ? 0.35 : 0.5);
  if (isSpeech && !speaking) segments.push({ start: at / RATE });
  if (isSpeech) segments.at(-1).end = (at + FRAME) / RATE;
  speaking = isSpeech;
}
const elapsed = performance.now() - began;
model.dispose();

console.log(path);
for (const { start, end } of segments) {
  console.log(`speech from ${start.toFixed(2)} s to ${end.toFixed(2)} s`);
}
console.log(`${(samples.length / RATE).toFixed(1)} s of sound took ${elapsed.toFixed(0)} ms`);
