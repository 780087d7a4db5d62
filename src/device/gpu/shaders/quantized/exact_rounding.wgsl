// Division and rounding for quantisation that give exactly the CPU's bits. At a tie, an error in
// the last place would change the quantised value by one.

// The mantissa, with its leading bit at 2^23, and the exponent of a finite number other than 0.
fn taken_apart(size: u32) -> vec2i {
  let shift = max(countLeadingZeros(size), 8u) - 8u;
  return vec2i(i32(((size << shift) & 0x7fffffu) | 0x800000u), i32(max(size >> 23u, 1u)) - i32(shift));
}

// x / y, correctly rounded, which WGSL's is not. Its estimate is mended by the remainder.
fn divided(x: f32, y: f32) -> f32 {
  const INFINITE = 0x7f800000u;
  let sign = (bitcast<u32>(x) ^ bitcast<u32>(y)) & 0x80000000u;
  let above = bitcast<u32>(x) & 0x7fffffffu;
  let below = bitcast<u32>(y) & 0x7fffffffu;
  if (min(above, below) == 0u || max(above, below) >= INFINITE) {
    if (above == below || max(above, below) > INFINITE) { return not_a_number(); }
    return from_bits(sign | select(0u, INFINITE, above > below));
  }
  var top = taken_apart(above);
  let bottom = taken_apart(below);
  if (top.x < bottom.x) { top = vec2i(top.x * 2, top.y - 1); }
  let exponent = min(top.y - bottom.y + 127, 255);
  let inverse = 1.0 / f32(bottom.x);
  var whole = i32(f32(top.x) * inverse * 0x1p23f);
  whole += i32(round(f32((top.x << 23u) - whole * bottom.x) * inverse));
  let rest = (top.x << 23u) - whole * bottom.x;
  if (exponent > 0) {
    whole += i32(2 * rest > bottom.x) - i32(2 * rest < -bottom.x);
    return from_bits(sign | min((u32(exponent - 1) << 23u) + u32(whole), INFINITE));
  }
  // A subnormal result keeps fewer bits. The lowest of these stands for the remainder.
  let shift = u32(min(3 - exponent, 28));
  let longer = u32(4 * whole + clamp(rest, -1, 1));
  return from_bits(sign | ((longer + (1u << (shift - 1u)) - 1u + ((longer >> shift) & 1u)) >> shift));
}

fn divided4(x: vec4f, y: vec4f) -> vec4f {
  return vec4f(divided(x.x, y.x), divided(x.y, y.y), divided(x.z, y.z), divided(x.w, y.w));
}

// A product as it is rounded. No compiler can fuse it with a sum, as none knows that this adds no bit.
fn settled(product: vec4f) -> vec4f {
  return bitcast<vec4f>(bitcast<vec4i>(product) | vec4i(u.y_offset >> 31u));
}

// Ties go to even, and NaN gives `low`.
fn levels_of(steps: vec4f, zero: vec4i, low: i32, high: i32) -> vec4i {
  let quantized = vec4i(round(clamp(steps, vec4f(low - zero), vec4f(high - zero)))) + zero;
  return select(quantized, vec4i(low), are_nan(steps));
}
