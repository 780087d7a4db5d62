// Numbers as people type them, and as a tensor can hold them.
import { type Tensor, toFloat32 } from 'linnet-onnx/worker';

const WORDS = new Map([
  ['true', 1],
  ['false', 0],
  ['nan', NaN],
  ['inf', Infinity],
  ['infinity', Infinity],
]);

/** A whole number that a double would round comes as a bigint. */
export function parseNumber(text: string): number | bigint {
  const plain = text.trim().toLowerCase().replaceAll('−', '-');
  const [, sign, body = ''] = /^([+-]?)(.*)$/s.exec(plain) ?? [];
  const isDecimal = /^(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/.test(body);
  const size = isDecimal ? Number(body) : WORDS.get(body);
  if (size === undefined) throw new Error(`"${text}" is not a number`);
  if (isDecimal && size === Infinity) throw new Error(`${text} is too large`);
  if (/^\d+$/.test(body) && !Number.isSafeInteger(size)) return BigInt(plain);
  return sign === '-' ? -size : size;
}

const ARRAYS = {
  float16: globalThis.Float16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  complex128: Float64Array,
};

/** Refuses a number that would change. Types without an array are left for Linnet to convert. */
export function arrayOf(
  type: string,
  length: number,
  numberAt: (index: number) => number | bigint,
): ArrayBufferView {
  const data = new (ARRAYS[type as keyof typeof ARRAYS] ?? Float32Array)(length);
  const isBig = data instanceof BigInt64Array || data instanceof BigUint64Array;
  const isWhole = /int|bool/.test(type);
  for (let i = 0; i < length; i++) {
    const value = numberAt(i);
    const number = Number(value);
    data[i] = isBig ? BigInt(Number.isInteger(number) ? value : 0) : number;
    const fits = isWhole
      ? (data[i] as number) >= value && (data[i] as number) <= value
      : Number.isFinite(data[i]) === Number.isFinite(number);
    if (!fits) throw new Error(`${type} cannot hold ${value}`);
  }
  return data;
}

/** Whether float32 would round the elements of this type, or overflow. */
export const isWide = (type: string): boolean => /^(u?int(32|64)|float64|complex128)$/.test(type);

export type Numbers = ArrayLike<number | bigint>;

/** The elements of a tensor of numbers, decoded from their bits but never rounded. */
export const numbersOf = (tensor: Tensor): Numbers =>
  isWide(tensor.type) ? (tensor.data as Numbers) : toFloat32(tensor);
