import { LinnetError, load, type Tensor } from 'linnet-onnx/worker';
import { element, find, options, region } from '../shared/dom.ts';
import { formatDims, formatFloat32 } from '../shared/format.ts';
import { arrayOf, parseNumber } from '../shared/numbers.ts';
import { once, task } from '../shared/status.ts';
import { OPERATORS, type Operator } from './catalogue.ts';

const MOST_CELLS = 2000;
const NODE_NAME = /^(input|.*?\bnode\b).*?: /;

const getModel = once(() => load('models/operators.onnx', { threads: 1, maxMemory: 32e6 }));
const select = (id: string) => find(id, HTMLSelectElement);
const [choice, variant] = [select('operator'), select('variant')];
const [rows, columns] = [select('rows'), select('columns')];
const list = find('list', HTMLInputElement);
let cells: HTMLInputElement[] = [];
/** By label, so that a cell keeps its value while rows and columns come and go. */
const allCells = new Map<string, HTMLInputElement>();

const chosen = () => OPERATORS[choice.selectedIndex] as Operator;
const listName = () => chosen().list[0].split(':')[0];

/** Equal values get equal colours, which shows where each came from. */
function tinted<Cell extends HTMLElement>(cell: Cell, value: number): Cell {
  cell.style.setProperty('--hue', String((value * 47) % 360 || 0));
  cell.style.setProperty('--chroma', value ? '0.06' : '0');
  return cell;
}

function matrix(items: HTMLElement[], width: number): HTMLElement {
  const grid = element('div', { className: 'matrix' }, ...items);
  const lengths = new Array(width).fill(4);
  items.forEach(({ textContent }, index) => {
    lengths[index % width] = Math.max(lengths[index % width], textContent.length);
  });
  // On a narrow screen a value of more than six characters may take two lines.
  const least = (length: number) => Math.max(Math.min(length, 6), Math.ceil(length / 2)) + 0.6;
  const column = (length: number) => `minmax(max(var(--cell), ${least(length)}ch), max-content)`;
  const isEditable = items[0] instanceof HTMLInputElement;
  grid.style.gridTemplateColumns = lengths
    .map((each) => (isEditable ? 'max-content' : column(each)))
    .join(' ');
  grid.style.setProperty(
    '--characters',
    String(lengths.reduce((sum, each) => sum + each + 1.4, 0)),
  );
  return grid;
}

/** One matrix for each index of the axes before the last two. */
function matricesOf({ dims, data }: Tensor<'float32'>): HTMLElement[] {
  const [height = 1, width = 1] = [dims.at(-2), dims.at(-1)];
  const size = height * width;
  return Array.from({ length: size && data.length / size }, (_, index) => {
    const values = [...data.subarray(index * size, (index + 1) * size)];
    return matrix(
      values.map((value) => tinted(element('span', {}, formatFloat32(value)), value)),
      width,
    );
  });
}

/** Colours a cell to suit what is typed in it. */
function valueIn(cell: HTMLInputElement): number {
  cell.ariaInvalid = null;
  try {
    const value = parseNumber(cell.value);
    arrayOf('float32', 1, () => value);
    tinted(cell, Number(value));
    return Number(value);
  } catch (error) {
    cell.ariaInvalid = 'true';
    throw new Error(`${cell.ariaLabel}: ${(error as Error).message}.`);
  }
}

/** Any tensor will do, so a failed run is the fault of the list. The node's name means nothing here. */
function aboutList({ code, message }: LinnetError): LinnetError {
  list.ariaInvalid = 'true';
  const reason = message.replace(NODE_NAME, '');
  return new LinnetError(
    code,
    `${chosen().name} cannot take "${list.value}" for ${listName()}: ${reason}`,
  );
}

async function compute(signal: AbortSignal): Promise<string> {
  const { name, purpose, attribute } = chosen();
  list.ariaInvalid = null;
  try {
    const data = cells.map(valueIn);
    const numbers = list.value
      .split(/[\s,]+/)
      .filter(Boolean)
      .map(Number);
    if (!numbers.every(Number.isSafeInteger)) {
      list.ariaInvalid = 'true';
      throw new Error(`Type whole numbers for ${listName()}, with commas between them.`);
    }
    const x = { dims: [Number(rows.value), Number(columns.value)], data };
    const output = attribute ? `${name}:${variant.value}` : name;
    const model = await getModel();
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
    signal.throwIfAborted();
    region('output').replaceChildren();
    throw error instanceof LinnetError && error.code !== 'FETCH_FAILED' ? aboutList(error) : error;
  }
}

function cellAt(row: number, column: number): HTMLInputElement {
  const ariaLabel = `Row ${row + 1}, column ${column + 1}`;
  const cell =
    allCells.get(ariaLabel) ?? element('input', { ariaLabel, value: String(allCells.size + 1) });
  cell.oninput = () => {
    cell.style.setProperty('--length', String(cell.value.length));
    task(compute);
  };
  allCells.set(ariaLabel, cell);
  return cell;
}

function showInput(): void {
  const width = Number(columns.value);
  cells = Array.from({ length: Number(rows.value) * width }, (_, index) =>
    cellAt(Math.floor(index / width), index % width),
  );
  region('input').replaceChildren(matrix(cells, width));
  task(compute);
}

function showOperator(): void {
  const {
    list: [listLabel, listValue],
    dims,
    attribute,
  } = chosen();
  region('list-name').textContent = listLabel;
  list.value = listValue;
  region('variant-field').hidden = !attribute;
  region('variant-name').textContent = attribute?.[0] ?? '';
  variant.replaceChildren(...options(attribute?.[1] ?? []));
  region('input-card').hidden = !dims;
  if (dims) [rows.value, columns.value] = [String(dims[0]), String(dims[1])];
  allCells.clear();
  showInput();
}

choice.append(...options(OPERATORS.map(({ name }) => name)));
choice.onchange = showOperator;
for (const size of [rows, columns]) {
  size.append(...options(['1', '2', '3', '4', '5']));
  size.onchange = showInput;
}
for (const control of [list, variant]) control.oninput = () => task(compute);
showOperator();
