// Linear attention with the gated delta rule. The columns of a state are independent, so a
// workgroup takes 16 of them through all the tokens in registers: an invocation holds four columns
// of every sixteenth row, which are ROWS in all.

var<workgroup> pooled: array<vec4f, 64>;

// The sum over the invocations that hold the same columns.
fn pool(lane: u32, part: vec4f) -> vec4f {
  pooled[lane] = part;
  workgroupBarrier();
  var sum = vec4f();
  for (var i = 0u; i < 16u; i++) { sum += pooled[4u * i + (lane & 3u)]; }
  workgroupBarrier();
  return sum;
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let slabs = (u.value_size + 15) / 16;
  let head = group_number(group) / slabs;
  if (head >= u.batch * u.heads) { return; }
  let column = group_number(group) % slabs * 16 + i32(lane & 3u) * 4;
  let count = u.value_size - column;
  let first_row = i32(lane >> 2u);
  let row_count = (u.head_size - first_row + 15) / 16;
  let size = u.head_size * u.value_size;
  let corner = first_row * u.value_size + column;
  var held = array<vec4f, ROWS>();
#if past
  for (var i = 0; i < ROWS; i++) {
    if (i < row_count) { held[i] = load4_past(head * size + corner + 16 * i * u.value_size); }
  }
#endif

  for (var token = 0; token < u.length; token++) {
    let at = (head / u.heads * u.length + token) * u.heads + head % u.heads;
    var key = array<f32, ROWS>();
    var recalled = vec4f();
    for (var i = 0; i < ROWS; i++) {
      if (i >= row_count) { continue; }
      let row = first_row + 16 * i;
      key[i] = load_k(at / u.heads_per_key * u.head_size + row);
#if log_decay
      held[i] *= exp(load_log_decay(select(at, at * u.head_size + row, u.decay_by_channel != 0)));
#endif
      recalled += key[i] * held[i];
    }
    var value = load4_v(at * u.value_size + column);
#if beta
    value = (value - pool(lane, recalled)) * load_beta(select(at / u.heads, at, u.beta_by_head != 0));
#endif
    for (var i = 0; i < ROWS; i++) {
      if (i >= row_count) { continue; }
      held[i] += key[i] * value;
#if states
      if (count > 0) { store4_states(at * size + corner + 16 * i * u.value_size, held[i], count); }
#endif
    }
    for (var member = 0; member < u.group; member++) {
      let query = (at / u.heads_per_query * u.group + member) * u.head_size + first_row;
      var sum = vec4f();
      for (var i = 0; i < ROWS; i++) {
        if (i < row_count) { sum += load_q(query + 16 * i) * u.scale * held[i]; }
      }
      sum = pool(lane, sum);
      if (first_row == 0 && count > 0) { store4_y((at * u.group + member) * u.value_size + column, sum, count); }
    }
  }

  for (var i = 0; i < ROWS; i++) {
    if (i < row_count && count > 0) { store4_state(head * size + corner + 16 * i * u.value_size, held[i], count); }
  }
}
