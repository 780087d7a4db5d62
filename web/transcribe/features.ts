// Whisper's input: a log-mel spectrogram of 30 seconds. A model of three nodes does the heavy part.
import type { AsyncModel, Tensor } from 'linnet-onnx/worker';

export const RATE = 16000;
const [WINDOW, STEP, FRAMES] = [400, 160, 3000];
const BINS = WINDOW / 2 + 1;
export const CLIP = STEP * FRAMES;

// Slaney's scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
const LOG_STEP = Math.log(6.4) / 27;
const TOP_MEL = 15 + Math.log(RATE / 2 / 1000) / LOG_STEP;
const hertzOf = (mel: number) =>
  mel < 15 ? (200 * mel) / 3 : 1000 * Math.exp(LOG_STEP * (mel - 15));

/** Triangles of equal area, as [bins, bands]. */
function melFilters(bands: number): Float32Array {
  const edge = (index: number) => hertzOf((TOP_MEL * index) / (bands + 1));
  return Float32Array.from({ length: BINS * bands }, (_, at) => {
    const [hertz, band] = [(Math.floor(at / bands) * RATE) / WINDOW, at % bands];
    const [low, peak, high] = [edge(band), edge(band + 1), edge(band + 2)];
    const height = Math.min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
    return (2 * Math.max(height, 0)) / (high - low);
  });
}

export async function logMel(
  spectrogram: AsyncModel,
  samples: Float32Array,
  bands: number,
  signal: AbortSignal,
): Promise<Tensor<'float32'>> {
  // Frames are centred, so the clip is mirrored at both ends.
  const sound = Float32Array.from({ length: CLIP - STEP + WINDOW }, (_, index) => {
    const at = Math.abs(index - WINDOW / 2);
    return samples[at < CLIP ? at : 2 * (CLIP - 1) - at] ?? 0;
  });
  const feeds = {
    sound: { data: sound, dims: [1, sound.length, 1] },
    step: STEP,
    window: Float32Array.from({ length: WINDOW }, (_, i) => Math.sin((Math.PI * i) / WINDOW) ** 2),
    filters: { data: melFilters(bands), dims: [BINS, bands] },
  };
  const { power } = await spectrogram.run(feeds, { signal });
  const logs = (power as Tensor<'float32'>).data.map((value) => Math.log10(Math.max(value, 1e-10)));
  const floor = logs.reduce((a, b) => Math.max(a, b)) - 8;
  const data = logs.map((_, at) => {
    const value = logs[(at % FRAMES) * bands + Math.floor(at / FRAMES)] as number;
    return (Math.max(value, floor) + 4) / 4;
  });
  return { type: 'float32', data, dims: [1, bands, FRAMES] };
}
