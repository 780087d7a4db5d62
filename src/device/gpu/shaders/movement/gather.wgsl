// Gathers into y the selected elements of the data. Data that is too large for one binding comes by
// ranges, so x holds only u.span of its elements, from u.first on.
#include selection

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
#if BY_QUADS
  let at = locate(place) - u.first;
  if (u32(at) < u32(u.span)) { write4_y(place, load4_x(at), 4); }
#else
  for (var i = 0; i < count_at(place); i++) {
    let at = locate(advanced(place, i)) - u.first;
    if (u32(at) < u32(u.span)) { store_y(index_y(advanced(place, i)), load_x(at)); }
  }
#endif
}
