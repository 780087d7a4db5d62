// Making and finding elements. Strings only ever become text, never markup.

type Child = Node | string;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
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

export const options = (labels: string[]): HTMLOptionElement[] =>
  labels.map((label) => element('option', {}, label));

/** Hands over the files that are chosen with `input`, or dropped anywhere on the page. */
export function onFiles(input: HTMLInputElement, take: (files: [File, ...File[]]) => void): void {
  const deliver = (list?: FileList | null) => {
    const [first, ...others] = list ?? [];
    if (first) take([first, ...others]);
  };
  input.addEventListener('change', () => {
    deliver(input.files);
    input.value = ''; // so that the same file can be chosen again
  });
  for (const type of ['dragover', 'dragleave', 'drop'] as const) {
    document.addEventListener(type, (event) => {
      const isOwnTarget = event.target instanceof HTMLInputElement && event.target.type === 'file';
      document.body.classList.toggle('dragging', type === 'dragover');
      if (isOwnTarget || !event.dataTransfer?.types.includes('Files')) return;
      event.preventDefault();
      if (type === 'drop') deliver(event.dataTransfer.files);
    });
  }
}
