// Reads queries, keys and values a vec4 at a time, and appends a step's new rows to the KV cache.
// With `cosines`, queries and new keys get their rotary embedding as they are read.
//
// A load out of bounds may end the invocation, so columns past a row's end are read from within it.
// Where a shader can ask for such columns of queries and keys, it sets PADS_HEADS, and they are zeros.
#include attention_heads

fn column_within(column: i32, size: i32) -> i32 { return max(min(column, size - 4), 0); }
fn columns_within(column: i32, size: i32) -> vec4i { return min(column + vec4i(0, 1, 2, 3), vec4i(max(size - 1, 0))); }

fn zero_padded(x: vec4f, column: i32) -> vec4f {
#if PADS_HEADS
  return select(vec4f(), x, column + vec4i(0, 1, 2, 3) < vec4i(u.head_size));
#else
  return x;
#endif
}

#if cosines
// The rotary embedding of four columns: each becomes own * cosine + partner * sine.
struct Rotation { rotates: vec4<bool>, partners: vec4i, cosine: vec4f, sine: vec4f }

fn rotation_at(head: i32, token: i32, column: i32) -> Rotation {
#if table_rows
  let row = load_table_rows(divide(head, u.q_heads.near.w).quotient * u.queries + token);
#else
  let row = u.first_row + token;
#endif
  let columns = column + vec4i(0, 1, 2, 3);
  let own = min(columns, vec4i(2 * u.pairs - 1));
  let interleaved = u.interleaved != 0;
  let is_second = select(own >= vec4i(u.pairs), (own & vec4i(1)) != vec4i(), interleaved);
  let distance = vec4i(select(u.pairs, 1, interleaved));
  let partners = select(own + distance, own - distance, is_second);
  let at = row * u.table_stride + (min(own, partners) >> vec4u(u32(interleaved)));
  let sine = load_each_sines(at);
  return Rotation(columns == own, partners, load_each_cosines(at), select(-sine, sine, is_second));
}

fn rotated(rotation: Rotation, own: vec4f, partners: vec4f) -> vec4f {
  return select(own, own * rotation.cosine + partners * rotation.sine, rotation.rotates);
}
#endif

#if q
fn query_start(head: i32, token: i32) -> i32 { return row_start(head, token, u.q_heads, u.q_strides); }

// Only the rotary embedding reads `head` and `token`.
fn query4(start: i32, head: i32, token: i32, column: i32) -> vec4f {
#if q_VECTORS
  var x = load4_q(start + column_within(column, u.head_size));
#else
  var x = load_each_q(start + columns_within(column, u.head_size) * u.q_strides.near.x);
#endif
#if cosines
  let rotation = rotation_at(head, token, column);
  x = rotated(rotation, x, load_each_q(start + rotation.partners * u.q_strides.near.x));
#endif
  return zero_padded(x, column);
}
#endif

#if k
fn key_start(head: i32, key: i32) -> i32 { return row_start(head, key, u.k_heads, u.k_strides); }
fn value_start(head: i32, key: i32) -> i32 { return row_start(head, key, u.v_heads, u.v_strides); }

fn key4(start: i32, column: i32) -> vec4f {
#if k_VECTORS
  return zero_padded(load4_k(start + column_within(column, u.head_size)), column);
#else
  return zero_padded(load_each_k(start + columns_within(column, u.head_size) * u.k_strides.near.x), column);
#endif
}

fn value4(start: i32, column: i32) -> vec4f {
#if v_VECTORS
  return load4_v(start + column_within(column, u.value_size));
#else
  return load_each_v(start + columns_within(column, u.value_size) * u.v_strides.near.x);
#endif
}
#endif

#if new_k
// Appends four columns of a token's key and value. All the loads come first, so that they overlap.
fn append(head: i32, token: i32, column: i32) {
  let new_key = row_start(head, token, u.k_heads, u.new_k_strides);
  let new_value = row_start(head, token, u.v_heads, u.new_v_strides);
  let position = u.keys - u.added + token;
  let key_at = key_start(head, position) + column * u.k_strides.near.x;
  let value_at = value_start(head, position) + column * u.v_strides.near.x;
#if new_k_VECTORS
  var key = load4_new_k(new_key + column_within(column, u.head_size));
#else
  var key = load_each_new_k(new_key + columns_within(column, u.head_size) * u.new_k_strides.near.x);
#endif
#if new_v_VECTORS
  let value = load4_new_v(new_value + column_within(column, u.value_size));
#else
  let value = load_each_new_v(new_value + columns_within(column, u.value_size) * u.new_v_strides.near.x);
#endif
#if cosines
  let rotation = rotation_at(head, token, column);
  key = rotated(rotation, key, load_each_new_k(new_key + rotation.partners * u.new_k_strides.near.x));
#endif
  if (column < u.head_size) { write4_at_k(key_at, key, u.head_size - column); }
  if (column < u.value_size) { write4_at_v(value_at, value, u.value_size - column); }
}
#endif
