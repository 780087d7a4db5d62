// Scales RGBA pixels where there is no canvas, as in Node. It uses a separable triangle filter:
// bilinear when enlarging, and widened when shrinking so that every pixel counts (antialiasing).
// Each output row is filtered vertically and then horizontally.
import type { Pixels, Rectangle } from './types.js';

interface Taps {
  first: number;
  weights: number[];
}

/**
 * The filter along one axis of `size` pixels: for each of the `count` output pixels that cover
 * `length` from `start`, the input pixels that it mixes and their weights.
 */
function tapsOf(size: number, start: number, length: number, count: number): Taps[] {
  const step = length / count;
  const radius = Math.max(step, 1);
  return Array.from({ length: count }, (_, index) => {
    const centre = start + (index + 0.5) * step;
    const first = Math.max(Math.round(centre - radius), 0);
    const end = centre < 0 || centre > size ? first : Math.min(Math.round(centre + radius), size);
    const weights = Array.from(
      { length: end - first },
      (_, tap) => 1 - Math.abs(first + tap + 0.5 - centre) / radius,
    );
    const total = weights.reduce((sum, weight) => sum + weight, 0);
    return { first, weights: weights.map((weight) => weight / total) };
  });
}

/** Scales `part` of the pixels to another size. Colours are mixed with premultiplied alpha. */
export function resample(
  { data, ...size }: Pixels,
  part: Rectangle,
  width: number,
  height: number,
): Uint8ClampedArray {
  const columns = tapsOf(size.width, part.x, part.width, width);
  const used = columns.filter(({ weights }) => weights.length);
  const left = 4 * (used[0]?.first ?? 0);
  const right = 4 * used.reduce((_, { first, weights }) => first + weights.length, 0);
  const result = new Uint8ClampedArray(4 * width * height);
  const row = new Float64Array(4 * size.width);
  const sum = new Float64Array(4);
  let to = 0;
  for (const { first, weights } of tapsOf(size.height, part.y, part.height, height)) {
    row.fill(0, left, right);
    weights.forEach((weight, tap) => {
      for (let at = left, from = (first + tap) * row.length + at; at < right; at += 4, from += 4) {
        const share = weight * (data[from + 3] as number);
        for (let i = 0; i < 3; i++) (row[at + i] as number) += share * (data[from + i] as number);
        (row[at + 3] as number) += share;
      }
    });
    for (const { first, weights } of columns) {
      sum.fill(0);
      for (let tap = 0; tap < weights.length; tap++) {
        const weight = weights[tap] as number;
        const at = 4 * (first + tap);
        for (let i = 0; i < 4; i++) (sum[i] as number) += weight * (row[at + i] as number);
      }
      const opacity = sum[3] as number;
      for (let i = 0; i < 3; i++) result[to++] = (sum[i] as number) / opacity;
      result[to++] = opacity;
    }
  }
  return result;
}
