// const [detector, recognizer] = [await load('ocr-detect.onnx'), await load('ocr-recognize.onnx')];
// for (const box of await detect(detector, canvas)) {
//   console.log(await recognize(recognizer, characters, canvas, box));
// }
import type { AsyncModel, Tensor } from 'linnet-onnx/worker';
import { type Box, findBoxes } from './boxes.ts';

const LONGEST_SIDE = 960;
const LINE_HEIGHT = 48;

/** Runs a model on what `draw` draws, as planes of blue, green and red from -1 to 1. */
async function runOn(
  model: AsyncModel,
  width: number,
  height: number,
  draw: (context: OffscreenCanvasRenderingContext2D) => void,
): Promise<Tensor<'float32'>> {
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext('2d') as OffscreenCanvasRenderingContext2D;
  context.fillStyle = 'white';
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = 'high';
  draw(context);
  const rgba = context.getImageData(0, 0, width, height).data;
  const pixels = width * height;
  const data = new Float32Array(3 * pixels);
  for (let plane = 0; plane < 3; plane++) {
    for (let i = 0; i < pixels; i++) {
      data[plane * pixels + i] = (rgba[4 * i + 2 - plane] as number) / 127.5 - 1;
    }
  }
  const outputs = await model.run({ x: { dims: [1, 3, height, width], data } });
  return Object.values(outputs)[0] as Tensor<'float32'>;
}

export async function detect(detector: AsyncModel, picture: HTMLCanvasElement): Promise<Box[]> {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
  const padded = (size: number) => 32 * Math.ceil((size * scale) / 32);
  const map = await runOn(detector, padded(picture.width), padded(picture.height), (context) =>
    context.drawImage(picture, 0, 0, picture.width * scale, picture.height * scale),
  );
  return findBoxes(map.data, padded(picture.width)).map(({ x, y, width, height, angle }) => ({
    x: x / scale,
    y: y / scale,
    width: width / scale,
    height: height / scale,
    angle,
  }));
}

/** `characters` are the lines of the model's dictionary. */
export async function recognize(
  recognizer: AsyncModel,
  characters: string[],
  picture: HTMLCanvasElement,
  box: Box,
): Promise<string> {
  const scale = LINE_HEIGHT / box.height;
  const width = Math.max(Math.round(box.width * scale), 16);
  const { dims, data } = await runOn(recognizer, width, LINE_HEIGHT, (context) => {
    context.setTransform(scale, 0, 0, scale, width / 2, LINE_HEIGHT / 2);
    context.rotate(-box.angle);
    context.drawImage(picture, -box.x, -box.y);
  });

  // Each step scores a blank, then the characters, then a space. A repeat counts once.
  const classes = dims[2] as number;
  let text = '';
  for (let at = 0, previous = 0; at < data.length; at += classes) {
    const scores = data.subarray(at, at + classes);
    const best = scores.indexOf(scores.reduce((most, score) => Math.max(most, score)));
    if (best > 0 && best !== previous) text += characters[best - 1] || ' ';
    previous = best;
  }
  return text.trim();
}
