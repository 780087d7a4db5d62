// Copies values into and out of the engine's memory.
import { StringLayout } from '../abi.js';
import {
  BOOL,
  countOf,
  type ElementType,
  elementType,
  FLOAT64,
  MAP,
  NONE,
  type NumberArray,
  SEQUENCE,
  STRING,
} from '../elements.js';
import type { Engine, Pointer } from '../engine.js';
import { fail, messageOf } from '../error.js';
import { decodeText, encodeText } from '../host.js';
import { writeNumbers } from '../memory.js';
import type { Scalar, Tensor, Value } from '../types.js';
import type { Checked } from './feeds.js';
import type { EngineKeeper } from './keeper.js';
import type { Kept } from './kept.js';

const STRING_HEADER = 4 * StringLayout.Bytes;
const LEAST_DEFERRED_BYTES = 2 ** 16;

const needsDecoding = (type: number) =>
  type === BOOL || (elementType(type) as ElementType).width < 1;

function writeString(engine: Engine, text: string): Pointer {
  const bytes = encodeText(text);
  const string = engine.check(engine.exports.newString(bytes.length));
  engine.bytes(string + STRING_HEADER).set(bytes);
  return string;
}

export function stringBytes(engine: Engine, string: Pointer): Uint8Array {
  return engine.bytes(string + STRING_HEADER, string && engine.struct(string)(StringLayout.Size));
}

function readString(engine: Engine, string: Pointer): string {
  return decodeText(stringBytes(engine, string));
}

/** For the next new tensor. */
export function writeDims({ exports, words }: Engine, dims: readonly number[]): void {
  const dimsAt = exports.nextDims() >>> 2;
  for (let i = 0; i < dims.length; i++) words[dimsAt + i] = dims[i] as number;
}

/** Returns a reference that the caller owns. */
export function writeValue(
  engine: Engine,
  { type, dims, data, unrounded, kept, isCropped }: Checked,
): Pointer {
  const { exports } = engine;
  if (kept && !isCropped) return exports.retainTensor(kept);
  writeDims(engine, dims);
  if (kept) return engine.check(exports.cropTensor(kept));
  const stored = unrounded ? FLOAT64 : type;
  const tensor = engine.check(exports.newTensor(stored, dims.length));
  const start = exports.tensorData(tensor) >>> 0;

  if (type === STRING || type >= SEQUENCE) {
    try {
      for (const [i, item] of (data as (string | Checked)[]).entries()) {
        const pointer =
          typeof item === 'string' ? writeString(engine, item) : writeValue(engine, item);
        engine.words[start / 4 + i] = pointer;
      }
    } catch (error) {
      exports.releaseTensor(tensor);
      throw error;
    }
    return tensor;
  }

  writeNumbers(engine.memory, start, { type: stored, data });
  if (needsDecoding(stored)) exports.decodeTensor(tensor);
  return unrounded ? engine.check(exports.roundTensor(tensor, type)) : tensor;
}

/** Leaves a large array of plain numbers for the engine to ask for. Says whether it did. */
export function deferFeed(engine: Engine, input: number, feed: Checked): boolean {
  const { type, dims, data, unrounded } = feed;
  if (!((data as NumberArray).byteLength >= LEAST_DEFERRED_BYTES)) return false;
  if (unrounded || needsDecoding(type)) return false;
  writeDims(engine, dims);
  return !!engine.check(engine.exports.deferFeed(input, type, dims.length));
}

function readDims({ exports, words }: Engine, tensor: Pointer): number[] {
  const dims: number[] = [];
  const dimsAt = exports.tensorDims(tensor) >>> 2;
  const rank = exports.tensorRank(tensor);
  for (let i = 0; i < rank; i++) dims.push(words[dimsAt + i] as number);
  return dims;
}

/** The items of a container, or the strings of a tensor. */
export function readPointers(engine: Engine, tensor: Pointer): Pointer[] {
  const at = engine.exports.tensorData(tensor) >>> 2;
  return Array.from(engine.words.subarray(at, at + countOf(readDims(engine, tensor))));
}

export function readValue(engine: Engine, tensor: Pointer): Value {
  const { exports } = engine;
  const code = exports.tensorType(tensor);
  if (code === NONE) return null;
  const dims = readDims(engine, tensor);
  const count = countOf(dims);

  if (code === STRING || code >= SEQUENCE) {
    const pointers = readPointers(engine, tensor);
    if (code === STRING) {
      return { type: 'string', dims, data: pointers.map((string) => readString(engine, string)) };
    }
    const items = pointers.map((item) => readValue(engine, item));
    if (code !== MAP) return items;
    const [keys, values] = items as [Tensor<'string'>, Tensor];
    return new Map(Array.from(keys.data, (key, i) => [key, values.data[i] as Scalar]));
  }

  const { name, array, width } = elementType(code) as ElementType;
  const raw = width < 1 ? engine.check(exports.encodeTensor(tensor)) : tensor;
  try {
    const start = exports.tensorData(raw) >>> 0;
    const data = new array(engine.memory.buffer, start, Math.ceil(count * width)).slice();
    return { type: name, dims, data } as unknown as Tensor;
  } catch (error) {
    return fail('OUT_OF_MEMORY', `no room for the outputs: ${messageOf(error)}`, error);
  } finally {
    if (width < 1) exports.releaseTensor(raw);
  }
}

/** For a kept tensor on the host. */
export function readStrided(engine: Engine, tensor: Pointer): Tensor {
  const dense = engine.check(engine.exports.denseTensor(tensor));
  try {
    return readValue(engine, dense) as Tensor;
  } finally {
    engine.exports.releaseTensor(dense);
  }
}

/** As readValue, but with kept tensors in place of tensors. Adds those to `made`. */
export function keepValue(
  engine: Engine,
  tensor: Pointer,
  keeper: EngineKeeper,
  made: Kept[],
): unknown {
  const code = engine.exports.tensorType(tensor);
  if (code === SEQUENCE) {
    return readPointers(engine, tensor).map((item) => keepValue(engine, item, keeper, made));
  }
  if (code > SEQUENCE) return readValue(engine, tensor);
  const strings =
    code === STRING ? (readValue(engine, tensor) as Tensor<'string'>).data : undefined;
  const id = strings ? 0 : engine.exports.retainTensor(tensor);
  const type = (elementType(code) as ElementType).name;
  const kept = keeper.adopt(id, type, readDims(engine, tensor), strings);
  made.push(kept);
  return kept;
}
