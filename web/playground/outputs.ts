// Showing an output as numbers or as a picture.
import { type Tensor, toFloat32, type Value } from 'linnet-onnx/worker';
import { element, options } from '../shared/dom.ts';
import { counted, formatNumber } from '../shared/format.ts';
import { signature } from './summary.ts';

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
  const [pixelStep, channelStep] = isInterleaved ? [3, 1] : [1, a === 3 ? width * height : 0];
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (let channel = 0; channel < 3; channel++) {
      const value = values[pixel * pixelStep + channel * channelStep] as number;
      image.data[4 * pixel + channel] = (255 * (value - low)) / (high - low);
    }
  }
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
  const numbers = listing<number | bigint>(isExact ? (data as Int32Array) : values, (value) =>
    typeof value === 'bigint' ? String(value) : formatNumber(value),
  );
  if (values.length < 2) return [numbers];

  let [low, high, sum] = [Infinity, -Infinity, 0];
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
    sum += value;
  }
  const range = `From ${formatNumber(low)} to ${formatNumber(high)}, mean ${formatNumber(sum / values.length)}`;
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
