// Linear quantisation and dequantisation (ln_quantize_job), four elements at a time.
#include exact_rounding

// Which scale each of four elements takes.
fn scale_indices(first: i32) -> vec4i {
#if SEVERAL
  let at = vec4u(u32(first)) + vec4u(0, 1, 2, 3);
  let row = at / u32(u.inner);
  let position = row % u32(u.length);
  if (u.block_size == 0) { return vec4i(position); }
  let blocks = u32((u.length - 1) / u.block_size + 1);
  let block = row / u32(u.length) * blocks + position / u32(u.block_size);
  return vec4i(at + (block - row) * u32(u.inner));
#else
  return vec4i();
#endif
}

fn in_precision(x: vec4f) -> vec4f {
#if IN_FLOAT16
  return vec4f(unpack2x16float(to_float16(x.x) | (to_float16(x.y) << 16u)),
               unpack2x16float(to_float16(x.z) | (to_float16(x.w) << 16u)));
#else
  return x;
#endif
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let first = 4 * (group_number(group) * 64 + i32(lane));
  if (first >= u.count) { return; }
  let at = scale_indices(first);
#if scales_FLOAT
  let scales = vec4f(load_scales(at.x), load_scales(at.y), load_scales(at.z), load_scales(at.w));
#else
  let scales = vec4f(u.scales);
#endif
#if zeros_BITS8 || zeros_BITS16 || zeros_BITS32
  let zeros = vec4f(zeros_type4(load_zeros(at.x), load_zeros(at.y), load_zeros(at.z), load_zeros(at.w)));
#else
  let zeros = vec4f(u.zeros);
#endif
  let x = vec4f(load4_x(first));
#if y_FLOAT
  store4_y(first, (x - zeros) * scales, 4);
#else
  let steps = in_precision(divided4(in_precision(x), in_precision(scales)));
  store4_y(first, y_type4(levels_of(steps, vec4i(zeros), u.low, u.high)), 4);
#endif
}
