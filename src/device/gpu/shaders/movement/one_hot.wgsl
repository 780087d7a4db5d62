// One-hot encoding: y is values[1] where the position along an axis is what x gives, and values[0]
// elsewhere.
#include int64

fn value_at(place: Place) -> y_type {
  let position = offset_of(place, u.along);
  let index = wide_x(read_x(place));
  var is_hot = all(index == widened(position));
#if x_SIGNED
  is_hot = is_hot || all(index == widened(position - u.depth));
#endif
  return load_values(i32(is_hot));
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
  let y = y_type4(value_at(place), value_at(advanced(place, 1)), value_at(advanced(place, 2)), value_at(advanced(place, 3)));
  write4_y(place, y, count_at(place));
}
