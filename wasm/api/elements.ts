// The element types, as both sides of the boundary know them.
import type { TensorType } from './types.js';

export interface NumberArray extends ArrayBufferView, ArrayLike<number | bigint> {
  readonly [Symbol.toStringTag]: string;
  set(values: ArrayLike<number | bigint>): void;
  slice(): NumberArray;
}

interface NumberArrayClass {
  readonly name: string;
  new (length: number): NumberArray;
  new (buffer: ArrayBufferLike, start: number, length: number): NumberArray;
}

export interface ElementType {
  /** Its ln_type. */
  code: number;
  name: TensorType;
  array: NumberArrayClass;
  /** Items of `array` for each element: two for a complex number, a half for four bits. */
  width: number;
}

export const STRING = 8;
export const BOOL = 9;
export const FLOAT16 = 10;
export const FLOAT64 = 11;
export const SEQUENCE = 29;
export const MAP = 30;
export const NONE = 31;

// In the order of ln_type, from 1. Strings are pointers in the engine.
const LAYOUTS: Record<TensorType, [array?: unknown, width?: number]> = {
  float32: [Float32Array],
  uint8: [],
  int8: [Int8Array],
  uint16: [Uint16Array],
  int16: [Int16Array],
  int32: [Int32Array],
  int64: [BigInt64Array],
  string: [Uint32Array],
  bool: [],
  float16: [Uint16Array],
  float64: [Float64Array],
  uint32: [Uint32Array],
  uint64: [BigUint64Array],
  complex64: [Float32Array, 2],
  complex128: [Float64Array, 2],
  bfloat16: [Uint16Array],
  float8e4m3fn: [],
  float8e4m3fnuz: [],
  float8e5m2: [],
  float8e5m2fnuz: [],
  uint4: [Uint8Array, 1 / 2],
  int4: [Uint8Array, 1 / 2],
  float4e2m1: [Uint8Array, 1 / 2],
  float8e8m0: [],
  uint2: [Uint8Array, 1 / 4],
  int2: [Uint8Array, 1 / 4],
  float6e2m3: [Uint8Array, 3 / 4],
  float6e3m2: [Uint8Array, 3 / 4],
};

export const ELEMENT_TYPES = Object.entries(LAYOUTS).map(
  ([name, [array = Uint8Array, width = 1]], index) =>
    ({ code: index + 1, name, array, width }) as ElementType,
);

export function elementType(code: number): ElementType | undefined {
  return ELEMENT_TYPES[code - 1];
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
