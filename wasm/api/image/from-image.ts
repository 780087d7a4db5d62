// fromImage: turns a picture into a model's input tensor. It crops and scales the picture to RGBA
// bytes of the tensor's size, composites any transparency over a background, and writes each
// channel through a table of the 256 normalised values.
import { bytesOfColor, type Channel, channelsOf, layoutOf, oneOf, refuse } from './encoding.js';
import { readPixels, sizeOf } from './picture.js';
import type { FromImageOptions, ImageTensor, ImageType, Picture, Rectangle } from './types.js';

const roundingInto = (low: number, high: number) => (value: number) =>
  Math.min(Math.max(Math.round(value), low), high);

/** The bits of the nearest float16. */
function toFloat16Bits(value: number): number {
  const size = Math.abs(value);
  const exponent = Math.max(Math.floor(Math.log2(size)), -14);
  const exact = size * 2 ** (10 - exponent);
  const steps = exact % 1 === 0.5 ? 2 * Math.round(exact / 2) : Math.round(exact);
  return (value < 0 ? 0x8000 : 0) + Math.min((exponent + 14) * 1024 + steps, 0x7c00);
}

const ELEMENTS = {
  float32: [Float32Array, Number],
  float16: [Uint16Array, toFloat16Bits],
  float64: [Float64Array, Number],
  uint8: [Uint8Array, roundingInto(0, 255)],
  int8: [Int8Array, roundingInto(-128, 127)],
  int32: [Int32Array, roundingInto(-(2 ** 31), 2 ** 31 - 1)],
} as const;

const centred = (outer: Rectangle, width: number, height: number): Rectangle => ({
  x: outer.x + (outer.width - width) / 2,
  y: outer.y + (outer.height - height) / 2,
  width,
  height,
});

/**
 * Applies `fit`: returns the part of the picture to read, and the tensor's pixels that it fills.
 */
function place(
  crop: Rectangle,
  frame: Rectangle,
  fit: FromImageOptions['fit'],
): [part: Rectangle, target: Rectangle] {
  const scales = [frame.width / crop.width, frame.height / crop.height];
  if (fit === 'stretch') return [crop, frame];
  if (fit === 'cover') {
    const scale = Math.max(...scales);
    return [centred(crop, frame.width / scale, frame.height / scale), frame];
  }
  const shrunk = (size: number) => Math.max(Math.round(size * Math.min(...scales)), 1);
  const { x, y, width, height } = centred(frame, shrunk(crop.width), shrunk(crop.height));
  return [crop, { x: Math.floor(x), y: Math.floor(y), width, height }];
}

/** Alpha-composites RGBA bytes over a colour. It copies them first if any must change. */
function flatten(rgba: Uint8Array | Uint8ClampedArray, backdrop: number[]): typeof rgba {
  let result = rgba;
  for (let at = 0; at < rgba.length; at += 4) {
    const opacity = (rgba[at + 3] as number) / 255;
    if (opacity === 1) continue;
    if (result === rgba) result = new Uint8ClampedArray(rgba);
    for (let i = 0; i < 3; i++) {
      result[at + i] = opacity * (rgba[at + i] as number) + (1 - opacity) * (backdrop[i] as number);
    }
    result[at + 3] = 255;
  }
  return result;
}

/** The luma of ITU-R BT.601, as Pillow and OpenCV take it. */
const greyAt = (rgba: ArrayLike<number>, at: number): number =>
  Math.round(
    0.299 * (rgba[at] as number) +
      0.587 * (rgba[at + 1] as number) +
      0.114 * (rgba[at + 2] as number),
  );

/** A tensor of the picture, which can be fed as it is. */
export function fromImage<Type extends ImageType = 'float32'>(
  picture: Picture,
  options: FromImageOptions<Type> = {},
): ImageTensor<Type> {
  const size = sizeOf(picture);
  const { crop = { x: 0, y: 0, ...size }, background, padding = background } = options;
  const sides = [crop?.x, crop?.y, crop?.width, crop?.height];
  if (!sides.every(Number.isFinite) || !(crop.width > 0 && crop.height > 0)) {
    refuse('crop', '{ x, y, width, height } with a size above 0', sides);
  }
  const own = { width: Math.ceil(crop.width), height: Math.ceil(crop.height) };
  const plainDims = options.layout === 'nhwc' ? [1, null, null, 3] : [1, 3, null, null];
  const layout = layoutOf(options.dims ?? plainDims, options, own);
  const { dims, width, height, channelStep, pixelStep } = layout;
  if (dims.length === 2 && height === 1 && own.height > 1) {
    refuse('dims', 'a height and a width (for a flat input, feed the data of such a tensor)', dims);
  }
  const type = oneOf('type', options.type, Object.keys(ELEMENTS) as Type[]);
  const channels = channelsOf(layout.channels, type, options);
  const fit = oneOf('fit', options.fit, ['stretch', 'cover', 'contain']);
  const backdrop = bytesOfColor('background', background ?? 'white');
  const paddingColor = [
    ...bytesOfColor('padding', padding ?? 'black'),
    padding === undefined ? 0 : 255,
  ];

  const [part, target] = place(crop, { x: 0, y: 0, width, height }, fit);
  const scaled = readPixels(picture, part, target.width, target.height);
  const rgba =
    channels.length === 4 && background === undefined ? scaled : flatten(scaled, backdrop);

  const [ElementArray, encode] = ELEMENTS[type];
  const data = new ElementArray(channels.length * height * width);
  const isGrey = channels.length === 1;
  const write = ({ byte, mean, std }: Channel, channel: number): void => {
    const elements = new ElementArray(256).map((_, value) => encode((value / 255 - mean) / std));
    const start = channel * channelStep;
    if (target.width < width || target.height < height) {
      const element = elements[
        isGrey ? greyAt(paddingColor, 0) : (paddingColor[byte] as number)
      ] as number;
      for (let pixel = 0; pixel < height * width; pixel++)
        data[start + pixel * pixelStep] = element;
    }
    for (let y = 0, from = 0; y < target.height; y++) {
      let to = start + ((target.y + y) * width + target.x) * pixelStep;
      for (let x = 0; x < target.width; x++, from += 4, to += pixelStep) {
        data[to] = elements[isGrey ? greyAt(rgba, from) : (rgba[from + byte] as number)] as number;
      }
    }
  };
  channels.forEach(write);

  const [stepX, stepY] = [part.width / target.width, part.height / target.height];
  const region = {
    x: part.x - target.x * stepX,
    y: part.y - target.y * stepY,
    width: part.width * (width / target.width),
    height: part.height * (height / target.height),
  };
  return { type, dims, data, region } as ImageTensor<Type>;
}
