// Making and finding elements. Strings only ever become text, never markup.
import type { ValueInfo } from 'linnet-onnx';
import { formatDims } from './format.ts';

type Child = Node | string;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  // After Back, a browser would put old values into new controls, and tell no one.
  if ('autocomplete' in made) made.autocomplete = 'off';
  made.append(...children);
  return made;
}

export function shape(tag: string, attributes: Record<string, string | number>): SVGElement {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return made;
}

/** The page's element of this id, which must be of the given class. */
export function find<Kind extends Element>(id: string, kind: new () => Kind): Kind {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${kind.name} #${id}`);
}

export const region = (id: string): HTMLElement => find(id, HTMLElement);

export const field = (label: string, control: HTMLElement): HTMLLabelElement =>
  element('label', { className: 'field' }, element('span', {}, label), control);

export const options = (labels: readonly string[]): HTMLOptionElement[] =>
  labels.map((label) => element('option', {}, label));

/** A name, and after it in smaller letters its type and dims. */
export const signature = ({ name, type, dims }: ValueInfo): (string | HTMLElement)[] => [
  name,
  ' ',
  element('code', { className: 'signature' }, `${type ?? 'any type'} ${formatDims(dims)}`),
];

export type Files = [File, ...File[]];

/** Hands over the files that are dropped on `target`, unless something inside it takes them. */
export function onDrop(
  target: HTMLElement,
  take: (files: Files) => void,
  accepts: (file: File) => boolean = () => true,
): void {
  target.addEventListener('drop', (event) => {
    const files = [...(event.dataTransfer?.files ?? [])];
    if (event.defaultPrevented || !files.length || !files.every(accepts)) return;
    event.preventDefault();
    take(files as Files);
  });
}

/** Hands over the files that are chosen with `input`, or dropped anywhere on the page. */
export function onFiles(input: HTMLInputElement, take: (files: Files) => void): void {
  input.addEventListener('change', () => {
    if (input.files?.length) take([...input.files] as Files);
    input.value = ''; // so that the same file can be chosen again
  });
  onDrop(document.documentElement, take);
  for (const type of ['dragover', 'dragleave', 'drop'] as const) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes('Files')) return;
      document.body.classList.toggle('dragging', type === 'dragover');
      event.preventDefault();
    });
  }
}
