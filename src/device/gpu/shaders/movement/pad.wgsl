// Padding: y is x from u.starts on, with padding around it.

// The position in x for one in y, or -1 for the constant. MODE is an ln_pad_mode.
fn source(position: i32, axis: i32) -> i32 {
  let at = position - on_axis(u.starts, axis);
  let length = on_axis(u.lengths, axis);
  if (u32(at) < u32(length)) { return at; }
  if (MODE == 0) { return -1; }
  if (MODE == 2 || length == 1) { return clamp(at, 0, length - 1); }
  if (MODE == 3) { return select(at % length, length - 1 - (-1 - at) % length, at < 0); }
  let period = 2 * (length - 1);
  let phase = abs(at) % period;
  return min(phase, period - phase);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
#if y_BITS64
  let value = vec2u(u.value.near.xy);
#else
  let value = u32(u.value.near.x);
#endif
  var y = y_type4(value, value, value, value);
  var row = 0;
  var inside = true;
  for (var axis = 1; axis < u.rank; axis++) {
    let at = source(on_axis(place, axis), axis);
    inside = inside && at >= 0;
    row += at * on_axis(u.x_strides, axis);
  }
  if (inside) {
#if x_VECTORS
    y = load4_x(row + place.near.x);
#else
    for (var i = 0; i < 4; i++) {
      let at = source(place.near.x + i, 0);
      if (at >= 0) { y[i] = load_x(row + at * u.x_strides.near.x); }
    }
#endif
  }
  write4_y(place, y, count_at(place));
}
