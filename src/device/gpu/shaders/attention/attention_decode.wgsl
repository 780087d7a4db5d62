// Attention for a few queries, whose time goes to reading the cache. A workgroup takes ROW_QUADS
// times four rows through the keys, 64 at a time, and reads each key and value once for all of them.
// With `new_k` it has all the rows of its group, and first adds the new keys that are in its split.
#include attention_inputs
#include attention_rows

var<workgroup> queries: array<vec4f, 256>;
// Each invocation's part of a product. A key's scores then take the place of the first of its four.
var<workgroup> pooled: array<array<vec4f, 256>, ROW_QUADS>;
var<workgroup> weights: array<array<vec4f, 64>, ROW_QUADS>;
// What earlier sums keep of their weight.
var<workgroup> rescaling: array<vec4f, ROW_QUADS>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let share = share_of(group_number(group), 4 * ROW_QUADS, 1, u.splits);
  if (share.first_head >= u.heads) { return; }
  let lane = i32(index);
  let key_quads = quads_in(u.head_size);
  let value_quads = max(quads_in(u.value_size), 1);
#if new_k
  let quads = max(key_quads, value_quads);
  for (var item = lane; item < u.added * quads; item += 256) {
    if ((u.keys - u.added + item / quads) / u.split_keys == share.split) {
      append(share.first_head, item / quads, item % quads * 4);
    }
  }
  storageBarrier();
#endif
  if (lane < 4 * ROW_QUADS * key_quads) {
    let row = min(share.first_row + lane / key_quads, row_count() - 1);
    let head = share.first_head + row % u.group;
    let token = row / u.group;
    queries[lane] = query4(query_start(head, token), head, token, lane % key_quads * 4) * u.scale;
  }
  workgroupBarrier();

  // The first invocations each weigh one key of the 64 for four rows.
  let weighs = lane < 64 * ROW_QUADS;
  let own_key = lane & 63;
  let own_quad = (lane >> 6u) % ROW_QUADS;
  let rows = rows_from(share.first_head, share.first_row + 4 * own_quad);
  var totals = Totals(LOWEST, vec4f());
  // A team spans the columns of the values, and takes every so many keys.
  let teams = 256 / value_quads;
  let team = lane / value_quads;
  let column = lane % value_quads * 4;
  var sums = array<mat4x4f, ROW_QUADS>();
  let key_start = row_start(share.first_head, 0, u.k_heads, u.k_strides);
  let value_start = row_start(share.first_head, 0, u.v_heads, u.v_strides);

  for (var first_key = share.begin; first_key < share.end; first_key += 64) {
    // Four neighbours read one key.
    var products = array<vec4f, ROW_QUADS>();
    for (var quad = lane & 3; quad < key_quads; quad += 4) {
      let key = key4(key_start, min(first_key + (lane >> 2u), share.end - 1), 4 * quad);
      for (var r = 0; r < ROW_QUADS; r++) {
        let at = 4 * r * key_quads + quad;
        let four = mat4x4f(queries[at], queries[at + key_quads], queries[at + 2 * key_quads], queries[at + 3 * key_quads]);
        products[r] = add_product(products[r], transpose(four), key);
      }
    }
    for (var r = 0; r < ROW_QUADS; r++) { pooled[r][lane] = products[r]; }
    workgroupBarrier();

    let own = &pooled[own_quad];
    let at = 4 * own_key;
    if (weighs) {
      let product = (*own)[at] + (*own)[at + 1] + (*own)[at + 2] + (*own)[at + 3];
      (*own)[at] = score(share, rows, first_key + own_key, product);
    }
    workgroupBarrier();

    if (weighs) {
      var largest = totals.largest;
      for (var key = 0; key < 64; key++) { largest = max(largest, (*own)[4 * key]); }
      let kept = weight_of(totals.largest - largest);
      let weight = weight_of((*own)[at] - largest);
      totals = Totals(largest, totals.sum * kept + weight);
      weights[own_quad][own_key] = weight;
      if (own_key == 0) { rescaling[own_quad] = kept; }
    }
    workgroupBarrier();

    for (var r = 0; r < ROW_QUADS; r++) { sums[r] = scale_rows(sums[r], rescaling[r]); }
    let end = select(0, min(first_key + 64, share.seen.y), team < teams);
    for (var key = max(first_key, share.seen.x) + team; key < end; key += teams) {
      let values = value4(value_start, key, column);
      for (var r = 0; r < ROW_QUADS; r++) { sums[r] = add_weighted(sums[r], weights[r][key - first_key], values); }
    }
  }

  workgroupBarrier();
  if (weighs) { weights[own_quad][own_key] = totals.sum; }
  workgroupBarrier();
  // Those that weighed four rows go on to store them.
  totals.sum = vec4f();
  for (var key = 0; weighs && key < 64; key++) { totals.sum += weights[own_quad][key]; }
  for (var i = 0; i < 4; i++) {
    for (var r = 0; r < ROW_QUADS; r++) { pooled[r][lane] = sums[r][i]; }
    workgroupBarrier();
    if (weighs && own_key < value_quads) {
      var sum = vec4f();
      for (var other = 0; other < teams; other++) { sum += pooled[own_quad][other * value_quads + own_key]; }
      store_sums(share, rows, totals, i, 4 * own_key, sum);
    }
    workgroupBarrier();
  }
  if (weighs) { normalize_scores(share, rows, totals, own_key, 64); }
}
