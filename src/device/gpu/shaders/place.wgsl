// What comes ahead of every shader, such as Place: a position along up to eight axes of a strided
// tensor.

// A dispatch is rows of this many workgroups; see wasm/api/gpu/player.ts.
fn group_number(id: vec3u) -> i32 { return u.first_group + i32(id.x + id.y * 32768u); }

// A number for each of eight axes, innermost first: a position, or strides.
struct Place { near: vec4i, far: vec4i }

fn cell(row: i32, column: i32) -> Place { return Place(vec4i(column, row, 0, 0), vec4i()); }

// WGSL lets a compiler assume that there is no NaN or infinity, so these go by the bits.
fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
fn are_nan(x: vec4f) -> vec4<bool> {
  return (bitcast<vec4u>(x) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
}
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
// Metal's compiler may discard a constant that is not finite, along with the choice of it. It cannot
// know that these are such, since it does not know that a dispatch has under 2^30 workgroups.
fn disguised(bits: u32) -> f32 { return from_bits(bits ^ (u32(u.first_group) & 0x40000000u)); }
fn infinity() -> f32 { return disguised(0x7f800000u); }
fn not_a_number() -> f32 { return disguised(0x7fc00000u); }
// Where a maximum starts, so that differences from it are never NaN.
const LOWEST = -0x1.fffffep+127f;

// pack2x16float may round either way, and gives anything on overflow.
fn to_float16(x: f32) -> u32 {
  let sign = (bitcast<u32>(x) >> 16u) & 0x8000u;
  let size = bitcast<u32>(x) & 0x7fffffffu;
  if (size > 0x7f800000u) { return sign | 0x7e00u; }
  if (size >= 0x477ff000u) { return sign | 0x7c00u; }
  if (size < 0x38800000u) { return sign | u32(round(bitcast<f32>(size) * 16777216.0)); }
  return sign | ((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u);
}

fn to_bfloat16(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  if (is_nan(x)) { return (bits >> 16u) | 0x40u; }
  return (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;
}
