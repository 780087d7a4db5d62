import { CLIP, RATE } from './features.ts';

const PAUSE = RATE / 10;
const SEARCHED = 5 * RATE;

/** Pieces of at most 30 seconds. Each ends at the quietest moment of its last five, to spare words. */
export function* clipsOf(samples: Float32Array): Generator<Float32Array> {
  const loudness = (at: number) => Math.hypot(...samples.subarray(at, at + PAUSE));
  let start = 0;
  while (samples.length - start > CLIP) {
    const last = start + CLIP - PAUSE;
    const places = Array.from({ length: SEARCHED / PAUSE }, (_, index) => last - index * PAUSE);
    const end = places.reduce((a, b) => (loudness(b) < loudness(a) ? b : a)) + PAUSE / 2;
    yield samples.subarray(start, end);
    start = end;
  }
  yield samples.subarray(start);
}
