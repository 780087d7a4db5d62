// Ahead of a shader once for each tensor that is bound, with its name for `$`. Elements lie as they
// do on the host. One is an f32, an i32, a u32 or, for 64 bits, a vec2u with the low word first.
// The flags are also set for the shader, as $_FLOAT and so on.

#if BITS64
alias $_type = vec2u;
alias $_type4 = array<vec2u, 4>;
#else
#if FLOAT
alias $_type = f32;
#elif SIGNED
alias $_type = i32;
#else
alias $_type = u32;
#endif
alias $_type4 = vec4<$_type>;
#endif

#if BITS64
alias $_unit = vec2u;
#elif VECTORS && BITS32
alias $_unit = vec4u;
#elif VECTORS && BITS16
alias $_unit = vec2u;
#elif WRITTEN && !VECTORS && !BITS32
// Other invocations may be writing the rest of the word.
alias $_unit = atomic<u32>;
#else
alias $_unit = u32;
#endif

#if WRITTEN
@group(0) @binding($_BINDING) var<storage, read_write> $_data: array<$_unit>;
#else
@group(0) @binding($_BINDING) var<storage, read> $_data: array<$_unit>;
#endif

#if !BITS64
// From bits at the low end of a word, which may have others above them.
fn decode_$(bits: u32) -> $_type {
#if BITS32
  return bitcast<$_type>(bits);
#elif BFLOAT16
  return bitcast<f32>(bits << 16u);
#elif FLOAT
  return unpack2x16float(bits).x;
#else
  return extractBits(bitcast<$_type>(bits), 0u, $_BITS);
#endif
}
#endif

#if BITS64
fn load_$(index: i32) -> $_type { return $_data[u32(u.$_offset + index)]; }
#else
// A load in two parts, so that a prefetch can leave the second until it needs the element: the word
// that holds it, and the element from that word.
fn fetch_$(index: i32) -> u32 {
  let at = u32(u.$_offset + index) / (32u / $_BITS);
#if VECTORS && BITS32
  return $_data[at / 4u][at % 4u];
#elif VECTORS && BITS16
  return $_data[at / 2u][at % 2u];
#elif WRITTEN && !VECTORS && !BITS32
  return atomicLoad(&$_data[at]);
#else
  return $_data[at];
#endif
}

fn unpack_$(word: u32, index: i32) -> $_type {
#if BITS32
  return decode_$(word);
#else
  return decode_$(word >> ((u32(u.$_offset + index) * $_BITS) & 31u));
#endif
}

fn load_$(index: i32) -> $_type { return unpack_$(fetch_$(index), index); }
#endif

#if !FLOAT
// An integer in 64 bits, whatever it is stored in.
fn wide_$(value: $_type) -> vec2u {
#if BITS64
  return value;
#elif SIGNED
  return vec2u(u32(value), u32(value >> 31u));
#else
  return vec2u(value, 0u);
#endif
}
#endif

fn load_each_$(indices: vec4i) -> $_type4 {
  return $_type4(load_$(indices.x), load_$(indices.y), load_$(indices.z), load_$(indices.w));
}

// A load out of bounds may end the invocation, so this gives the buffer's last element instead.
fn load_or_last_$(index: i32) -> $_type {
#if VECTORS
  const PER_UNIT = 4u;
#else
  const PER_UNIT = max(32u / $_BITS, 1u);
#endif
  return load_$(i32(min(u32(u.$_offset + index), arrayLength(&$_data) * PER_UNIT - 1u)) - u.$_offset);
}

// Four elements that are `step` apart. Those past the tensor are anything, but the first is within it.
fn gather4_$(index: i32, step: i32) -> $_type4 {
  return $_type4(load_$(index), load_or_last_$(index + step), load_or_last_$(index + 2 * step),
                 load_or_last_$(index + 3 * step));
}

// The same two parts for four elements. With VECTORS the step is 1.
#if VECTORS
alias $_packed4 = $_unit;

fn fetch4_$(index: i32, step: i32) -> $_packed4 { return $_data[u32(u.$_offset + index) / 4u]; }

fn unpack4_$(unit: $_packed4) -> $_type4 {
#if BITS32
  return bitcast<$_type4>(unit);
#elif BITS16 && FLOAT && !BFLOAT16
  return vec4f(unpack2x16float(unit.x), unpack2x16float(unit.y));
#elif BITS16
  return $_type4(decode_$(unit.x), decode_$(unit.x >> 16u), decode_$(unit.y), decode_$(unit.y >> 16u));
#else
  return $_type4(decode_$(unit), decode_$(unit >> 8u), decode_$(unit >> 16u), decode_$(unit >> 24u));
#endif
}
#else
alias $_packed4 = $_type4;

fn fetch4_$(index: i32, step: i32) -> $_packed4 { return gather4_$(index, step); }
fn unpack4_$(values: $_packed4) -> $_type4 { return values; }
#endif

fn load4_$(index: i32) -> $_type4 { return unpack4_$(fetch4_$(index, 1)); }

#if WRITTEN
#if !BITS64 && !BITS32
fn encode_$(value: $_type) -> u32 {
#if BFLOAT16
  return to_bfloat16(value);
#elif FLOAT
  return to_float16(value);
#else
  return extractBits(bitcast<u32>(value), 0u, $_BITS);
#endif
}
#endif

#if !VECTORS
fn store_$(index: i32, value: $_type) {
  let at = u32(u.$_offset + index);
#if BITS64 || BITS32
  $_data[at] = bitcast<$_unit>(value);
#else
  const PER_WORD = 32u / $_BITS;
  let shift = at % PER_WORD * $_BITS;
  atomicAnd(&$_data[at / PER_WORD], ~(((1u << $_BITS) - 1u) << shift));
  atomicOr(&$_data[at / PER_WORD], encode_$(value) << shift);
#endif
}

fn scatter4_$(index: i32, step: i32, values: $_type4, count: i32) {
  store_$(index, values[0]);
  if (count > 1) { store_$(index + step, values[1]); }
  if (count > 2) { store_$(index + 2 * step, values[2]); }
  if (count > 3) { store_$(index + 3 * step, values[3]); }
}
#endif

// Writes the first `count` of them, at least one; with vectors, all four.
fn store4_$(index: i32, values: $_type4, count: i32) {
#if VECTORS
  let unit = &$_data[u32(u.$_offset + index) / 4u];
#if BITS32
  *unit = bitcast<vec4u>(values);
#else
  let bits = vec4u(encode_$(values.x), encode_$(values.y), encode_$(values.z), encode_$(values.w));
#if BITS16
  *unit = bits.xz | (bits.yw << vec2u(16u));
#else
  *unit = bits.x | (bits.y << 8u) | (bits.z << 16u) | (bits.w << 24u);
#endif
#endif
#else
  scatter4_$(index, 1, values, count);
#endif
}
#endif

#if STRIDED
// The stride of the first axis, as a constant where it is known.
#if VECTORS
fn step_of_$() -> i32 { return 1; }
#else
fn step_of_$() -> i32 { return u.$_strides.near.x; }
#endif

fn index_$(place: Place) -> i32 {
  return dot(place.near, vec4i(step_of_$(), u.$_strides.near.yzw)) + dot(place.far, u.$_strides.far);
}

fn read_$(place: Place) -> $_type { return load_$(index_$(place)); }

// The four from a place on, along its first axis.
fn read4_$(place: Place) -> $_type4 { return unpack4_$(fetch4_$(index_$(place), step_of_$())); }

#if WRITTEN
fn write4_$(place: Place, values: $_type4, count: i32) { write4_at_$(index_$(place), values, count); }

fn write4_at_$(index: i32, values: $_type4, count: i32) {
#if VECTORS
  store4_$(index, values, count);
#else
  scatter4_$(index, u.$_strides.near.x, values, count);
#endif
}
#endif
#endif
