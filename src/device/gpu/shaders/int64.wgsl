// 64-bit integers as vec2u, with the low word first.

fn widened(x: i32) -> vec2u { return vec2u(u32(x), u32(x >> 31u)); }
fn is_negative(x: vec2u) -> bool { return i32(x.y) < 0; }
fn negated(x: vec2u) -> vec2u { return vec2u(0u - x.x, ~x.y + u32(x.x == 0u)); }

// Rounds once: the bits that do not fit in a word only say whether any is set.
fn unsigned_to_float(x: vec2u) -> f32 {
  if (x.y == 0u) { return f32(x.x); }
  let unused = countLeadingZeros(x.y);
  let top = (x.y << unused) | ((x.x >> 1u) >> (31u - unused));
  return ldexp(f32(top | u32((x.x << unused) != 0u)), i32(32u - unused));
}

fn signed_to_float(x: vec2u) -> f32 {
  return select(unsigned_to_float(x), -unsigned_to_float(negated(x)), is_negative(x));
}

// These truncate and saturate, and NaN gives 0.
fn float_to_unsigned(x: f32) -> vec2u {
  if (is_nan(x) || x < 1.0) { return vec2u(); }
  if (x >= 0x1p64f) { return vec2u(0xffffffffu); }
  let high = trunc(x * 0x1p-32f);
  return vec2u(u32(x - high * 0x1p32f), u32(high));
}

fn float_to_signed(x: f32) -> vec2u {
  if (is_nan(x)) { return vec2u(); }
  if (x >= 0x1p63f) { return vec2u(0xffffffffu, 0x7fffffffu); }
  let size = float_to_unsigned(min(abs(x), 0x1p63f));
  return select(size, negated(size), x < 0.0);
}

fn sum64(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0u, u32(a.x + b.x < a.x)); }
fn is_below64(a: vec2u, b: vec2u) -> bool { return a.y < b.y || (a.y == b.y && a.x < b.x); }

// The low 64 bits.
fn product64(a: vec2u, b: vec2u) -> vec2u {
  let x = vec2u(a.x & 0xffffu, a.x >> 16u);
  let y = vec2u(b.x & 0xffffu, b.x >> 16u);
  let first = x.y * y.x + ((x.x * y.x) >> 16u);
  let second = x.x * y.y + (first & 0xffffu);
  return vec2u(a.x * b.x, x.y * y.y + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);
}
