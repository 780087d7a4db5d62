import { load, type Tensor } from 'linnet-onnx/worker';
import { element, find, options, region } from '../shared/dom.ts';
import { formatDims, formatNumber } from '../shared/format.ts';
import { once, task } from '../shared/status.ts';
import { OPERATORS, type Operator } from './catalogue.ts';

const MOST_CELLS = 2000;

const getModel = once(() => load('models/operators.onnx', { threads: 1, maxMemory: 32e6 }));
const select = (id: string) => find(id, HTMLSelectElement);
const [choice, variant] = [select('operator'), select('variant')];
const [rows, columns] = [select('rows'), select('columns')];
const list = find('list', HTMLInputElement);
let cells: HTMLInputElement[] = [];

const chosen = () => OPERATORS[choice.selectedIndex] as Operator;

/** Equal values get equal colours, which shows where each came from. */
function tinted<Cell extends HTMLElement>(cell: Cell, value: number): Cell {
  cell.style.setProperty('--hue', String((value * 47) % 360 || 0));
  cell.style.setProperty('--chroma', value ? '0.06' : '0');
  return cell;
}

function matrix(items: HTMLElement[], width: number): HTMLElement {
  const grid = element('div', { className: 'matrix' }, ...items);
  grid.style.gridTemplateColumns = `repeat(${width}, max-content)`;
  return grid;
}

/** One matrix for each index of the axes before the last two. */
function matricesOf({ dims, data }: Tensor<'float32'>): HTMLElement[] {
  const [height = 1, width = 1] = [dims.at(-2), dims.at(-1)];
  const size = height * width;
  return Array.from({ length: size && data.length / size }, (_, index) => {
    const values = [...data.subarray(index * size, (index + 1) * size)];
    return matrix(
      values.map((value) => tinted(element('span', {}, formatNumber(value)), value)),
      width,
    );
  });
}

async function compute(signal: AbortSignal): Promise<string> {
  const { name, purpose, attribute } = chosen();
  const model = await getModel();
  signal.throwIfAborted();
  try {
    const numbers = list.value
      .split(/[\s,]+/)
      .filter(Boolean)
      .map(Number);
    if (!numbers.every(Number.isInteger)) {
      throw new Error('Type whole numbers, with commas between them.');
    }
    const data = cells.map((cell) => Number(tinted(cell, Number(cell.value)).value));
    const x = { dims: [Number(rows.value), Number(columns.value)], data };
    const output = attribute ? `${name}:${variant.value}` : name;
    const results = await model.run<Record<string, Tensor<'float32'> | Tensor<'float32'>[]>>(
      { x, list: numbers },
      { outputs: [output], signal },
    );
    const tensors = Object.values(results).flat();
    const dims = tensors.map((tensor) => formatDims(tensor.dims)).join(', ');
    if (tensors.reduce((sum, tensor) => sum + tensor.data.length, 0) > MOST_CELLS) {
      throw new Error(`The result, ${dims}, is too large to draw.`);
    }
    region('output').replaceChildren(...tensors.flatMap(matricesOf));
    return `${purpose} The result is ${dims}.`;
  } catch (error) {
    if (!signal.aborted) region('output').replaceChildren();
    throw error;
  }
}

function resetInput(): void {
  const width = Number(columns.value);
  cells = Array.from({ length: Number(rows.value) * width }, (_, index) =>
    element('input', {
      type: 'number',
      step: 'any',
      value: String(index + 1),
      ariaLabel: `Row ${Math.floor(index / width) + 1}, column ${(index % width) + 1}`,
      oninput: () => task(compute),
    }),
  );
  region('input').replaceChildren(
    matrix(
      cells.map((cell) => tinted(cell, Number(cell.value))),
      width,
    ),
  );
  task(compute);
}

function showOperator(): void {
  const {
    list: [listName, listValue],
    dims,
    attribute,
  } = chosen();
  region('list-name').textContent = listName;
  list.value = listValue;
  region('variant-field').hidden = !attribute;
  region('variant-name').textContent = attribute?.[0] ?? '';
  variant.replaceChildren(...options(attribute?.[1] ?? []));
  region('input-card').hidden = !dims;
  if (dims) [rows.value, columns.value] = [String(dims[0]), String(dims[1])];
  resetInput();
}

choice.append(...options(OPERATORS.map(({ name }) => name)));
choice.onchange = showOperator;
for (const size of [rows, columns]) {
  size.append(...options(['1', '2', '3', '4', '5']));
  size.onchange = resetInput;
}
for (const control of [list, variant]) control.oninput = () => task(compute);
showOperator();
