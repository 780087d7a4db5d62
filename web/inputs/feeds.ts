// From the settings of an input's controls to its value.
import type { Feed, TensorType, ValueInfo } from 'linnet-onnx';
import { fromImage, type Rectangle } from 'linnet-onnx/image';
import { formatDims } from '../shared/format.ts';
import { drawNotice } from '../shared/notice.ts';
import { arrayOf, numbersOf } from '../shared/numbers.ts';
import { decodePicture, groundFor } from '../shared/pictures.ts';
import { decodeSound } from '../shared/sound.ts';
import { download, once } from '../shared/status.ts';
import { readArray } from './files.ts';
import { isFixed } from './presets.ts';
import { type Item, parseTyped, unnest } from './typed.ts';

export const KINDS = [
  'Random',
  'Zeros',
  'Ones',
  'Typed',
  'Picture',
  'Sample picture',
  'Sample speech',
  '.npy file',
] as const;
export const PIXEL_RANGES = {
  '0 to 1': {},
  '-1 to 1': { mean: 0.5, std: 0.5 },
  '0 to 255': { std: 1 / 255 },
  ImageNet: { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] },
};
export const ORDERS = { RGB: 'rgb', BGR: 'bgr' } as const;
export const LAYOUTS = { Automatic: undefined, First: 'nchw', Last: 'nhwc' } as const;

export interface Settings {
  kind: (typeof KINDS)[number];
  dims: number[];
  /** Whether the visitor has typed any of the dims. */
  isSized?: boolean;
  text: string;
  file?: File;
  range: keyof typeof PIXEL_RANGES;
  order: keyof typeof ORDERS;
  layout: keyof typeof LAYOUTS;
  /** The picture that a flat input holds. */
  pictureDims: string;
  /** The part of the sample picture to use. */
  crop?: Rectangle;
}

/** With a remark, if something was decided for the visitor. */
export type Made = { feed: Feed; dims?: number[]; remark?: string };

const MAX_ELEMENTS = 2 ** 27;
const FIRST_WORD = 8000; // in samples of the speech

export const countOf = (dims: number[]): number => dims.reduce((count, dim) => count * dim, 1);
export const isFlat = (dims: number[]): boolean => dims.filter((dim) => dim !== 1).length < 2;
export const wholeNumbersIn = (text: string): number[] => (text.match(/\d+/g) ?? []).map(Number);

function tensorOf(input: ValueInfo, dims: number[], itemAt: (index: number) => Item): Made {
  const type = (input.type ?? 'float32') as TensorType;
  const length = countOf(dims) * (type.startsWith('complex') ? 2 : 1);
  if (length > MAX_ELEMENTS) throw new Error(`${formatDims(dims)} is too large for this page`);
  function numberAt(index: number): number | bigint {
    const item = itemAt(index);
    if (typeof item === 'number' || typeof item === 'bigint') return item;
    throw new Error(`it takes ${type} numbers`);
  }
  const data =
    type === 'string'
      ? Array.from({ length }, (_, index) => String(itemAt(index)))
      : arrayOf(type, length, numberAt);
  return { feed: { type, dims, data }, dims };
}

/** The dims for a plain list: the last of the free ones gives way. */
function dimsFor(count: number, { dims: declared }: ValueInfo, dims: number[]): number[] {
  if (countOf(dims) === count) return dims;
  if (!declared) return [count];
  const axis = declared.findLastIndex((dim) => !isFixed(dim));
  const size = axis < 0 ? NaN : count / countOf(dims.with(axis, 1));
  if (Number.isInteger(size)) return dims.with(axis, size);
  throw new Error(`${count} values do not fill ${formatDims(dims)}`);
}

/** One value fills the dims, and nested lists bring their own. */
function typed(input: ValueInfo, { text, dims }: Settings): Made {
  const value = parseTyped(text, input.type === 'string');
  if (value instanceof Map && !input.type?.includes('<string')) {
    // JSON quotes even keys that are numbers.
    const pairs = [...value].map(([key, item]) => [parseTyped(String(key), false), item]);
    return { feed: new Map(pairs as [number, number][]) };
  }
  if (input.type?.includes('<')) return { feed: value as Feed };
  if (!Array.isArray(value)) return tensorOf(input, dims, () => value);
  const [nesting, items] = unnest(value);
  const parts = input.type?.startsWith('complex') ? 2 : 1;
  const isNested = nesting.length > 1 && parts === 1;
  const own = isNested ? nesting : dimsFor(items.length / parts, input, dims);
  return tensorOf(input, own, (index) => items[index] as Item);
}

/**
 * The dims for a picture. Where an input has no batch axis, its free sizes follow the picture until
 * the visitor sets them: the page's guess took that input for a sequence.
 */
function dimsForPicture({ dims: declared }: ValueInfo, settings: Settings, image: ImageBitmap) {
  if (settings.isSized || declared?.length !== 3) return settings.dims;
  const [first, , last] = declared;
  const isChannels = (dim: unknown) => [1, 3, 4].includes(dim as number);
  const isLast = settings.layout === 'Last' || (isChannels(last) && !isFixed(first));
  const isBatch = declared.slice(1).every(isFixed) || /batch/i.test(String(first));
  const sizes = [image.height, image.width];
  const own = isLast ? [...sizes, 3] : [isBatch ? 1 : 3, ...sizes];
  return declared.map((dim, axis) => (isFixed(dim) ? dim : (own[axis] as number)));
}

async function picture(input: ValueInfo, settings: Settings, source: ImageBitmapSource) {
  const { range, order, layout, crop } = settings;
  const image = await decodePicture(source);
  const dims = dimsForPicture(input, settings, image);
  const pictureDims = isFlat(dims) ? wholeNumbersIn(settings.pictureDims) : dims;
  if (isFlat(pictureDims) || countOf(pictureDims) !== countOf(dims)) {
    const question = `what picture does ${formatDims(dims)} hold? Give dims such as 3, 32, 32`;
    throw new Error(`${question} whose product is ${countOf(dims)}`);
  }
  const options = { dims: pictureDims, order: ORDERS[order], layout: LAYOUTS[layout], crop };
  // Only a fourth channel can hold transparency.
  const ends = { First: [-3], Last: [-1], Automatic: [-3, -1] }[layout];
  const sizes = pictureDims.length > 2 ? ends.map((axis) => pictureDims.at(axis)) : [1];
  const background = sizes.includes(3) || sizes.includes(1) ? groundFor(image) : undefined;
  const type = range === '0 to 255' ? 'uint8' : 'float32';
  const { data } = fromImage(image, { ...options, ...PIXEL_RANGES[range], type, background });
  image.close();
  const shift = input.type === 'int8' && type === 'uint8' ? -128 : 0;
  const remark = background && `The picture is transparent, so it was laid on ${background}.`;
  return { ...tensorOf(input, dims, (index) => (data[index] as number) + shift), remark };
}

async function npy(input: ValueInfo, file: File): Promise<Made> {
  const array = await readArray(file, input.type);
  if (!input.type || array.type === 'string') return { feed: array, dims: array.dims };
  const numbers = numbersOf(array);
  return tensorOf(input, array.dims, (index) => numbers[index] as Item);
}

function chosen({ file }: Settings): File {
  if (!file) throw new Error('choose a file');
  return file;
}

const getSpeech = once(async () => decodeSound(await (await download('speech.wav')).blob(), 16000));

export async function makeFeed(input: ValueInfo, settings: Settings): Promise<Made> {
  const filled = (itemAt: (index: number) => Item) => tensorOf(input, settings.dims, itemAt);
  switch (settings.kind) {
    case 'Random':
      return /int|bool/.test(input.type ?? '')
        ? filled(() => Math.round(Math.random()))
        : filled(() => 2 * Math.random() - 1);
    case 'Zeros':
      return filled(() => 0);
    case 'Ones':
      return filled(() => 1);
    case 'Typed':
      return typed(input, settings);
    case 'Picture':
      return picture(input, { ...settings, crop: undefined }, chosen(settings));
    case 'Sample picture':
      return picture(input, settings, drawNotice());
    case 'Sample speech': {
      const sound = await getSpeech();
      return filled((index) => sound[(FIRST_WORD + index) % sound.length] as number);
    }
    case '.npy file':
      return npy(input, chosen(settings));
  }
}
