// Rounds the A of a 4-bit matmul to int8, for matmul_int8_activations.wgsl. An invocation takes a
// block of 32 along k, whose largest magnitude becomes 127.
//
// The result is [blocks, 2, u.m] units of 16 bytes, and the scales are [blocks, u.m], so that a tile
// reads whole cache lines. Of each eight values the even ones come first, since that is the order
// in which two masks take 4-bit weights out of a word.
#include divide

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let item = group_number(group) * 64 + i32(lane);
  let position = divide(item, u.m);
  let block = position.quotient;
  let row = position.remainder;
  if (32 * block >= u.k) { return; }

  // Magnitudes are compared by their bits, among which a NaN is the largest.
  var values: array<vec4f, 8>;
  var sizes = vec4u();
#for i in 8
  values[i] = load4_a(row * u.k + 32 * block + 4 * i);
  sizes = max(sizes, bitcast<vec4u>(values[i]) & vec4u(0x7fffffffu));
#endfor
  let size = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
  let largest = from_bits(size);
  store_scales(item, select(not_a_number(), largest / 127, size < 0x7f800000u));

  // The reciprocal of a huge number would be subnormal, which a GPU may take for zero.
  let shrink = select(1.0, 0.125, largest > 1);
  let factor = 1 / max(largest * shrink, 0x1p-126f);
#for part in 2
  var unit: vec4u;
#for i in 2
  let low = values[4 * part + 2 * i] * shrink * factor;
  let high = values[4 * part + 2 * i + 1] * shrink * factor;
  unit[2 * i] = pack4x8snorm(vec4f(low.xz, high.xz));
  unit[2 * i + 1] = pack4x8snorm(vec4f(low.yw, high.yw));
#endfor
  store4_y(4 * ((2 * block + part) * u.m + row), unit, 4);
#endfor
}
