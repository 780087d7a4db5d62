// Builds ONNX models, and gathers what most tests need in one import.
//
//     const bytes = buildModel({
//       opset: 13,
//       inputs: { x: { type: 'float32', dims: ['batch', 3] } },
//       initializers: { w: vector('float32', [1, 2, 3]) },
//       nodes: [node('Mul', 'x w', 't'), node('LeakyRelu', 't', 'y', { alpha: 0.5 })],
//       outputs: ['y'],
//     });
import { encode, tensorMessage } from './protobuf.js';
import { typeCode } from './types.js';

export { assertClose, distance } from './compare.js';
export { bytesOf, decode, encode, readValue } from './protobuf.js';
export { createRandom } from './random.js';
export * from './types.js';

const DEFAULT_OPSETS = { '': 21, 'ai.onnx.ml': 3 };

// Always floats in ONNX, so `alpha: 1` needs no `float(1)`.
const FLOAT_ATTRIBUTES = new Set(
  `activation_alpha activation_beta alpha beta bias clip cubic_coeff_a epsilon extrapolation_value
  gamma high lambd low max mean min momentum ratio scale scales seed softcap spatial_scale
  value_float value_floats`.split(/\s+/),
);

class Attribute {
  constructor(type, fields) {
    this.message = { type, ...fields };
  }
}

// Attributes of a stated kind, for where a plain value would be taken for another.
export const float = (f) => new Attribute('FLOAT', { f });
export const floats = (values) => new Attribute('FLOATS', { floats: Array.from(values) });
export const int = (value) => new Attribute('INT', { i: String(BigInt(value)) });
export const ints = (values) => new Attribute('INTS', { ints: Array.from(values, String) });
export const strings = (values) =>
  new Attribute('STRINGS', { strings: values.map((text) => Buffer.from(text)) });
/** In a function's body, the function's own attribute: `{ alpha: reference('slope', 'FLOAT') }`. */
export const reference = (refAttrName, type) => new Attribute(type, { refAttrName });

function inferAttribute(name, value) {
  if (value instanceof Attribute) return value;
  if (typeof value === 'string') return new Attribute('STRING', { s: Buffer.from(value) });
  if (value.nodes) return new Attribute('GRAPH', { g: graphMessage(value, name) });
  if (value.indices) return new Attribute('SPARSE_TENSOR', { sparseTensor: sparseMessage(value) });
  if (value.dims) return new Attribute('TENSOR', { t: tensorMessage(value) });
  const isFloat = (item) =>
    typeof item === 'number' && (FLOAT_ATTRIBUTES.has(name) || !Number.isInteger(item));
  if (typeof value !== 'object') return isFloat(value) ? float(value) : int(value);
  if (typeof value[0] === 'string') return strings(value);
  if (value[0]?.dims) {
    return new Attribute('TENSORS', { tensors: value.map((item) => tensorMessage(item)) });
  }
  const isFloatArray = value instanceof Float32Array || value instanceof Float64Array;
  return isFloatArray || value.some(isFloat) ? floats(value) : ints(value);
}

const attributeMessages = (attributes) =>
  Object.entries(attributes)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ({ name, ...inferAttribute(name, value).message }));

const namesOf = (names) =>
  typeof names === 'string'
    ? (names.match(/\S+/g) ?? []).map((name) => (name === '_' ? '' : name))
    : names;

function splitDomain(identifier) {
  const [operator, overload] = identifier.split(':');
  const dot = operator.lastIndexOf('.');
  return { domain: operator.slice(0, Math.max(dot, 0)), name: operator.slice(dot + 1), overload };
}

/**
 * `node('com.microsoft.FusedConv', 'x w _ z', 'y', { group: 2 })`. Names are an array or a spaced
 * string, in which `_` is an omitted value. An attribute is a number, bigint, boolean, string,
 * tensor, graph (as for `buildModel`), or a list of these; `undefined` leaves it out.
 */
export function node(operator, inputs, outputs, attributes = {}, name = undefined) {
  return { operator, inputs: namesOf(inputs), outputs: namesOf(outputs), attributes, name };
}

function nodeMessage({ operator, inputs, outputs, attributes, name }) {
  const { domain, name: opType, overload } = splitDomain(operator);
  const attribute = attributeMessages(attributes);
  return { opType, domain, overload, name, input: inputs, output: outputs, attribute };
}

function typeMessage(type) {
  if (!type) return undefined;
  if (typeof type === 'string') return typeMessage({ type });
  if (Array.isArray(type)) return typeMessage({ sequence: type[0]?.type ?? 'float32' });
  if (type.sequence) return { sequenceType: { elemType: typeMessage(type.sequence) } };
  if (type.optional) return { optionalType: { elemType: typeMessage(type.optional) } };
  if (type.map) {
    return { mapType: { keyType: typeCode(type.key), valueType: typeMessage(type.map) } };
  }
  const dimension = (dim) => ({ [typeof dim === 'string' ? 'dimParam' : 'dimValue']: dim });
  const shape = type.dims && { dim: type.dims.map(dimension) };
  return { tensorType: { elemType: typeCode(type.type), shape } };
}

function valueMessages(values) {
  const isList = typeof values === 'string' || Array.isArray(values);
  const entries = isList ? namesOf(values).map((name) => [name]) : Object.entries(values);
  return entries.map(([name, type]) => ({ name, type: typeMessage(type) }));
}

const sparseMessage = ({ values, indices, dims }, name) => ({
  values: tensorMessage(values, name),
  indices: tensorMessage(indices),
  dims,
});

function graphMessage({ nodes, inputs = {}, outputs, initializers = {}, valueInfo = {} }, name) {
  const weights = Object.entries(initializers);
  return {
    name,
    node: nodes.map(nodeMessage),
    input: valueMessages(inputs),
    output: valueMessages(outputs),
    valueInfo: valueMessages(valueInfo),
    initializer: weights.flatMap(([key, value]) =>
      value.indices ? [] : tensorMessage(value, key),
    ),
    sparseInitializer: weights.flatMap(([key, value]) =>
      value.indices ? sparseMessage(value, key) : [],
    ),
  };
}

function domainsOf({ nodes }) {
  return nodes.flatMap(({ operator, attributes }) => [
    splitDomain(operator).domain,
    ...Object.values(attributes).flatMap((value) => (value?.nodes ? domainsOf(value) : [])),
  ]);
}

function opsetMessages(opset, domains) {
  const stated = typeof opset === 'number' ? { '': opset } : { ...opset };
  return [...new Set(['', ...domains, ...Object.keys(stated)])].map((domain) => ({
    domain,
    version: stated[domain] ?? DEFAULT_OPSETS[domain] ?? 1,
  }));
}

function functionMessage(definition, opset) {
  const { name, inputs, outputs, nodes, attributes = [], defaults = {} } = definition;
  return {
    ...splitDomain(name),
    input: namesOf(inputs),
    output: namesOf(outputs),
    node: nodes.map(nodeMessage),
    attribute: namesOf(attributes),
    attributeProto: attributeMessages(defaults),
    opsetImport: opsetMessages(definition.opset ?? opset, domainsOf(definition)),
  };
}

/** The fields of a ModelProto, to be changed before `encode('ModelProto', fields)`. */
export function modelMessage({ opset, irVersion = 10, functions = [], metadata = {}, ...graph }) {
  return {
    irVersion,
    producerName: 'linnet-tests',
    opsetImport: opsetMessages(opset, [graph, ...functions].flatMap(domainsOf)),
    graph: graphMessage(graph, 'main'),
    functions: functions.map((definition) => functionMessage(definition, opset)),
    metadataProps: Object.entries(metadata).map(([key, value]) => ({ key, value })),
  };
}

/**
 * The bytes of a model. A subgraph takes the first four of these.
 *
 * - `nodes`: made by `node`.
 * - `inputs`, `outputs`, `valueInfo`: names alone, or `{ name: type }`. A type is 'float32',
 *   `{ type, dims? }` (so a tensor will do), `{ sequence: type }`, `{ optional: type }` or
 *   `{ map: type, key: 'int64' }`. A dimension is a number, a name or null.
 * - `initializers`: `{ name: tensor }`. Add `typed: true` to a tensor to avoid raw_data, or
 *   `external: { location, offset?, length? }` to leave its data out. A sparse one is
 *   `{ values, indices, dims }`.
 * - `opset`: a number or `{ domain: version }`. Other domains in use are imported by themselves.
 * - `functions`: `[{ name: 'local.Leak', inputs, outputs, nodes, attributes?, defaults?, opset? }]`.
 *   A name may end in `:overload`.
 * - `metadata`, `irVersion`.
 */
export const buildModel = (description) => encode('ModelProto', modelMessage(description));
