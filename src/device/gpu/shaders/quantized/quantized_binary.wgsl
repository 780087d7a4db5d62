// Adds or multiplies two quantised tensors: dequantises both, and requantises the result. Each
// one's parameters are the members of ln_quantization.
#include exact_rounding

fn numbers_of(quantized: vec4i, quantization: vec4i) -> vec4f {
  return settled(vec4f(quantized - quantization.y) * bitcast<f32>(quantization.x));
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
  let a = numbers_of(vec4i(read4_a(place)), u.a_quantization.near);
  let b = numbers_of(vec4i(read4_b(place)), u.b_quantization.near);
  let to = u.y_quantization.near;
  let steps = divided4(select(a * b, a + b, u.adds != 0), vec4f(bitcast<f32>(to.x)));
  write4_y(place, y_type4(levels_of(steps, vec4i(to.y), to.z, to.w)), count_at(place));
}
