// Converts feeds and outputs from and to JSON. A number that JSON cannot hold is written as a
// string: NaN, the infinities, and integers beyond 2^53.
import { fail, messageOf } from '../api/error.js';
import { toFloat32 } from '../api/run/to-float32.js';
import type { Feed, Scalar, Tensor } from '../api/types.js';

/** A tensor's elements as plain values. A complex number is two. */
export function elementsOf(tensor: Tensor): Scalar[] {
  const { type, data } = tensor;
  if (type === 'bool') return Array.from(data as Uint8Array, Boolean);
  const isEncoded = data instanceof Uint8Array || /float16/.test(type);
  return Array.from((isEncoded ? toFloat32(tensor) : data) as ArrayLike<Scalar>);
}

function replace(_key: string, value: unknown): unknown {
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'bigint') {
    return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  }
  if (value instanceof Map) return Object.fromEntries(value);
  const tensor = value as Tensor | null;
  return tensor && ArrayBuffer.isView(tensor.data)
    ? { ...tensor, data: elementsOf(tensor) }
    : value;
}

export const toJson = (value: unknown): string => JSON.stringify(value, replace);

export function parseJson(text: string, problem = 'not valid JSON'): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    return fail('INVALID_INPUT', `${problem} (${messageOf(error)})`);
  }
}

function scalarOf(item: unknown, type: string): unknown {
  if (type === 'string') return item;
  if (typeof item === 'string' && /^-?\d+$/.test(item)) return BigInt(item);
  if (typeof item === 'string' && /^(NaN|-?Infinity)$/.test(item)) return Number(item);
  if (/int64/.test(type) && Number.isInteger(item) && !Number.isSafeInteger(item)) {
    fail('INVALID_INPUT', `JSON may have rounded ${item}: write an integer this large as a string`);
  }
  return item;
}

/** The inverse of `toJson`, for an input of the declared type. The engine checks the result. */
export function feedOf(json: unknown, declared: string | null): Feed {
  const [, container, inner = ''] = /^(\w+)<(.*)>$/.exec(declared ?? '') ?? [];
  if (container === 'optional') return feedOf(json, inner);
  if (Array.isArray(json)) {
    return json.map((item) => feedOf(item, container === 'sequence' ? inner : declared));
  }
  // Where no type is declared, a string is taken as one.
  if (!json || typeof json !== 'object') return scalarOf(json, declared ?? 'string') as Feed;
  if (container === 'map') {
    const [keyType = '', valueType = ''] = inner.split(', ');
    const entries = Object.entries(json);
    return new Map(
      entries.map(([key, item]) => [scalarOf(key, keyType), scalarOf(item, valueType)]),
    ) as Feed;
  }
  const { type, data } = json as { type?: string; data?: unknown };
  return { ...json, data: feedOf(data, type ?? declared) } as Feed;
}
