// Reads scaled RGBA bytes from any kind of picture: an image, a video frame, a canvas or raw
// pixels. It draws the picture on an OffscreenCanvas, or uses resample.ts where the host has none.
import { classOf, fail, messageOf } from '../error.js';
import { refuse } from './encoding.js';
import { resample } from './resample.js';
import type { Picture, Pixels, Rectangle } from './types.js';

type Size = Pick<Rectangle, 'width' | 'height'>;

const isPixels = (picture: Picture): picture is Pixels => 'data' in picture;

/** The picture's own size, however large a page shows it. */
export function sizeOf(picture: Picture): Size {
  const any = Object(picture);
  const sizes = [
    [any.videoWidth, any.videoHeight],
    [any.naturalWidth, any.naturalHeight],
    [any.displayWidth, any.displayHeight],
    [any.width?.baseVal?.value, any.height?.baseVal?.value],
    [any.width, any.height],
  ];
  const [width, height] = sizes.find((size) => size.every(Number.isFinite)) ?? [];
  if (width === undefined) {
    const expected = 'what a canvas can draw, or { data, width, height } (decode a file first)';
    refuse('picture', expected, picture);
  }
  // A canvas would silently draw nothing for these.
  if (!(width > 0 && height > 0) || any.complete === false || any.readyState < 2) {
    fail('INVALID_INPUT', 'picture: it is empty, closed, or not loaded yet');
  }
  return { width, height };
}

function asRgba({ data, width, height }: Pixels): Pixels {
  if (!/^Uint8(Clamped)?Array$/.test(classOf(data))) refuse('picture', 'data of bytes', data);
  const count = width * height;
  const channels = data.length / count;
  if (![1, 3, 4].includes(channels) || ![width, height].every(Number.isInteger)) {
    refuse('picture', `1, 3 or 4 bytes for each of ${width} by ${height} pixels`, data.length);
  }
  if (channels === 4) return { data, width, height };
  const rgba = new Uint8ClampedArray(4 * count).fill(255);
  for (let at = 0; at < count; at++) {
    for (let i = 0; i < 3; i++) rgba[4 * at + i] = data[at * channels + (i % channels)] as number;
  }
  return { data: rgba, width, height };
}

const newContext = (width: number, height: number) =>
  new OffscreenCanvas(width, height).getContext('2d', {
    willReadFrequently: true,
  }) as OffscreenCanvasRenderingContext2D;

function asCanvas({ data, width, height }: Pixels): OffscreenCanvas {
  const context = newContext(width, height);
  context.putImageData(new ImageData(new Uint8ClampedArray(data), width, height), 0, 0);
  return context.canvas;
}

/**
 * Draws `part` at `size`. It shrinks by at most half in each step, since Firefox skips pixels in a
 * larger one, whatever quality is asked for.
 */
function draw(
  source: CanvasImageSource,
  own: Size,
  part: Rectangle,
  size: Size,
): OffscreenCanvasRenderingContext2D {
  const context = newContext(size.width, size.height);
  const stepBefore = (side: keyof Size) =>
    2 * size[side] < Math.min(part[side], own[side]) ? 2 * size[side] : size[side];
  const larger = { width: stepBefore('width'), height: stepBefore('height') };
  if (larger.width > size.width || larger.height > size.height) {
    context.drawImage(draw(source, own, part, larger).canvas, 0, 0, size.width, size.height);
  } else {
    const [scaleX, scaleY] = [size.width / part.width, size.height / part.height];
    context.setTransform(scaleX, 0, 0, scaleY, -part.x * scaleX, -part.y * scaleY);
    context.drawImage(source, 0, 0, own.width, own.height);
  }
  return context;
}

/** The bytes of `part` of a picture, scaled to `width` by `height`. */
export function readPixels(
  picture: Picture,
  part: Rectangle,
  width: number,
  height: number,
): Pixels['data'] {
  const own = sizeOf(picture);
  const pixels = isPixels(picture) && asRgba(picture);
  if (pixels) {
    const isWhole = !part.x && !part.y && part.width === own.width && part.height === own.height;
    if (isWhole && width === own.width && height === own.height) return pixels.data;
    if (!globalThis.OffscreenCanvas) return resample(pixels, part, width, height);
  }
  try {
    const source = pixels ? asCanvas(pixels) : (picture as CanvasImageSource);
    return draw(source, own, part, { width, height }).getImageData(0, 0, width, height).data;
  } catch (error) {
    return fail('INVALID_INPUT', `picture: a canvas cannot read it: ${messageOf(error)}`, error);
  }
}
