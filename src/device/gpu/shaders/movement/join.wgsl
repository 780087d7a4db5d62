// Concatenation: y is up to seven parts, one after another along an axis. Part i begins at u.starts' number i.

// The place in the part that begins at `start`.
fn within(place: Place, start: i32) -> Place {
  return Place(place.near - u.along.near * start, place.far - u.along.far * start);
}

fn joined(place: Place) -> y_type4 {
  let position = offset_of(place, u.along);
#if x6_STRIDED
  if (position >= u.starts.far.z) { return read4_x6(within(place, u.starts.far.z)); }
#endif
#if x5_STRIDED
  if (position >= u.starts.far.y) { return read4_x5(within(place, u.starts.far.y)); }
#endif
#if x4_STRIDED
  if (position >= u.starts.far.x) { return read4_x4(within(place, u.starts.far.x)); }
#endif
#if x3_STRIDED
  if (position >= u.starts.near.w) { return read4_x3(within(place, u.starts.near.w)); }
#endif
#if x2_STRIDED
  if (position >= u.starts.near.z) { return read4_x2(within(place, u.starts.near.z)); }
#endif
#if x1_STRIDED
  if (position >= u.starts.near.y) { return read4_x1(within(place, u.starts.near.y)); }
#endif
  return read4_x0(place);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
#if SPLITS_QUADS
  let y = y_type4(joined(place)[0], joined(advanced(place, 1))[0], joined(advanced(place, 2))[0],
                  joined(advanced(place, 3))[0]);
#else
  let y = joined(place);
#endif
  write4_y(place, y, count_at(place));
}
