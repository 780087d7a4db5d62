// Sounds at 16 kHz, as samples from -1 to 1.
import { readFileSync } from 'node:fs';
import wavefile from 'wavefile';
import { speechSamplePath } from './models.js';
import { createRandom } from './onnx.js';

export async function speechSamples() {
  const wave = new wavefile.WaveFile(readFileSync(await speechSamplePath()));
  return Float32Array.from(wave.getSamples(), (sample) => sample / 2 ** 15);
}

/** By the Voss method: a sum of random numbers, each held twice as long as the one before. */
export function pinkNoise(length, rms) {
  const random = createRandom(1);
  const octaves = new Float64Array(14);
  return Float32Array.from({ length }, (_, at) => {
    for (const octave of octaves.keys())
      if (at % 2 ** octave === 0) octaves[octave] = random.float(-1, 1);
    return octaves.reduce((a, b) => a + b) * rms * Math.sqrt(3 / octaves.length);
  });
}

/** The bytes of a WAV file. */
export function waveOf(samples) {
  const wave = new wavefile.WaveFile();
  wave.fromScratch(1, 16000, '32f', samples);
  return wave.toBuffer();
}
