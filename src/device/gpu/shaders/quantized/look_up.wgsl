// Each byte of x becomes its entry of the table.
@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let first = 4 * (group_number(group) * 64 + i32(lane));
  if (first >= u.count) { return; }
  let x = vec4i(load4_x(first));
  store4_y(first, vec4u(load_table(x.x), load_table(x.y), load_table(x.z), load_table(x.w)), 4);
}
