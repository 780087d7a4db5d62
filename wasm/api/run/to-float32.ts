// Converts the elements of an output, of any numeric type, to a Float32Array.
import { countOf } from '../elements.js';
import { fail } from '../error.js';
import type { MaybeKeptTensor, Tensor, TensorType } from '../types.js';

type Decoder = (bits: number) => number;

/** Decodes a float with a sign bit. `special` gives its infinities and NaNs. */
function float(
  exponentBits: number,
  fractionBits: number,
  bias: number,
  special?: (magnitude: number, negative: boolean) => number | undefined,
): Decoder {
  const sign = 1 << (exponentBits + fractionBits);
  const one = 1 << fractionBits;
  const scales = Array.from({ length: 1 << exponentBits }, (_, i) => 2 ** ((i || 1) - bias) / one);
  return (bits) => {
    const magnitude = bits & (sign - 1);
    const exponent = magnitude >> fractionBits;
    const value =
      special?.(magnitude, bits >= sign) ??
      ((magnitude & (one - 1)) + (exponent ? one : 0)) * (scales[exponent] as number);
    return bits >= sign ? -value : value;
  };
}

const from = (infinity: number) => (magnitude: number) =>
  magnitude < infinity ? undefined : magnitude > infinity ? NaN : Infinity;
const negativeZero = (magnitude: number, negative: boolean) =>
  negative && !magnitude ? NaN : undefined;

const DECODERS: Partial<Record<TensorType, () => Decoder>> = {
  float16: () => float(5, 10, 15, from(0x7c00)),
  bfloat16: () => float(8, 7, 127, from(0x7f80)),
  float8e5m2: () => float(5, 2, 15, from(0x7c)),
  float8e4m3fn: () => float(4, 3, 7, from(0x7e + 0.5)), // NaN at 0x7f, and no infinity
  float8e5m2fnuz: () => float(5, 2, 16, negativeZero),
  float8e4m3fnuz: () => float(4, 3, 8, negativeZero),
  float6e2m3: () => float(2, 3, 1),
  float6e3m2: () => float(3, 2, 3),
  float4e2m1: () => float(2, 1, 1),
  float8e8m0: () => (bits) => (bits === 0xff ? NaN : 2 ** (bits - 127)),
  int4: () => (bits) => (bits ^ 8) - 8,
  int2: () => (bits) => (bits ^ 2) - 2,
};

/** The elements of a tensor of numbers. A float32 tensor gives its own data, not a copy. */
export function toFloat32(tensor: Tensor | MaybeKeptTensor): Float32Array {
  const { type, dims, data } = tensor as Tensor;
  if (!data)
    fail('INVALID_INPUT', 'toFloat32 expected a tensor with data: read() a kept one first');
  if (type === 'string') fail('INVALID_INPUT', 'toFloat32 expected numbers, but got strings');
  if (data instanceof Float32Array) return data;
  const isBits = data instanceof Uint8Array || data instanceof Uint16Array;
  const decode = (isBits && DECODERS[type]?.()) || Number;
  const bits = Number(/^\D+([246])(e|$)/.exec(type)?.[1]);
  const result = new Float32Array(bits ? countOf(dims) : data.length);
  const items = data as Uint8Array;
  for (let i = 0; i < result.length; i++) {
    const at = bits ? Math.floor((i * bits) / 8) : i;
    const item = items[at] as number;
    // A field of six bits may end in the next byte.
    result[i] = decode(
      bits ? ((item | ((items[at + 1] ?? 0) << 8)) >> ((i * bits) % 8)) & ((1 << bits) - 1) : item,
    );
  }
  return result;
}
