// Reads queries, keys and values, and adds a step's new rows to the cache. With `cosines`, queries
// and new keys are rotated as they are read.
#include attention_heads

#if cosines
// Four numbers of a head become own * cosine + partner * sine.
struct Rotation { rotates: vec4<bool>, partners: vec4i, cosine: vec4f, sine: vec4f }

fn rotation_at(head: i32, token: i32, column: i32) -> Rotation {
#if table_rows
  let row = load_table_rows(head / u.q_heads.near.w * u.queries + token);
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
  let cosine = vec4f(load_cosines(at.x), load_cosines(at.y), load_cosines(at.z), load_cosines(at.w));
  let sine = vec4f(load_sines(at.x), load_sines(at.y), load_sines(at.z), load_sines(at.w));
  return Rotation(columns == own, partners, cosine, select(-sine, sine, is_second));
}

fn rotated(rotation: Rotation, own: vec4f, partners: vec4f) -> vec4f {
  return select(own, own * rotation.cosine + partners * rotation.sine, rotation.rotates);
}
#endif

#if q
fn query_start(head: i32, token: i32) -> i32 { return row_start(head, token, u.q_heads, u.q_strides); }

fn query4(start: i32, head: i32, token: i32, column: i32) -> vec4f {
  let step = u.q_strides.near.x;
#if q_VECTORS
  var x = load4_q(start + column);
#else
  var x = gather4_q(start + column * step, step);
#endif
#if cosines
  let rotation = rotation_at(head, token, column);
  let at = start + rotation.partners * step;
  x = rotated(rotation, x, vec4f(load_q(at.x), load_q(at.y), load_q(at.z), load_q(at.w)));
#endif
  return within(x, column, u.head_size);
}
#endif

#if k
fn key4(start: i32, key: i32, column: i32) -> vec4f {
  let strides = u.k_strides.near;
#if k_VECTORS
  let x = load4_k(start + key * strides.y + column);
#else
  let x = gather4_k(start + key * strides.y + column * strides.x, strides.x);
#endif
  return within(x, column, u.head_size);
}

// Columns past the width are anything.
fn value4(start: i32, key: i32, column: i32) -> vec4f {
  let strides = u.v_strides.near;
#if v_VECTORS
  return load4_v(start + key * strides.y + column);
#else
  return gather4_v(start + key * strides.y + column * strides.x, strides.x);
#endif
}
#endif

#if new_k
// Writes four columns of a token's key and of its value.
fn append(head: i32, token: i32, column: i32) {
  var source = place_of_head(head, u.k_heads);
  source.near.x = column;
  source.near.y = token;
  var destination = source;
  destination.near.y += u.keys - u.added;
  if (column < u.head_size) {
    var x = read4_new_k(source);
#if cosines
    let rotation = rotation_at(head, token, column);
    let at = index_new_k(source) + (rotation.partners - column) * u.new_k_strides.near.x;
    x = rotated(rotation, x, vec4f(load_new_k(at.x), load_new_k(at.y), load_new_k(at.z), load_new_k(at.w)));
#endif
    write4_k(destination, x, u.head_size - column);
  }
  if (column < u.value_size) { write4_v(destination, read4_new_v(source), u.value_size - column); }
}
#endif
