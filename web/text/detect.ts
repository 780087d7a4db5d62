// Finds lines of text with PP-OCR's detector, in a picture of any size.
import { fromImage } from 'linnet-onnx/image';
import type { AsyncModel, Tensor } from 'linnet-onnx/worker';
import { type Box, findBoxes } from './boxes.ts';

/** Both models take planes of blue, green and red, from -1 to 1. */
export const ENCODING = { order: 'bgr', mean: 0.5, std: 0.5, layout: 'nchw' } as const;

const TILE = 896;
const MARGIN = 32; // context around a tile, so that its seams do not show

/** Looks at the picture at `scale`, tile by tile: shrinking it to fit would lose small print. */
export async function detect(
  detector: AsyncModel,
  picture: OffscreenCanvas,
  scale: number,
  signal?: AbortSignal,
): Promise<Box[]> {
  const [width, height] = [Math.ceil(picture.width * scale), Math.ceil(picture.height * scale)];
  const map = new Float32Array(width * height);
  for (let top = 0; top < height; top += TILE) {
    for (let left = 0; left < width; left += TILE) {
      const [columns, rows] = [Math.min(TILE, width - left), Math.min(TILE, height - top)];
      const [across, down] = [withMargins(columns), withMargins(rows)];
      const [x, y] = [(left - MARGIN) / scale, (top - MARGIN) / scale];
      const crop = { x, y, width: across / scale, height: down / scale };
      const background = cornerColour(picture);
      const tile = fromImage(picture, {
        ...ENCODING,
        dims: [1, 3, down, across],
        crop,
        background,
      });
      const { data } = Object.values(
        await detector.run({ x: tile }, { signal }),
      )[0] as Tensor<'float32'>;
      for (let row = 0; row < rows; row++) {
        const start = (MARGIN + row) * across + MARGIN;
        map.set(data.subarray(start, start + columns), (top + row) * width + left);
      }
    }
  }
  return findBoxes(map, width).map(({ x, y, width, height, angle }) => ({
    x: x / scale,
    y: y / scale,
    width: width / scale,
    height: height / scale,
    angle,
  }));
}

/** The detector takes multiples of 32. */
const withMargins = (size: number) => 32 * Math.ceil(size / 32) + 2 * MARGIN;

/** What to go on with past the picture's edge. */
export function cornerColour(picture: OffscreenCanvas): number[] {
  const crop = { x: 0, y: 0, width: 1, height: 1 };
  return [...fromImage(picture, { crop, type: 'uint8' }).data];
}
