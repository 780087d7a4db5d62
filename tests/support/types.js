// ONNX's element types, written apart from the product's own table so that each checks the other.

/** A small float format. `top` says what its largest exponent holds. */
function minifloat(exponentBits, mantissaBits, bias, top) {
  const sign = 1 << (exponentBits + mantissaBits);
  const unit = 1 << mantissaBits;
  const largest = { infinity: sign - unit - 1, nan: sign - 2 }[top] ?? sign - 1;
  const nan = { infinity: sign - unit / 2, nan: sign - 1, unsignedZero: sign }[top] ?? largest;
  const magnitude = (bits) =>
    (bits < unit ? 2 * bits : unit + (bits % unit)) *
    2 ** ((bits >> mantissaBits) - bias - mantissaBits);

  function decode(bits) {
    if (top === 'unsignedZero' && bits === sign) return NaN;
    const rest = bits % sign;
    const special = top === 'infinity' && rest === largest + 1 ? Infinity : NaN;
    return (bits & sign ? -1 : 1) * (rest > largest ? special : magnitude(rest));
  }

  function encode(value) {
    if (Number.isNaN(value)) return nan;
    const size = Math.abs(value);
    const exponent = Math.max(Math.floor(Math.log2(size)), 1 - bias);
    const exact = size / 2 ** (exponent - mantissaBits);
    const rounded = exact % 1 === 0.5 ? 2 * Math.round(exact / 2) : Math.round(exact);
    const unbounded = size === Infinity ? Infinity : (exponent + bias - 1) * unit + rounded;
    const bits = Math.min(unbounded, top === 'infinity' ? largest + 1 : largest);
    const negative = value < 0 || Object.is(value, -0);
    return negative && (bits > 0 || top !== 'unsignedZero') ? sign + bits : bits;
  }

  const bits = 1 + exponentBits + mantissaBits;
  return { array: bits > 8 ? Uint16Array : Uint8Array, bits, float: true, decode, encode };
}

function integer(array, bits, signed) {
  const [min, max] = signed ? [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1] : [0, 2 ** bits - 1];
  const decode = (field) => (field > max ? field - 2 ** bits : field);
  return { array, bits, min, max, ...(bits === 64 ? { encode: BigInt } : { decode }) };
}

/** By name, in the order of TensorProto.DataType. */
export const TYPES = {
  float32: { array: Float32Array, bits: 32, float: true },
  uint8: integer(Uint8Array, 8, false),
  int8: integer(Int8Array, 8, true),
  uint16: integer(Uint16Array, 16, false),
  int16: integer(Int16Array, 16, true),
  int32: integer(Int32Array, 32, true),
  int64: integer(BigInt64Array, 64, true),
  string: { array: Array },
  bool: { array: Uint8Array, bits: 8, min: 0, max: 1 },
  float16: minifloat(5, 10, 15, 'infinity'),
  float64: { array: Float64Array, bits: 64, float: true },
  uint32: integer(Uint32Array, 32, false),
  uint64: integer(BigUint64Array, 64, false),
  complex64: { array: Float32Array, bits: 32, float: true, parts: 2 },
  complex128: { array: Float64Array, bits: 64, float: true, parts: 2 },
  bfloat16: minifloat(8, 7, 127, 'infinity'),
  float8e4m3fn: minifloat(4, 3, 7, 'nan'),
  float8e4m3fnuz: minifloat(4, 3, 8, 'unsignedZero'),
  float8e5m2: minifloat(5, 2, 15, 'infinity'),
  float8e5m2fnuz: minifloat(5, 2, 16, 'unsignedZero'),
  uint4: integer(Uint8Array, 4, false),
  int4: integer(Uint8Array, 4, true),
  float4e2m1: minifloat(2, 1, 1, 'finite'),
  float8e8m0: {
    array: Uint8Array,
    bits: 8,
    float: true,
    decode: (bits) => (bits === 255 ? NaN : 2 ** (bits - 127)),
    encode: (value) =>
      Number.isNaN(value)
        ? 255
        : Math.min(254, Math.max(0, Math.round(Math.log2(Math.abs(value))) + 127)),
  },
  uint2: integer(Uint8Array, 2, false),
  int2: integer(Uint8Array, 2, true),
  float6e2m3: minifloat(2, 3, 1, 'finite'),
  float6e3m2: minifloat(3, 2, 3, 'finite'),
};

export const TYPE_NAMES = Object.keys(TYPES);

/** The TensorProto.DataType of a type name, as Cast's `to` wants it. */
export function typeCode(name) {
  if (!(name in TYPES)) throw new Error(`unknown element type ${name}`);
  return TYPE_NAMES.indexOf(name) + 1;
}

export const elementCount = (dims) => dims.reduce((product, dim) => product * dim, 1);

/** How many numbers a tensor holds: two for each complex element. */
const numberCount = (type, dims) => elementCount(dims) * (TYPES[type].parts ?? 1);

/**
 * A tensor from plain values, which are rounded and packed as the type needs.
 *
 *     tensor('float16', [2, 2], [1, 2, 3, 4.5])
 *     tensor('int4', [3], (index) => index - 1)
 */
export function tensor(type, dims, values) {
  const { array, bits, encode = (value) => value } = TYPES[type];
  const length = numberCount(type, dims);
  const valueAt = typeof values === 'function' ? values : (index) => values[index];
  if (valueAt !== values && values.length !== length) {
    throw new Error(`${values.length} values do not fill ${type}[${dims}]`);
  }
  const data = new array(bits < 8 ? Math.ceil((length * bits) / 8) : length);
  for (let index = 0; index < length; index++) {
    const field = encode(valueAt(index));
    if (!(bits < 8)) data[index] = field;
    for (let bit = 0, at = index * bits; bits < 8 && bit < bits; bit++, at++) {
      data[at >> 3] |= ((field >> bit) & 1) << (at % 8);
    }
  }
  return { type, dims, data };
}

export const scalar = (type, value) => tensor(type, [], [value]);
export const vector = (type, values) => tensor(type, [values.length], values);

/** The inverse of `tensor`: a plain array of numbers, bigints or strings. */
export function valuesOf({ type, dims, data }) {
  const { bits, decode = (field) => field } = TYPES[type];
  const pairAt = (byte) => data[byte] | (data[byte + 1] << 8);
  const fieldAt = (index) =>
    (pairAt((index * bits) >> 3) >> ((index * bits) % 8)) & (2 ** bits - 1);
  const fields =
    bits < 8 ? Array.from({ length: elementCount(dims) }, (_, index) => fieldAt(index)) : data;
  return Array.from(fields, (field) => decode(field));
}
