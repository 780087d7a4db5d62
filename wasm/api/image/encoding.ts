// Works out how a tensor holds a picture, from its dims and the caller's options: the layout (NCHW
// or NHWC), the order of the channels, and the mean and standard deviation that normalise each.
// fromImage and toImage share this, so the same options make one the inverse of the other.
import { fail, show } from '../error.js';
import type { Dimension } from '../types.js';
import type { Color, Encoding } from './types.js';

const MAX_SIDE = 32767;
const MAX_PIXELS = 2 ** 26;

/** From the likeliest count to the least likely. */
const CHANNEL_COUNTS = [3, 1, 4];

export interface Layout {
  dims: number[];
  channels: number;
  height: number;
  width: number;
  /** The strides, in elements, from one channel to the next and from one pixel to the next. */
  channelStep: number;
  pixelStep: number;
}

export function refuse(what: string, expected: string, got: unknown): never {
  const shown = Array.isArray(got) ? `[${got.slice(0, 8).map(show).join(', ')}]` : show(got);
  return fail('INVALID_INPUT', `${what}: expected ${expected}, but got ${shown}`);
}

export function oneOf<Choice extends string>(
  what: string,
  value: Choice | undefined,
  choices: readonly Choice[],
): Choice {
  if (value !== undefined && !choices.includes(value)) refuse(what, choices.join(' or '), value);
  return value ?? (choices[0] as Choice);
}

/** Exporters write names, -1 and 0 for sizes that they do not know. */
const isFree = (dim?: Dimension) => typeof dim !== 'number' || dim <= 0;

function hasChannelsLast([first, , last]: Dimension[]): boolean {
  const [asFirst, asLast] = [first, last].map((dim) => CHANNEL_COUNTS.indexOf(dim as number));
  if (asFirst === -1 || asLast === -1) return asLast !== -1;
  // Either end could be the channels, as in [4, 4, 3]. A picture is seldom one pixel thin, so a 1
  // is taken for them, and otherwise the likelier count.
  if ((first === 1) !== (last === 1)) return last === 1;
  return (asLast as number) < (asFirst as number);
}

/** Interprets dims as those of one picture. A free height or width is taken from `own`. */
export function layoutOf(
  given: readonly Dimension[],
  { layout }: Encoding,
  own = { width: 0, height: 0 },
): Layout {
  const expected = 'a height, a width, and 1, 3 or 4 channels before or after them';
  if (!Array.isArray(given) || given.length < 2) refuse('dims', expected, given);
  const axes = [1, ...given].slice(-3);
  oneOf('layout', layout, ['nchw', 'nhwc']);
  const isLast = given.length > 2 && (layout ? layout === 'nhwc' : hasChannelsLast(axes));
  if (isLast) axes.unshift(axes.pop());
  const sizes = [3, own.height, own.width].map((size, i) => (isFree(axes[i]) ? size : axes[i]));
  const [channels, height, width] = sizes as [number, number, number];
  if (!CHANNEL_COUNTS.includes(channels) || !sizes.every((n) => Number.isInteger(n) && n > 0)) {
    refuse('dims', expected, given);
  }
  if (given.slice(0, -3).some((dim) => !isFree(dim) && dim !== 1)) {
    refuse('dims', 'a batch of one picture', given);
  }
  if (Math.max(height, width) > MAX_SIDE || height * width > MAX_PIXELS) {
    const limit = `${MAX_SIDE} pixels a side and ${MAX_PIXELS} in all`;
    fail('LIMIT', `dims: ${width} by ${height} is over the limit of ${limit}`);
  }
  const tail = isLast ? [height, width, channels] : [channels, height, width];
  const dims = [...given.map(() => 1), ...tail].slice(-given.length);
  const [channelStep, pixelStep] = isLast ? [1, channels] : [height * width, 1];
  return { dims, channels, height, width, channelStep, pixelStep };
}

export interface Channel {
  /** Its place in RGBA. */
  byte: number;
  mean: number;
  std: number;
}

/** With no `mean` or `std`, floats run from 0 to 1 and integers hold bytes. */
export function channelsOf(count: number, type: string, encoding: Encoding): Channel[] {
  const holdsBytes = type.includes('int');
  const { mean = type === 'int8' ? 128 / 255 : 0, std = holdsBytes ? 1 / 255 : 1 } = encoding;
  const isReversed = oneOf('order', encoding.order, ['rgb', 'bgr']) === 'bgr' && count > 1;
  const each = (what: 'mean' | 'std', value: number | readonly number[]): number[] => {
    const list = typeof value === 'number' ? [value] : Array.from(value ?? []);
    const isValid = (item: number) => Number.isFinite(item) && (what === 'mean' || item !== 0);
    if (![1, count].includes(list.length) || !list.every(isValid)) {
      const numbers = count > 1 ? `1 or ${count} numbers` : 'a number';
      refuse(what, what === 'std' ? `${numbers} other than 0` : numbers, value);
    }
    return list.length === count ? list : new Array(count).fill(list[0]);
  };
  const deviations = each('std', std);
  return each('mean', mean).map((mean, index) => ({
    byte: isReversed && index < 3 ? 2 - index : index,
    mean,
    std: deviations[index] as number,
  }));
}

/** Parses a colour into its red, green and blue bytes. */
export function bytesOfColor(what: string, color: Color): number[] {
  const value = color === 'white' ? 255 : color === 'black' ? 0 : color;
  let bytes = typeof value === 'number' ? [value, value, value] : (value as number[]);
  if (typeof value === 'string' && /^#([\da-f]{3}){1,2}$/i.test(value)) {
    const digits = value.length === 4 ? value.replace(/\w/g, '$&$&') : value;
    bytes = [1, 3, 5].map((at) => Number.parseInt(digits.slice(at, at + 2), 16));
  }
  const isByte = (byte: number) => Number.isInteger(byte) && byte >= 0 && byte <= 255;
  if (!Array.isArray(bytes) || bytes.length !== 3 || !bytes.every(isByte)) {
    refuse(what, 'a grey from 0 to 255, [red, green, blue], #rrggbb, white or black', color);
  }
  return bytes;
}
