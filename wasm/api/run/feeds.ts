// Checks a caller's feed against its declaration, and gives it an exact type and dims.

import { type Pointer, TypeCode } from '../abi.js';
import {
  BOOL,
  copyOfArray,
  countOf,
  ELEMENT_TYPES,
  type ElementType,
  elementType,
  FLOAT16,
  FLOAT64,
  MAP,
  NONE,
  type NumberArray,
  SEQUENCE,
  STRING,
} from '../elements.js';
import { classOf, fail, show } from '../error.js';
import { type DeclaredType, typeName } from '../load/description.js';
import type { Dimension, KeptTensor, TensorFeed } from '../types.js';
import { type Hold, isKept, type Kept } from './kept.js';

/** A feed that is ready for the engine. Its dims and data may still be the caller's own. */
export interface Checked {
  /** An ln_type. */
  type: number;
  dims: readonly number[];
  data: NumberArray | string[] | Checked[];
  /** The data is a Float64Array of the elements, for the engine to round to `type`. */
  unrounded?: boolean;
  /** A pointer to the tensor, if the engine has it already. */
  kept?: Pointer;
  /** It was given as a kept tensor, of any model, so the caller cannot change it. */
  wasKept?: boolean;
  /** Only the leading part of that tensor is fed, which `dims` describes. */
  isCropped?: boolean;
}

/** Told of each kept tensor among the feeds. It says where the engine finds the elements. */
type OnKept = (feed: Checked, hold: Hold) => void;

type Items = NumberArray | unknown[];

const MAX_RANK = 16;
const MAX_DIM = 2 ** 31 - 1;

function refuse(name: string, expected: string, got: string): never {
  return fail('INVALID_INPUT', `input "${name}": expected ${expected}, but got ${got}`);
}

function showDims(dims: readonly Dimension[]): string {
  return `[${dims.map((dim) => dim ?? '?').join(', ')}]`;
}

/** Exporters write -1 and 0 for sizes that they do not know. */
export function isFixed(dim: Dimension | undefined): dim is number {
  return typeof dim === 'number' && dim > 0;
}

export function isList(value: unknown): value is Items {
  return ArrayBuffer.isView(value) ? 'length' in value : Array.isArray(value);
}

function isTensor(value: unknown): value is TensorFeed {
  return (value as TensorFeed | null)?.data !== undefined || isKept(value);
}

/** The elements of a scalar or of nested arrays, and the dims that the nesting gives. */
function flatten(name: string, data: unknown): [unknown[], number[]] {
  const dims: number[] = [];
  for (let item = data; isList(item) && dims.length <= MAX_RANK; item = item[0]) {
    dims.push(item.length);
  }
  const items: unknown[] = [];
  const visit = (item: unknown, depth: number): void => {
    if (depth === dims.length) return void items.push(item);
    if (!isList(item) || item.length !== dims[depth]) {
      refuse(name, `rows of ${dims[depth]}`, isList(item) ? `one of ${item.length}` : show(item));
    }
    for (let i = 0; i < item.length; i++) visit(item[i], depth + 1);
  };
  visit(data, 0);
  return [items, dims];
}

/** The dims of a flat list of `count` elements, if the declared ones leave one answer. */
function settleDims(name: string, count: number, declared?: Dimension[] | null): number[] {
  if (!declared) return [count];
  const free = declared.filter((dim) => !isFixed(dim)).length;
  const rest = count / countOf(declared.filter(isFixed));
  if (free ? !Number.isInteger(rest) : rest !== 1) {
    refuse(name, `dims ${showDims(declared)}`, `${count} values`);
  }
  if (free > 1 && rest !== 1) {
    refuse(name, `{ data, dims } to settle dims ${showDims(declared)}`, `${count} bare values`);
  }
  return declared.map((dim) => (isFixed(dim) ? dim : rest));
}

function checkDims(name: string, dims: readonly number[], declared?: Dimension[] | null): void {
  if (!Array.isArray(dims)) refuse(name, 'an array of dims', show(dims));
  // As in onnxruntime, no dims accept any: some exporters write an unknown shape that way.
  let fits = !declared?.length || declared.length === dims.length;
  for (let i = 0; i < dims.length; i++) {
    const dim = dims[i];
    if (!Number.isInteger(dim) || dim < 0 || dim > MAX_DIM) {
      refuse(name, `dims that are whole numbers from 0 to ${MAX_DIM}`, show(dim));
    }
    const wanted = declared?.[i] ?? null;
    if (isFixed(wanted) && wanted !== dim) fits = false;
  }
  if (!fits) refuse(name, `dims ${showDims(declared ?? [])}`, showDims(dims));
  if (dims.length > MAX_RANK) {
    fail('LIMIT', `input "${name}": its rank is over the limit of ${MAX_RANK}`);
  }
}

/** The type of a feed for an input that declares none. */
function guessType(items: Items): ElementType | undefined {
  if (!Array.isArray(items)) {
    return ELEMENT_TYPES.find(({ name }) => `${name}array` === ownTypeName(items));
  }
  const name = { string: 'string', boolean: 'bool', bigint: 'int64' }[typeof items[0] as string];
  return ELEMENT_TYPES.find((type) => type.name === (name ?? 'float32'));
}

function ownTypeName(items: NumberArray): string {
  return classOf(items)
    .replace(/Big|Clamped/, '')
    .toLowerCase();
}

/** Checks each element, and puts them in an array of the given class. */
function convert(name: string, items: Items, type: ElementType, { array }: ElementType): Items {
  const [, unsigned, bits] = /^(u?)int(\d+)/.exec(type.code === BOOL ? 'uint1' : type.name) ?? [];
  const end = 2 ** (Number(bits) - (unsigned ? 0 : 1));
  const start = unsigned ? 0 : -end;
  const isString = type.code === STRING;
  const result = (isString ? items : new array(items.length)) as unknown[];
  // Floats can hold whatever a typed array of numbers has, such as an image's bytes.
  if (!isString && !bits && ArrayBuffer.isView(items) && typeof items[0] === 'number') {
    (result as unknown as NumberArray).set(items);
    return result;
  }
  for (let i = 0; i < items.length; i++) {
    const item = items[i] as number;
    const kind = typeof item;
    const fits = isString
      ? kind === 'string'
      : (kind === 'number' || kind === 'bigint' || kind === 'boolean') &&
        (!bits || (item >= start && item < end && Number.isInteger(Number(item))));
    if (!fits) refuse(name, `values that ${type.name} can hold`, `${show(item)} at index ${i}`);
    if (!isString) result[i] = bits === '64' ? BigInt(item) : Number(item);
  }
  return result;
}

function checkTensor(name: string, feed: unknown, declared: DeclaredType | null): Checked {
  const given: TensorFeed = isTensor(feed) ? feed : { data: feed as never };
  let items = given.data as Items;
  let dims = given.dims;
  if (!isList(items) && (Object(items) === items || items == null)) {
    refuse(name, `a tensor of ${typeName(declared) ?? 'any type'}`, show(items));
  }
  if (!isList(items) || isList(items[0])) {
    const [elements, nesting] = flatten(name, items);
    items = elements;
    if (nesting.length || !declared?.dims) dims ??= nesting;
  }

  const type =
    elementType(declared?.tensor ?? 0) ??
    (given.type ? ELEMENT_TYPES.find((known) => known.name === given.type) : guessType(items));
  if (!type || (given.type && given.type !== type.name)) {
    refuse(name, `type ${type?.name ?? 'float32 or another of ONNX'}`, String(given.type));
  }

  let data = items;
  let unrounded = false;
  const itemsClass = (items as NumberArray)[Symbol.toStringTag];
  if (itemsClass === 'Float16Array' && type.code === FLOAT16) {
    const { buffer, byteOffset, length } = items as NumberArray;
    data = new type.array(buffer, byteOffset, length);
  } else if (itemsClass !== type.array.name || type.code === STRING) {
    // JavaScript has no arrays of these numbers.
    unrounded = type.code === FLOAT16 || type.code >= TypeCode.Bfloat16;
    data = convert(name, items, type, unrounded ? (elementType(FLOAT64) as ElementType) : type);
  }

  const width = unrounded ? 1 : type.width;
  if (!dims) {
    // The last byte of a packed type may be part empty.
    const whole = declared?.dims?.every(isFixed) && countOf(declared.dims as number[]);
    const held = width < 1 ? Math.floor(data.length / width) : data.length / width;
    const count = whole && Math.ceil(whole * width) === data.length ? whole : held;
    dims = settleDims(name, count, declared?.dims);
  }
  checkDims(name, dims, declared?.dims);
  const length = Math.ceil(countOf(dims) * width);
  if (data.length !== length) {
    refuse(name, `data of length ${length} for dims ${showDims(dims)}`, String(data.length));
  }
  return { type: type.code, dims, data: data as NumberArray, unrounded };
}

function checkKept(name: string, tensor: Kept, declared: DeclaredType | null, onKept: OnKept) {
  const { hold, crop } = tensor.use(`input "${name}": `);
  const type = (elementType(declared?.tensor ?? 0) ??
    ELEMENT_TYPES.find((known) => known.name === hold.type)) as ElementType;
  if (type.name !== hold.type) refuse(name, `type ${type.name}`, hold.type);
  const dims = crop ?? hold.dims;
  checkDims(name, dims, declared?.dims);
  const feed: Checked = { type: type.code, dims, data: hold.strings ?? [], wasKept: true };
  if (crop) feed.isCropped = true;
  onKept(feed, hold);
  return feed;
}

function container(type: number, items: Checked[]): Checked {
  return { type, dims: [items.length], data: items };
}

export function checkFeed(
  name: string,
  feed: unknown,
  declared: DeclaredType | null,
  onKept: OnKept,
): Checked {
  if (feed === null && (!declared || 'optional' in declared)) return container(NONE, []);
  if (declared && 'optional' in declared)
    return checkFeed(name, feed, declared.optional ?? null, onKept);
  if (declared ? 'sequence' in declared : Array.isArray(feed) && isTensor(feed[0])) {
    if (!Array.isArray(feed)) refuse(name, `an array for ${typeName(declared)}`, show(feed));
    // As in onnxruntime, the tensors of a sequence need not have the declared dims.
    const itemType = declared?.sequence ?? null;
    const check = (item: unknown, i: number) => {
      const hasDims = itemType?.dims && isTensor(item) && item.dims;
      return checkFeed(
        `${name}[${i}]`,
        item,
        hasDims ? { ...itemType, dims: null } : itemType,
        onKept,
      );
    };
    return container(SEQUENCE, Array.from(feed, check));
  }
  if (declared && 'map' in declared) {
    if (classOf(feed) !== 'Map') refuse(name, `a Map for ${typeName(declared)}`, show(feed));
    const map = feed as Map<unknown, unknown>;
    const dims = [map.size];
    return container(MAP, [
      checkTensor(name, { dims, data: [...map.keys()] }, { tensor: declared.key }),
      checkTensor(name, { dims, data: [...map.values()] }, { tensor: declared.map?.tensor }),
    ]);
  }
  if (isKept(feed)) return checkKept(name, feed as Kept, declared, onKept);
  return checkTensor(name, feed, declared);
}

/** A copy that the caller's later changes do not reach. */
export function snapshot(feed: Checked): Checked {
  const { type, dims, data } = feed;
  if (feed.wasKept || feed.kept) return feed;
  let copy: Checked['data'];
  if (type >= SEQUENCE) copy = (data as Checked[]).map(snapshot);
  else copy = type === STRING ? data.slice() : copyOfArray(data as NumberArray);
  return { ...feed, dims: [...dims], data: copy };
}

/** As `snapshot`, of a feed not yet checked. Cloning a view would copy the whole buffer behind it. */
export function copyOfFeed(feed: unknown, replaceKept?: (tensor: KeptTensor) => unknown): unknown {
  if (ArrayBuffer.isView(feed)) return 'length' in feed ? copyOfArray(feed) : {};
  if (Array.isArray(feed)) return feed.map((item) => copyOfFeed(item, replaceKept));
  if (replaceKept && isKept(feed)) return replaceKept(feed);
  const { type, dims, data } = (feed ?? {}) as TensorFeed;
  return data === undefined ? feed : { type, dims: copyOfFeed(dims), data: copyOfFeed(data) };
}
