// ONNX's messages, and the values that they hold as the API writes them.
import { basename, join } from 'node:path';
import protobuf from 'protobufjs';
import { onnxPackage } from './toolchain.js';
import { TYPE_NAMES, TYPES, tensor, typeCode, valuesOf } from './types.js';

// Tests of the limits nest deeper than the library allows by default.
protobuf.util.recursionLimit = 1000;

const schema = new protobuf.Root();
schema.resolvePath = (_, file) => join(onnxPackage, basename(file));
schema.loadSync('onnx-data.proto').resolveAll();

const messageType = (name) => schema.lookupType(`onnx.${name}`);

/** `encode('ModelProto', { irVersion: 8 })`. Field names are in camel case. */
export function encode(name, fields) {
  const type = messageType(name);
  return new Uint8Array(type.encode(type.fromObject(fields)).finish());
}

export const decode = (name, bytes) => messageType(name).decode(bytes);

export const bytesOf = (data) => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
const textOf = (bytes) => Buffer.from(bytes).toString();
const bigIntOf = (long) => BigInt(long.toString());

/** The field that holds a type's elements when raw_data does not. */
function typedField(type) {
  const { array } = TYPES[type];
  if (array === Float32Array) return 'floatData';
  if (array === Float64Array) return 'doubleData';
  if (type === 'uint32' || type === 'uint64') return 'uint64Data';
  return type === 'int64' ? 'int64Data' : 'int32Data';
}

export function tensorMessage({ type, dims, data, typed, external }, name) {
  const head = { name, dims, dataType: typeCode(type) };
  if (external) {
    const externalData = Object.entries(external).map(([key, value]) => ({
      key,
      value: String(value),
    }));
    return { ...head, dataLocation: 'EXTERNAL', externalData };
  }
  if (type === 'string') return { ...head, stringData: data.map((text) => Buffer.from(text)) };
  if (!typed) return { ...head, rawData: bytesOf(data) };
  // A 6-bit float has an entry of its own, where narrower types share one.
  if (TYPES[type].bits === 6) {
    return { ...head, int32Data: valuesOf({ type, dims, data }).map(TYPES[type].encode) };
  }
  const plain = (item) => (typeof item === 'bigint' ? String(item) : item);
  return { ...head, [typedField(type)]: Array.from(data, plain) };
}

function tensorValue(message) {
  const type = TYPE_NAMES[message.dataType - 1];
  const dims = message.dims.map(Number);
  if (type === 'string') return { type, dims, data: message.stringData.map(textOf) };
  const { array, bits, decode: numberOf } = TYPES[type];
  if (bits === 6 && !message.rawData.length)
    return tensor(type, dims, message.int32Data.map(numberOf));
  const data = message.rawData.length
    ? new array(new Uint8Array(message.rawData).buffer)
    : array.from(message[typedField(type)], type.endsWith('int64') ? bigIntOf : Number);
  return { type, dims, data };
}

function sequenceValue({ tensorValues, sequenceValues, mapValues }) {
  return [
    ...tensorValues.map(tensorValue),
    ...sequenceValues.map(sequenceValue),
    ...mapValues.map(mapValue),
  ];
}

function mapValue({ keys, stringKeys, values }) {
  const items = sequenceValue(values);
  const allKeys = [...keys.map(bigIntOf), ...stringKeys.map(textOf)];
  return new Map(allKeys.map((key, index) => [key, items[index]]));
}

function optionalValue(message) {
  if (message.tensorValue) return tensorValue(message.tensorValue);
  return message.sequenceValue ? sequenceValue(message.sequenceValue) : null;
}

/** Reads a .pb file's bytes. `declared` is the value's TypeProto, by default a tensor's. */
export function readValue(bytes, declared) {
  if (declared?.sequenceType) return sequenceValue(decode('SequenceProto', bytes));
  if (declared?.optionalType) return optionalValue(decode('OptionalProto', bytes));
  if (declared?.mapType) return mapValue(decode('MapProto', bytes));
  return tensorValue(decode('TensorProto', bytes));
}
