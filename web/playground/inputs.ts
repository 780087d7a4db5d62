// The controls that set one input's dims and values.
import type { Feed, ValueInfo } from 'linnet-onnx';
import { element, field, options } from '../shared/dom.ts';
import { drawNotice } from '../shared/notice.ts';
import {
  type Fill,
  generate,
  isFixed,
  type Sample,
  typicalDims,
  typicalFill,
} from '../shared/samples.ts';
import { explain } from '../shared/status.ts';
import { imageFeed, npyFeed, PIXEL_RANGES, typedFeed } from './feeds.ts';
import { signature } from './summary.ts';

const KINDS = ['Random', 'Zeros', 'Ones', 'Typed', 'Picture', 'Sample picture', '.npy file'];

export interface InputEditor {
  view: HTMLElement;
  read(): Promise<[name: string, feed: Feed]>;
}

/** The fields of each symbolic dimension. They change together, in whichever inputs they are. */
export type Symbols = Map<string, HTMLInputElement[]>;

function dimField(size: number, symbol: string | undefined, symbols: Symbols): HTMLInputElement {
  const twins = (symbol && symbols.get(symbol)) || [];
  const value = twins[0]?.value ?? String(size);
  const control = element('input', { type: 'number', min: '0', required: true, value });
  control.oninput = () => {
    for (const twin of twins) if (twin !== control) twin.value = control.value;
  };
  twins.push(control);
  if (symbol) symbols.set(symbol, twins);
  return control;
}

/** The fields for what the model leaves open of an input's dims, and the way to read them all. */
function dimsEditor(
  input: ValueInfo,
  symbols: Symbols,
  sample?: Sample,
): [HTMLElement[], () => number[]] {
  if (!input.dims) {
    const control = element('input', { value: '1', pattern: '[\\d\\s,]*', title: 'Whole numbers' });
    return [[field('Dims', control)], () => (control.value.match(/\d+/g) ?? []).map(Number)];
  }
  const fields: HTMLElement[] = [];
  const sizes = typicalDims(input, sample).map((size, axis) => {
    const declared = input.dims?.[axis] ?? null;
    if (isFixed(declared)) return () => declared;
    // Some exporters call every unknown size "?", which does not make them equal.
    const symbol = typeof declared === 'string' && /\w/.test(declared) ? declared : undefined;
    const control = dimField(size, symbol, symbols);
    fields.push(field(symbol ?? `Axis ${axis}`, control));
    return () => control.valueAsNumber;
  });
  return [fields, () => sizes.map((size) => size())];
}

export function inputEditor(input: ValueInfo, symbols: Symbols, sample?: Sample): InputEditor {
  const [fields, readDims] = dimsEditor(input, symbols, sample);
  const preset = sample?.values?.[input.name];
  const isContainer = input.type?.includes('<');
  const kind = element('select', {}, ...options(isContainer ? ['Typed'] : KINDS));
  kind.value = isContainer || preset !== undefined ? 'Typed' : typicalFill(input);
  if (sample?.takesPicture) kind.value = 'Sample picture';
  const text = element('input', {
    value: String(preset ?? ''),
    placeholder: '1, 2, 3',
    spellcheck: false,
  });
  const file = element('input', { type: 'file' });
  const range = element('select', {}, ...options(Object.keys(PIXEL_RANGES)));
  if (input.type?.includes('int')) range.value = '0 to 255';

  const extras = {
    text: field('Numbers or JSON', text),
    file: field('File', file),
    range: field('Pixel range', range),
  };
  const showExtras = () => {
    extras.text.hidden = kind.value !== 'Typed';
    extras.file.hidden = kind.value !== 'Picture' && kind.value !== '.npy file';
    extras.range.hidden = kind.value !== 'Picture' && kind.value !== 'Sample picture';
    file.accept = kind.value === 'Picture' ? 'image/*' : '.npy';
  };
  kind.onchange = showExtras;
  showExtras();

  async function feed(): Promise<Feed> {
    const dims = readDims();
    if (kind.value === 'Typed') return typedFeed(input, text.value, dims);
    if (kind.value === 'Sample picture') return imageFeed(drawNotice(), dims, range.value);
    if (extras.file.hidden) return generate(input, dims, kind.value as Fill);
    const [chosen] = file.files ?? [];
    if (!chosen) throw new Error('choose a file');
    return kind.value === 'Picture' ? imageFeed(chosen, dims, range.value) : npyFeed(chosen);
  }

  return {
    view: element(
      'fieldset',
      {},
      element('legend', {}, ...signature(input)),
      element(
        'div',
        { className: 'row' },
        field('Values', kind),
        ...Object.values(extras),
        ...fields,
      ),
    ),
    read: () =>
      feed().then(
        (value) => [input.name, value],
        (error) => Promise.reject(new Error(`Input "${input.name}": ${explain(error)}`)),
      ),
  };
}
