// Values for an input, from what the visitor types or chooses.
import type { Feed, TensorFeed, ValueInfo } from 'linnet-onnx';
import { load as loadNpy } from 'npyjs';
import { decodePicture, newCanvas } from '../shared/pictures.ts';
import { countElements } from '../shared/samples.ts';

/** One value fills the dims, a flat list takes them if it fits, and nested lists bring their own. */
export function typedFeed({ type }: ValueInfo, text: string, dims: number[]): Feed {
  let value: Feed;
  try {
    const items = JSON.parse(`[${text}]`);
    value = items.length === 1 ? items[0] : items;
  } catch {
    throw new Error('type numbers with commas between them, or JSON such as [[1, 2], [3, 4]]');
  }
  if (type?.startsWith('map<')) {
    const keyOf = type.startsWith('map<string') ? String : Number;
    return new Map(Object.entries(value ?? {}).map(([key, item]) => [keyOf(key), item]));
  }
  if (type?.includes('<')) return value;
  const count = countElements(dims);
  if (typeof value !== 'object') return { dims, data: new Array(count).fill(value) };
  const fits = Array.isArray(value) && !Array.isArray(value[0]) && value.length === count;
  return fits ? ({ dims, data: value } as TensorFeed) : value;
}

export async function npyFeed(file: File): Promise<TensorFeed> {
  const { data, shape, fortranOrder } = await loadNpy(file).catch((error) =>
    Promise.reject(new Error(`${file.name} cannot be read as a .npy file (${error.message})`)),
  );
  if (fortranOrder) {
    throw new Error('the array is in Fortran order; save numpy.ascontiguousarray(a)');
  }
  return { dims: shape, data };
}

const IMAGENET = { means: [0.485, 0.456, 0.406, 0], deviations: [0.229, 0.224, 0.225, 1] };

/** From a pixel's byte to the model's number. */
export const PIXEL_RANGES: Record<string, (byte: number, channel: number) => number> = {
  '0 to 1': (byte) => byte / 255,
  '-1 to 1': (byte) => byte / 127.5 - 1,
  '0 to 255': (byte) => byte,
  ImageNet: (byte, channel) =>
    (byte / 255 - (IMAGENET.means[channel] as number)) / (IMAGENET.deviations[channel] as number),
};

/** Stretches the picture to the dims, whose channels may come before or after height and width. */
export async function imageFeed(
  source: ImageBitmapSource,
  dims: number[],
  range: string,
): Promise<TensorFeed> {
  const [a, b, c] = [1, 1, 1, ...dims].slice(-3) as [number, number, number];
  const isPlanar = [1, 3, 4].includes(a);
  const [channels, height, width] = isPlanar ? [a, b, c] : [c, a, b];
  const count = countElements(dims);
  if (![1, 3, 4].includes(channels) || !count) {
    throw new Error('a picture needs dims with a height, a width, and 1, 3 or 4 channels');
  }
  const image = await decodePicture(source);
  const context = newCanvas(width, height);
  context.imageSmoothingQuality = 'high';
  context.drawImage(image, 0, 0, width, height);
  image.close();
  const rgba = context.getImageData(0, 0, width, height).data;
  const byteAt = (pixel: number, channel: number) => rgba[4 * pixel + channel] as number;
  const grey = (pixel: number) =>
    Math.round(0.299 * byteAt(pixel, 0) + 0.587 * byteAt(pixel, 1) + 0.114 * byteAt(pixel, 2));
  const scale = PIXEL_RANGES[range] as (byte: number, channel: number) => number;
  const pixels = width * height;
  const data = new Float32Array(count).map((_, index) => {
    const pixel = (isPlanar ? index : Math.floor(index / channels)) % pixels;
    const channel = (isPlanar ? Math.floor(index / pixels) : index) % channels;
    return scale(channels === 1 ? grey(pixel) : byteAt(pixel, channel), channel);
  });
  return { dims, data };
}
