// Showing an output as numbers or as a picture.
import { toImage } from 'linnet-onnx/image';
import { type Tensor, toFloat32, type Value } from 'linnet-onnx/worker';
import { element, options, signature } from '../shared/dom.ts';
import { counted, formatFloat32 } from '../shared/format.ts';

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
  values: Float32Array,
  low: number,
  high: number,
): HTMLElement | undefined {
  const sizes = dims.filter((dim) => dim !== 1);
  const [a, b = 0, c = 0] = [sizes.at(-3), sizes.at(-2), sizes.at(-1)];
  const isInterleaved = a !== undefined && a !== 3 && c === 3;
  const [height, width] = isInterleaved ? [a, b] : [b, c];
  if (!values.length || !height || Math.max(height, width) > LONGEST_SIDE) return;
  const channels = isInterleaved || a === 3 ? 3 : 1;
  const std = 1 / (high - low);
  const image = toImage(
    {
      type: 'float32',
      dims: isInterleaved ? [height, width, 3] : [channels, height, width],
      data: values.subarray(0, channels * height * width),
    },
    // Values that are all the same, or not finite, have no range to stretch.
    {
      layout: isInterleaved ? 'nhwc' : 'nchw',
      ...(std > 0 && std < Infinity && { std, mean: -low * std }),
    },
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
  const values = toFloat32(tensor);
  const isExact = /^(u?int(32|64)|float64)$/.test(type);
  const numbers = isExact ? listing(data as Int32Array, String) : listing(values, formatFloat32);
  if (values.length < 2) return [numbers];

  let [least, greatest, sum] = [0, 0, 0];
  const exact = isExact ? (data as Int32Array) : values;
  exact.forEach((value, index) => {
    if (value < (exact[least] as number) || Number.isNaN(exact[least])) least = index;
    if (value > (exact[greatest] as number) || Number.isNaN(exact[greatest])) greatest = index;
    sum += Number(value);
  });
  const [low, high] = [values[least], values[greatest]] as [number, number];
  const [from, to] = [least, greatest].map((at) =>
    (isExact ? String : formatFloat32)(exact[at] as number),
  );
  const range = `From ${from} to ${to}, mean ${formatFloat32(sum / values.length)}`;
  const facts = element('p', { className: 'note' }, range);
  const drawn = type.startsWith('complex') ? undefined : picture(dims, values, low, high);
  if (!drawn) return [facts, numbers];

  const choice = element('select', { ariaLabel: 'Show as' }, ...options(['Numbers', 'Picture']));
  const show = () => {
    drawn.hidden = choice.value !== 'Picture';
    numbers.hidden = !drawn.hidden;
  };
  choice.onchange = show;
  if (dims.length === 4) choice.value = 'Picture';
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
