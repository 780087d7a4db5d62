// The API's values in the form that wire.h describes.
import { bytesOf } from '../support/protobuf.js';
import { elementCount, TYPE_NAMES, TYPES, typeCode, valuesOf, vector } from '../support/types.js';

const [SEQUENCE, MAP, NONE] = [1, 2, 3].map((step) => TYPE_NAMES.length + step);

export const words = (...values) => bytesOf(Uint32Array.from(values));
export const counted = (bytes) => Buffer.concat([words(bytes.length), bytes]);

const KEY_TYPES = { string: 'string', bigint: 'int64', number: 'float32' };
const listOf = (items) => vector(KEY_TYPES[typeof items[0]] ?? 'int64', items);

export function encodeValue(value) {
  if (value === null) return words(NONE, 1, 0);
  if (value instanceof Map) {
    const lists = [value.keys(), value.values()].map((items) => encodeValue(listOf([...items])));
    return Buffer.concat([words(MAP, 1, 2), ...lists]);
  }
  if (Array.isArray(value)) {
    return Buffer.concat([words(SEQUENCE, 1, value.length), ...value.map(encodeValue)]);
  }
  const { type, dims, data } = value;
  const parts = type === 'string' ? data.map((text) => Buffer.from(text)) : [bytesOf(data)];
  return Buffer.concat([words(typeCode(type), dims.length, ...dims), ...parts.map(counted)]);
}

export function createReader(buffer) {
  let at = 0;
  const take = (size) => {
    at += size;
    return buffer.subarray(at - size, at);
  };
  const word = () => take(4).readUInt32LE();
  const bytes = () => take(word());
  const list = (length, read) => Array.from({ length }, read);

  function value() {
    const code = word();
    const dims = list(word(), word);
    if (code === NONE) return null;
    if (code === SEQUENCE) return list(dims[0], value);
    if (code === MAP) {
      const [keys, items] = list(2, value).map(valuesOf);
      return new Map(keys.map((key, index) => [key, items[index]]));
    }
    const type = TYPE_NAMES[code - 1];
    const data =
      type === 'string'
        ? list(elementCount(dims), () => bytes().toString())
        : new TYPES[type].array(new Uint8Array(bytes()).buffer);
    return { type, dims, data };
  }
  return { word, value, left: () => buffer.length - at };
}
