// The fields for what a model leaves open of an input's dims.
import type { ValueInfo } from 'linnet-onnx';
import { element, field } from '../shared/dom.ts';
import { wholeNumbersIn } from './feeds.ts';
import { allows, isFixed, isSymbol } from './presets.ts';

/** The fields of each symbolic dimension. They change together, in whichever inputs they are. */
export type Symbols = Map<string, HTMLInputElement[]>;

export interface DimsEditor {
  fields: HTMLElement[];
  get(): number[];
  /** Takes the dims that values came with, if the input allows them. */
  set(dims: number[]): void;
}

export function dimsEditor(input: ValueInfo, first: number[], symbols: Symbols): DimsEditor {
  const { dims: declared } = input;
  if (!declared) {
    const control = element('input', {
      value: first.join(', '),
      pattern: '[\\d\\s,]*',
      title: 'Whole numbers',
    });
    return {
      fields: [field('Dims', control)],
      get: () => wholeNumbersIn(control.value),
      set(dims) {
        control.value = dims.join(', ');
      },
    };
  }

  const axes = declared.flatMap((dim, axis) => {
    if (isFixed(dim)) return [];
    const symbol = isSymbol(dim) ? dim : undefined;
    const twins = (symbol && symbols.get(symbol)) || [];
    const value = twins[0]?.value ?? String(first[axis]);
    const control = element('input', { type: 'number', min: '0', required: true, value });
    const share = () => {
      for (const twin of twins) if (twin !== control) twin.value = control.value;
    };
    control.oninput = share;
    twins.push(control);
    if (symbol) symbols.set(symbol, twins);
    return { axis, control, share, label: symbol ?? `Axis ${axis}` };
  });
  return {
    fields: axes.map(({ label, control }) => field(label, control)),
    get() {
      const dims = [...first];
      for (const { axis, control, label } of axes) {
        if (!control.validity.valid) throw new Error(`${label} must be a whole number`);
        dims[axis] = control.valueAsNumber;
      }
      return dims;
    },
    set(dims) {
      if (!allows(input, dims)) return;
      for (const { axis, control, share } of axes) {
        if (control.valueAsNumber === dims[axis]) continue; // keeps the visitor's selection
        control.value = String(dims[axis]);
        share();
      }
    },
  };
}
