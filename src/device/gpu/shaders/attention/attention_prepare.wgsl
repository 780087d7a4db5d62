// Rotates the queries into y, adds new rows to the cache, or both. An invocation takes four
// columns.
#include attention_inputs

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let item = group_number(group) * 64 + i32(lane);
  let quads = quads_in(max(u.head_size, u.value_size));
  let column = item % quads * 4;
  let token = item / quads % u.added;
  let head = item / quads / u.added;
  if (head >= u.heads) { return; }
#if q
  if (column < u.head_size) {
    let x = query4(query_start(head, token), head, token, column);
    store4_y(row_start(head, token, u.y_heads, u.y_strides) + column, x, u.head_size - column);
  }
#endif
#if new_k
  if (head % u.group == 0) { append(head, token, column); }
#endif
}
