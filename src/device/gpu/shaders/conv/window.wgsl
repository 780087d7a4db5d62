// Indexing for the sliding window of a convolution or a pool: the members of ln_window_axis, each
// as a vector over the axes x, y and z.
#include divide

fn inputs() -> vec3i { return vec3i(u.x_axis.near.x, u.y_axis.near.x, u.z_axis.near.x); }
fn outputs() -> vec3i { return vec3i(u.x_axis.near.y, u.y_axis.near.y, u.z_axis.near.y); }
fn kernel() -> vec3i { return vec3i(u.x_axis.near.z, u.y_axis.near.z, u.z_axis.near.z); }
fn strides() -> vec3i { return vec3i(u.x_axis.near.w, u.y_axis.near.w, u.z_axis.near.w); }
fn dilations() -> vec3i { return vec3i(u.x_axis.far.x, u.y_axis.far.x, u.z_axis.far.x); }
fn pads() -> vec3i { return vec3i(u.x_axis.far.y, u.y_axis.far.y, u.z_axis.far.y); }
fn end_pads() -> vec3i { return vec3i(u.x_axis.far.z, u.y_axis.far.z, u.z_axis.far.z); }

fn volume(size: vec3i) -> i32 { return size.x * size.y * size.z; }
fn ceil_div(a: vec3i, b: vec3i) -> vec3i { return vec3i((vec3u(max(a, vec3i())) + vec3u(b - 1)) / vec3u(b)); }

// Where an index lies in boxes of this size: x, y, z and which box.
fn unravel(index: i32, size: vec3i) -> vec4i {
  let line = divide(index, size.x);
  let plane = divide(line.quotient, size.y);
  var box = Division(plane.quotient, 0);
  if (size.z > 1) { box = divide(plane.quotient, size.z); }
  return vec4i(line.remainder, plane.remainder, box.remainder, box.quotient);
}

fn is_inside(at: vec3i) -> bool { return all(vec3u(at) < vec3u(inputs())); }

// In an image `x`: how far an offset moves, and the four channels from an index on.
fn pixel_offset(offset: vec3i) -> i32 { return dot(offset, u.x_strides.near.yzw); }

fn channels_at(index: i32) -> x_type4 {
#if x_VECTORS
  return load4_x(index);
#elif SINGLE
  let one = load_x(index);
  return x_type4(one, one, one, one);
#else
  return gather4_x(index, u.x_strides.near.x);
#endif
}
