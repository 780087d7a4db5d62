// const [detector, recognizer] = [await load('ocr-detect.onnx'), await load('ocr-recognize.onnx')];
// const { lines } = await readPicture({ detector, recognizer, characters }, canvas);
import type { AsyncModel } from 'linnet-onnx/worker';
import { type Box, contains } from './boxes.ts';
import { detect } from './detect.ts';
import { inReadingOrder } from './order.ts';
import { type Line, recognize } from './recognize.ts';

const MOST_PIXELS = 9e6;
const OVERVIEW_PIXELS = 0.6e6;
const TALL_LINE = 80; // pixels; from here the detector needs a step back
const [DOUBTFUL, SURE] = [0.6, 0.9];

export interface Models {
  detector: AsyncModel;
  recognizer: AsyncModel;
  characters: string[];
}

/** A copy, turned clockwise by so many right angles. */
function turned(picture: OffscreenCanvas, quarters: number): OffscreenCanvas {
  const { width, height } = picture;
  const copy =
    quarters % 2 ? new OffscreenCanvas(height, width) : new OffscreenCanvas(width, height);
  const context = copy.getContext('2d', {
    willReadFrequently: true,
  }) as OffscreenCanvasRenderingContext2D;
  context.translate(copy.width / 2, copy.height / 2);
  context.rotate((quarters * Math.PI) / 2);
  context.drawImage(picture, -width / 2, -height / 2);
  return copy;
}

/** Gives the picture the right way up, and its lines. `onProgress` gets the share that is read. */
export async function readPicture(
  { detector, recognizer, characters }: Models,
  original: OffscreenCanvas,
  { signal, onProgress }: { signal?: AbortSignal; onProgress?: (share: number) => void } = {},
): Promise<{ picture: OffscreenCanvas; lines: Line[] }> {
  let picture = original;
  const scaleFor = (pixels: number) =>
    Math.min(1, Math.sqrt(pixels / (picture.width * picture.height)));
  const find = (pixels: number) => detect(detector, picture, scaleFor(pixels), signal);
  const read = (box: Box, turn = 0) =>
    recognize(recognizer, characters, picture, { ...box, angle: box.angle + turn }, signal);

  /** A box does not tell which of its ends is the start. */
  async function readEitherWay(box: Box, enough: number): Promise<Line> {
    const line = await read(box);
    const flipped = line.certainty < enough ? await read(box, Math.PI) : line;
    return flipped.certainty > line.certainty + 0.05 ? flipped : line;
  }

  /** Small print shows at full size, and large letters in an overview. */
  async function findAll(): Promise<Box[]> {
    const boxes = await find(MOST_PIXELS);
    if (scaleFor(OVERVIEW_PIXELS) > 0.7) return boxes;
    const large: Box[] = [];
    for (const box of await find(OVERVIEW_PIXELS)) {
      const isTall = box.height * scaleFor(MOST_PIXELS) > TALL_LINE;
      if (isTall && (await readEitherWay(box, SURE)).certainty > SURE) large.push(box);
    }
    return [...large, ...boxes.filter((box) => !large.some((other) => contains(other, box)))];
  }

  // The longest lines vote on which way is up.
  let boxes = await findAll();
  const votes = [0, 0, 0, 0];
  for (const box of boxes.toSorted((a, b) => b.width - a.width).slice(0, 3)) {
    const { angle, text, certainty } = await readEitherWay(box, 0.97);
    (votes[-Math.round(angle / (Math.PI / 2)) & 3] as number) += text.length * certainty;
  }
  const quarters = votes.indexOf(Math.max(...votes));
  if (quarters) {
    picture = turned(original, quarters);
    boxes = await findAll();
  }

  boxes = inReadingOrder(boxes);
  const lines: Line[] = [];
  for (const [index, box] of boxes.entries()) {
    onProgress?.(index / boxes.length);
    const line = await readEitherWay(box, 0.8);
    if (line.text && line.certainty > DOUBTFUL) lines.push(line);
  }
  return { picture, lines };
}
