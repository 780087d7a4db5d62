// y = x, strided, broadcast and converted.
#if CONVERTS
#include convert
#endif

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
  let x = read4_x(place);
#if CONVERTS
  let y = y_type4(converted(x[0]), converted(x[1]), converted(x[2]), converted(x[3]));
#else
  let y = x;
#endif
  write4_y(place, y, count_at(place));
}
