// Reads one line of text with PP-OCR's recognizer.
import { fromImage } from 'linnet-onnx/image';
import type { AsyncModel, Tensor } from 'linnet-onnx/worker';
import type { Box } from './boxes.ts';
import { cornerColour, ENCODING } from './detect.ts';

const LINE_HEIGHT = 48;
const LONGEST_LINE = 8192;

export interface Line extends Box {
  text: string;
  /** The mean probability of its characters. */
  certainty: number;
}

/** `characters` are the lines of the model's dictionary. */
export async function recognize(
  recognizer: AsyncModel,
  characters: string[],
  picture: OffscreenCanvas,
  box: Box,
  signal?: AbortSignal,
): Promise<Line> {
  const scale = LINE_HEIGHT / box.height;
  const width = Math.min(Math.max(Math.round(box.width * scale), 16), LONGEST_LINE);
  const strip = new OffscreenCanvas(width, LINE_HEIGHT);
  const context = strip.getContext('2d', {
    willReadFrequently: true,
  }) as OffscreenCanvasRenderingContext2D;
  context.imageSmoothingQuality = 'high';
  context.setTransform(width / box.width, 0, 0, scale, width / 2, LINE_HEIGHT / 2);
  context.rotate(-box.angle);
  context.drawImage(picture, -box.x, -box.y);
  const x = fromImage(strip, { ...ENCODING, background: cornerColour(picture) });
  const { dims, data } = Object.values(
    await recognizer.run({ x }, { signal }),
  )[0] as Tensor<'float32'>;

  // Each step scores a blank, then the characters, then a space. A repeat counts once.
  const classes = dims[2] as number;
  let [text, sum, count] = ['', 0, 0];
  for (let at = 0, previous = 0; at < data.length; at += classes) {
    const scores = data.subarray(at, at + classes);
    const score = scores.reduce((most, each) => Math.max(most, each));
    const best = scores.indexOf(score);
    if (best > 0 && best !== previous) {
      text += characters[best - 1] || ' ';
      [sum, count] = [sum + score, count + 1];
    }
    previous = best;
  }
  return { ...box, text: text.trim(), certainty: sum / (count || 1) };
}
