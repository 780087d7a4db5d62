// Runs a fused chain of elementwise stages: y = stages(x), with x and the operands broadcast.

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
  write4_y(place, stages4(read4_x(place), place), count_at(place));
}
