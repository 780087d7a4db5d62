// Showing an output as numbers or as a picture.
import { toImage } from 'linnet-onnx/image';
import type { Tensor, Value } from 'linnet-onnx/worker';
import { element, options, signature } from '../shared/dom.ts';
import { counted, formatFloat32 } from '../shared/format.ts';
import { isWide, type Numbers, numbersOf } from '../shared/numbers.ts';

const MOST_NUMBERS = 200;
const MOST_ITEMS = 8;
const LONGEST_SIDE = 8192;

function listing<Item>(items: ArrayLike<Item>, format: (item: Item) => string): HTMLElement {
  const length = Math.min(items.length, MOST_NUMBERS);
  const shown = Array.from({ length }, (_, index) => format(items[index] as Item));
  if (length < items.length) shown.push(`and ${items.length - length} more`);
  return element('pre', { className: 'numbers', tabIndex: 0 }, shown.join(', ') || 'empty');
}

/** Three channels, first or last, are colours. Of any other tensor, the first plane is drawn. */
function picture(
  dims: number[],
  values: Numbers,
  low: number,
  high: number,
): HTMLElement | undefined {
  const sizes = dims.filter((dim) => dim !== 1);
  const [a, b = 0, c = 0] = [sizes.at(-3), sizes.at(-2), sizes.at(-1)];
  const isInterleaved = a !== undefined && a !== 3 && c === 3;
  const [height, width] = isInterleaved ? [a, b] : [b, c];
  if (!values.length || !height || Math.max(height, width) > LONGEST_SIDE) return;
  const channels = isInterleaved || a === 3 ? 3 : 1;
  // Values that are all the same, or not finite, have no range to stretch. Halves cannot overflow.
  const range = high / 2 - low / 2;
  const stretch = (value: number) =>
    range > 0 && range < Infinity ? (value / 2 - low / 2) / range : value;
  const length = channels * height * width;
  const image = toImage(
    {
      type: 'float32',
      dims: isInterleaved ? [height, width, 3] : [channels, height, width],
      data: new Float32Array(length).map((_, index) => stretch(Number(values[index]))),
    },
    { layout: isInterleaved ? 'nhwc' : 'nchw' },
  );
  const canvas = element('canvas', {
    width,
    height,
    className: 'picture',
    role: 'img',
    ariaLabel: 'The output',
  });
  canvas.getContext('2d')?.putImageData(image, 0, 0);
  return canvas;
}

function tensorViews(tensor: Tensor): HTMLElement[] {
  const { type, dims, data } = tensor;
  if (type === 'string') return [listing(data as string[], (text) => JSON.stringify(text))];
  const values = numbersOf(tensor);
  const format = (value: number | bigint) =>
    isWide(type) ? String(value) : formatFloat32(Number(value));
  const numbers = listing(values, format);
  if (values.length < 2) return [numbers];

  let [least, greatest, mean] = [Number.NaN as number | bigint, Number.NaN as number | bigint, 0];
  for (let index = 0; index < values.length; index++) {
    const value = values[index] as number | bigint;
    if (value < least || Number.isNaN(least)) least = value;
    if (value > greatest || Number.isNaN(greatest)) greatest = value;
    mean += Number(value) / values.length; // Their sum could overflow.
  }
  const [low, high] = [Number(least), Number(greatest)];
  const range = `From ${format(least)} to ${format(greatest)}, mean ${format(Number(mean.toPrecision(9)))}`;
  const facts = element('p', { className: 'note' }, range);
  const drawn = type.startsWith('complex') ? undefined : picture(dims, values, low, high);
  if (!drawn) return [facts, numbers];

  const choice = element('select', { ariaLabel: 'Show as' }, ...options(['Numbers', 'Picture']));
  const show = () => {
    drawn.hidden = choice.value !== 'Picture';
    numbers.hidden = !drawn.hidden;
  };
  choice.onchange = show;
  const isColour = dims.length === 3 && [dims[0], dims[2]].includes(3) && !dims.includes(1);
  if (dims.length === 4 || isColour) choice.value = 'Picture';
  show();
  return [element('div', { className: 'row spread' }, facts, choice), numbers, drawn];
}

export function outputView(name: string, value: Value): HTMLElement {
  const view = (heading: (string | HTMLElement)[], ...parts: HTMLElement[]) =>
    element('div', { className: 'stack output' }, element('h3', {}, ...heading), ...parts);
  if (value === null) return view([`${name}: no value`]);
  if (value instanceof Map) {
    const pairs = listing([...value], (pair) => pair.join(': '));
    return view([name], pairs);
  }
  if (!Array.isArray(value)) return view(signature({ name, ...value }), ...tensorViews(value));
  const items = value
    .slice(0, MOST_ITEMS)
    .map((item, index) => outputView(`${name}[${index}]`, item));
  return view([`${name}: a sequence of ${counted(value.length, 'item')}`], ...items);
}
