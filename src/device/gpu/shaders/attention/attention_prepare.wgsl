// Applies the rotary embedding to the queries, into y, or appends new rows to the KV cache, or does
// both. An invocation takes four columns of one head of one token.
#include attention_inputs

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let by_width = divide(group_number(group) * 64 + i32(index), vec4s_in(max(u.head_size, u.value_size)));
  let by_tokens = divide(by_width.quotient, u.added);
  let column = 4 * by_width.remainder;
  let token = by_tokens.remainder;
  let head = by_tokens.quotient;
  if (head >= u.heads) { return; }
#if q
  if (column < u.head_size) {
    let x = query4(query_start(head, token), head, token, column);
    store4_y(row_start(head, token, u.y_heads, u.y_strides) + column, x, u.head_size - column);
  }
#endif
#if new_k
  if (divide_by_constant(head, GROUP).remainder == 0) { append(head, token, column); }
#endif
}
