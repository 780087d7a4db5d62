// Dot products of units of 16 signed bytes: packed (DP4A) with BYTE_DOTS, and otherwise in floats.
#if BYTE_DOTS
requires packed_4x8_integer_dot_product;
#endif

alias Units = array<vec4u, 4>;
const ONES = vec4u(0x01010101u);

#if BYTE_DOTS
fn dot_units(a: vec4u, b: vec4u) -> i32 {
  return dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

// The four sums take turns, so that none waits for its own last step.
fn add_dots(sums: vec4i, a: vec4u, b: Units) -> vec4i {
  var dots = sums;
#for word in 4
#for i in 4
  dots[i] += dot4I8Packed(a[word], b[i][word]);
#endfor
#endfor
  return dots;
}
#else
// Floats hold these sums exactly, and multiply at a higher rate than integers.
fn dot_words(a: u32, b: u32) -> f32 { return dot(vec4f(unpacked(a)), vec4f(unpacked(b))); }
fn dot_units(a: vec4u, b: vec4u) -> i32 {
  return i32(dot_words(a.x, b.x) + dot_words(a.y, b.y) + dot_words(a.z, b.z) + dot_words(a.w, b.w));
}

fn add_dots(sums: vec4i, a: vec4u, b: Units) -> vec4i {
  return sums + vec4i(dot_units(a, b[0]), dot_units(a, b[1]), dot_units(a, b[2]), dot_units(a, b[3]));
}
#endif
