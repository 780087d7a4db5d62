// The controls that set one input's dims and values.
import type { ValueInfo } from 'linnet-onnx';
import { element, field, options, signature } from '../shared/dom.ts';
import { dimsEditor, type Symbols } from './dims.ts';
import {
  countOf,
  isFlat,
  KINDS,
  LAYOUTS,
  type Made,
  makeFeed,
  ORDERS,
  PIXEL_RANGES,
  type Settings,
} from './feeds.ts';
import { isNpy } from './files.ts';

export interface InputEditor {
  input: ValueInfo;
  view: HTMLElement;
  /** As the controls were at first, and as they are. */
  first: Settings;
  settings(): Settings;
  /** Values that come with their own dims pass those on to the fields. */
  read(): Promise<Made>;
  take(file: File): void;
}

/** A square in grey or in colour, if the elements make one. */
function squareOf(count: number): string {
  const channels = [1, 3].find((each) => Number.isInteger(Math.sqrt(count / each)));
  const side = channels && Math.sqrt(count / channels);
  return side ? `${channels}, ${side}, ${side}` : '';
}

const menu = (labels: readonly string[], value: string) =>
  Object.assign(element('select', {}, ...options(labels)), { value });

export function inputEditor(input: ValueInfo, preset: Settings, symbols: Symbols): InputEditor {
  const dims = dimsEditor(input, preset.dims, symbols);
  const kind = menu(input.type?.includes('<') ? ['Typed'] : KINDS, preset.kind);
  const text = element('input', { value: preset.text, placeholder: '1, 2, 3', spellcheck: false });
  const file = element('input', { type: 'file' });
  const range = menu(Object.keys(PIXEL_RANGES), preset.range);
  const order = menu(Object.keys(ORDERS), preset.order);
  const layout = menu(Object.keys(LAYOUTS), preset.layout);
  const pictureDims = element('input', { value: squareOf(countOf(preset.dims)), size: 10 });

  let isSized = false;
  const isPicture = () => /picture/i.test(kind.value);
  const extras: [HTMLElement, isShown: () => boolean][] = [
    [
      field(input.type === 'string' ? 'Text' : 'Numbers or JSON', text),
      () => kind.value === 'Typed',
    ],
    [field('File', file), () => kind.value === 'Picture' || kind.value === '.npy file'],
    [field('Pixel range', range), isPicture],
    [field('Colours', order), isPicture],
    [field('Channels', layout), isPicture],
    [field('Shape of the picture', pictureDims), () => isPicture() && isFlat(dims.get())],
  ];
  const row = [field('Values', kind), ...extras.map(([extra]) => extra), ...dims.fields];
  const view = element(
    'fieldset',
    {},
    element('legend', {}, ...signature(input)),
    element('div', { className: 'row' }, ...row),
  );
  text.parentElement?.classList.add('wide');

  function showExtras(): void {
    for (const [extra, isShown] of extras) extra.hidden = !isShown();
    file.accept = kind.value === 'Picture' ? 'image/*' : '.npy';
  }

  const settings = () =>
    ({
      ...preset,
      kind: kind.value,
      dims: dims.get(),
      isSized,
      text: text.value,
      file: file.files?.[0],
      range: range.value,
      order: order.value,
      layout: layout.value,
      pictureDims: pictureDims.value,
    }) as Settings;

  async function read(): Promise<Made> {
    const made = await makeFeed(input, settings());
    if (made.dims) dims.set(made.dims);
    return made;
  }

  function take(dropped: File): void {
    const transfer = new DataTransfer();
    transfer.items.add(dropped);
    file.files = transfer.files;
    kind.value = isNpy(dropped) ? '.npy file' : 'Picture';
    showExtras();
  }

  showExtras();
  view.onchange = () => view.querySelector(':invalid') || showExtras();
  text.onchange = () => read().catch(() => {}); // a run reports what is wrong
  for (const size of dims.fields) size.oninput = () => (isSized = true);
  return { input, view, first: settings(), settings, read, take };
}
