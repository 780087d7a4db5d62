// The table of tensor element types. It links each type's name in the API with its code in the
// engine and with the typed array that holds its elements.
import { TypeCode } from './abi.js';
import type { TensorType } from './types.js';

export interface NumberArray extends ArrayBufferView, ArrayLike<number | bigint> {
  readonly [Symbol.toStringTag]: string;
  set(values: ArrayLike<number | bigint>): void;
  slice(): NumberArray;
}

interface NumberArrayClass {
  readonly name: string;
  readonly BYTES_PER_ELEMENT: number;
  new (length: number): NumberArray;
  new (buffer: ArrayBufferLike, start: number, length: number): NumberArray;
}

export interface ElementType {
  /** Its ln_type. */
  code: number;
  name: TensorType;
  array: NumberArrayClass;
  /** How many items of `array` hold one element: 2 for a complex number, 0.5 for a 4-bit one. */
  width: number;
}

export const STRING = TypeCode.String;
export const BOOL = TypeCode.Bool;
export const FLOAT16 = TypeCode.Float16;
export const FLOAT64 = TypeCode.Float64;
export const SEQUENCE = TypeCode.Sequence;
export const MAP = TypeCode.Map;
export const NONE = TypeCode.None;

// Strings are pointers in the engine.
const LAYOUTS: Record<TensorType, [code: TypeCode, array?: unknown, width?: number]> = {
  float32: [TypeCode.Float32, Float32Array],
  uint8: [TypeCode.Uint8],
  int8: [TypeCode.Int8, Int8Array],
  uint16: [TypeCode.Uint16, Uint16Array],
  int16: [TypeCode.Int16, Int16Array],
  int32: [TypeCode.Int32, Int32Array],
  int64: [TypeCode.Int64, BigInt64Array],
  string: [TypeCode.String, Uint32Array],
  bool: [TypeCode.Bool],
  float16: [TypeCode.Float16, Uint16Array],
  float64: [TypeCode.Float64, Float64Array],
  uint32: [TypeCode.Uint32, Uint32Array],
  uint64: [TypeCode.Uint64, BigUint64Array],
  complex64: [TypeCode.Complex64, Float32Array, 2],
  complex128: [TypeCode.Complex128, Float64Array, 2],
  bfloat16: [TypeCode.Bfloat16, Uint16Array],
  float8e4m3fn: [TypeCode.Float8e4m3fn],
  float8e4m3fnuz: [TypeCode.Float8e4m3fnuz],
  float8e5m2: [TypeCode.Float8e5m2],
  float8e5m2fnuz: [TypeCode.Float8e5m2fnuz],
  uint4: [TypeCode.Uint4, Uint8Array, 1 / 2],
  int4: [TypeCode.Int4, Uint8Array, 1 / 2],
  float4e2m1: [TypeCode.Float4e2m1, Uint8Array, 1 / 2],
  float8e8m0: [TypeCode.Float8e8m0],
  uint2: [TypeCode.Uint2, Uint8Array, 1 / 4],
  int2: [TypeCode.Int2, Uint8Array, 1 / 4],
  float6e2m3: [TypeCode.Float6e2m3, Uint8Array, 3 / 4],
  float6e3m2: [TypeCode.Float6e3m2, Uint8Array, 3 / 4],
};

export const ELEMENT_TYPES = Object.entries(LAYOUTS).map(
  ([name, [code, array = Uint8Array, width = 1]]) => ({ code, name, array, width }) as ElementType,
);

const BY_CODE = new Map(ELEMENT_TYPES.map((type) => [type.code, type]));

export function elementType(code: number): ElementType | undefined {
  return BY_CODE.get(code);
}

/** Copies a typed array, even a Buffer of Node's, whose own `slice` gives a view. */
export function copyOfArray<T extends ArrayBufferView>(array: T): T {
  return Uint8Array.prototype.slice.call(array) as never;
}

export function countOf(dims: readonly number[]): number {
  let count = 1;
  for (const dim of dims) count *= dim;
  return count;
}

const ELEMENT_BYTES = new Map<string, number>(
  ELEMENT_TYPES.map(({ name, array, width }) => [name, width * array.BYTES_PER_ELEMENT]),
);

export function bytesOf({ type, dims }: { type: string; dims: readonly number[] }): number {
  return Math.ceil(countOf(dims) * (ELEMENT_BYTES.get(type) as number));
}
