// Embedding lookup: for each token, y is the sum of one row of each table. Each table has a check of
// its own for an id out of range, and `u.check` is the last table's.
#include int64

fn checked(id: vec2u, entries: i32, table: i32) -> i32 {
  if (id.y == 0u && id.x < u32(entries)) { return i32(id.x); }
  report_check(u.check + table + 1 - TABLES, id);
  return 0;
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let row_quads = (u.hidden + 3) / 4;
  let token = quad / row_quads;
  let column = quad % row_quads * 4;
  let row0 = checked(wide_ids0(load_ids0(token % u.id_count0)), u.entries0, 0);
  var sum = (vec4f(load4_table0(row0 * u.hidden + column)) - u.zero0) * u.scale0;
#if ids1
  let row1 = checked(wide_ids1(load_ids1(token % u.id_count1)), u.entries1, 1);
#else
  let row1 = checked(widened(token % u.id_count1), u.entries1, 1);
#endif
  sum += (vec4f(load4_table1(row1 * u.hidden + column)) - u.zero1) * u.scale1;
#if ids2
  let row2 = checked(wide_ids2(load_ids2(token % u.id_count2)), u.entries2, 2);
  sum += (vec4f(load4_table2(row2 * u.hidden + column)) - u.zero2) * u.scale2;
#endif
  store4_y(token * u.hidden + column, sum, u.hidden - column);
}
