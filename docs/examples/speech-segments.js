// Prints where there is speech in a WAV file, with the Silero voice activity model.
// usage: npm run example [-- FILE.wav]
import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { load } from 'linnet-onnx';
import wavefile from 'wavefile';
import { modelPath, speechSamplePath } from '../../samples/models.js';

const RATE = 16000;
const FRAME = 512;
const CONTEXT = 64; // samples of the previous frame that the model wants to see again
const SHORTEST_PAUSE = 0.15; // seconds
const COLUMNS = 72;

const SAMPLE_WORDS = `John F. Kennedy: "And so, my fellow Americans, / ask / not /
what your country can do for you, / ask what you can do for your country."`;

/** The first channel, at the model's rate. */
async function readSound(path) {
  const wav = new wavefile.WaveFile(await readFile(path));
  wav.toBitDepth('32f');
  if (wav.fmt.sampleRate !== RATE) wav.toSampleRate(RATE);
  const channels = wav.getSamples(false, Float32Array);
  return wav.fmt.numChannels > 1 ? channels[0] : channels;
}

async function findSpeech(model, samples) {
  const input = { dims: [1, CONTEXT + FRAME], data: new Float32Array(CONTEXT + FRAME) };
  let state = { dims: [2, 1, 128], data: new Float32Array(256) };
  const segments = [];
  for (let at = 0; at + FRAME <= samples.length; at += FRAME) {
    input.data.copyWithin(0, FRAME).set(samples.subarray(at, at + FRAME), CONTEXT);
    const { output, stateN } = await model.run({ input, state, sr: RATE });
    state = stateN;

    // Going on takes less certainty than starting, so that a segment does not flicker.
    const [start, end, last] = [at / RATE, (at + FRAME) / RATE, segments.at(-1)];
    if (last && start - last.end < SHORTEST_PAUSE && output.data[0] > 0.35) last.end = end;
    else if (output.data[0] > 0.5) segments.push({ start, end });
  }
  return segments;
}

/** The loudness, with a mark under it wherever speech was found. */
function chart(samples, segments) {
  const width = samples.length / COLUMNS;
  const columns = Array.from({ length: COLUMNS }, (_, column) => {
    const stretch = samples.subarray(column * width, (column + 1) * width);
    const middle = ((column + 0.5) * width) / RATE;
    return {
      peak: stretch.reduce((most, value) => Math.max(most, Math.abs(value)), 0),
      isSpeech: segments.some(({ start, end }) => start <= middle && middle < end),
    };
  });
  const loudest = Math.max(...columns.map(({ peak }) => peak)) || 1;
  const sound = columns.map(({ peak }) => '▁▂▃▄▅▆▇█'[Math.round((7 * peak) / loudest)]);
  const speech = columns.map(({ isSpeech }) => (isSpeech ? '^' : ' '));
  return `sound   ${sound.join('')}\nspeech  ${speech.join('')}`;
}

// npm runs scripts at the top of the checkout, and says in INIT_CWD where the user was.
const file = process.argv[2] && resolve(process.env.INIT_CWD ?? '', process.argv[2]);
const samples = await readSound(file ?? (await speechSamplePath())).catch((error) => {
  console.error(`cannot read ${file ?? 'the sample'} as a WAV file: ${error.message}`);
  process.exit(1);
});

const model = await load(await modelPath('silero-vad-v5'));
const began = performance.now();
const segments = await findSpeech(model, samples);
const elapsed = performance.now() - began;
model.dispose();

console.log(`${file ?? SAMPLE_WORDS}\n\n${chart(samples, segments)}\n`);
for (const { start, end } of segments) {
  console.log(`speech from ${start.toFixed(2)} s to ${end.toFixed(2)} s`);
}
console.log(`${(samples.length / RATE).toFixed(1)} s of sound took ${elapsed.toFixed(0)} ms`);
