// Masks, the online softmax and the results, which the attention shaders share. A row is one query
// of one head, and each vector here spans four rows. The rows that share keys run query by query,
// so that a block of them sees a narrow window of keys.
#include attention_heads
#if CAPS
#include stages
#endif

// As in device/jobs/attention.h.
const MASK_ADD = 0;
const MASK_FILL_TRUE = 2;
const SCORES_SCALED = 0;
const SCORES_CAPPED = 1;
const SCORES_MASKED = 2;
const SCORES_NORMALIZED = 3;
const ZERO_MASKED_ROWS = 1;
const ZERO_NAN_ROWS = 2;

// A row's largest score starts here, not at minus infinity, so that differences are never NaN.
const LOWEST = vec4f(-0x1.fffffep+127f);

fn weight_of(difference: vec4f) -> vec4f {
  return select(exp(difference), vec4f(), difference < vec4f(-100.0));
}

fn row_count() -> i32 { return u.queries * u.group; }

struct Rows {
  exist: vec4<bool>, // those that do not repeat the last one that does
  heads: vec4i,
  queries: vec4i,
  begin: vec4i, // of the keys that they see
  end: vec4i,
  masks: array<vec4i, 3>, // where their rows of those start
}

fn row_starts(rows: Rows, dims: Place, strides: Place) -> vec4i {
  var starts = vec4i();
  for (var i = 0; i < 4; i++) { starts[i] = row_start(rows.heads[i], rows.queries[i], dims, strides); }
  return starts;
}

fn rows_from(first_head: i32, first_row: i32) -> Rows {
  let wanted = first_row + vec4i(0, 1, 2, 3);
  let numbers = min(wanted, vec4i(row_count() - 1));
  var rows = Rows();
  rows.exist = numbers == wanted;
  rows.heads = first_head + numbers % u.group;
  rows.queries = numbers / u.group;
#if spans
  let sample = first_head / u.sample_heads;
  let span = vec2i(load_spans(2 * sample), load_spans(2 * sample + 1));
#else
  let span = vec2i(u.unpadded, u.position);
#endif
  let own = span.y - u.queries + rows.queries;
  rows.begin = clamp(own - u.before, vec4i(), span.xxxx);
  rows.end = clamp(own + u.after + 1, vec4i(), span.xxxx);
#if mask0
  rows.masks[0] = row_starts(rows, u.mask0_heads, u.mask0_strides);
#endif
#if mask1
  rows.masks[1] = row_starts(rows, u.mask1_heads, u.mask1_strides);
#endif
#if mask2
  rows.masks[2] = row_starts(rows, u.mask2_heads, u.mask2_strides);
#endif
  return rows;
}

fn row_numbers(rows: Rows) -> vec4i { return rows.heads * u.queries + rows.queries; }
fn sees(rows: Rows, key: i32) -> vec4<bool> { return (vec4i(key) >= rows.begin) & (vec4i(key) < rows.end); }

// ---- A workgroup's share: a block of rows, a slab of the results' columns, and a split of the keys

struct Share {
  first_head: i32, // past the last one if there is no work
  first_row: i32,
  slab: i32,
  split: i32,
  begin: i32, // of the keys to score
  end: i32,
  seen: vec2i, // the same for those of them whose values count
}

fn share_of(number: i32, block_rows: i32, slabs: i32, splits: i32) -> Share {
  let blocks = (row_count() + block_rows - 1) / block_rows;
  let block = number / splits / slabs;
  var share = Share();
  share.first_head = block / blocks * u.group;
  // Later rows see more keys, so they start first.
  share.first_row = (blocks - 1 - block % blocks) * block_rows;
  share.slab = number / splits % slabs;
  share.split = number % splits;
  share.begin = share.split * u.split_keys;
  share.end = min(share.begin + u.split_keys, u.keys);
  share.seen = vec2i(max(share.begin, rows_from(share.first_head, share.first_row).begin.x),
                     min(share.end, rows_from(share.first_head, share.first_row + block_rows - 1).end.x));
#if !scores
  share.begin = share.seen.x;
  share.end = share.seen.y;
#endif
  return share;
}

// ---- From products to scores

fn masked(x: vec4f, mask: vec4f, kind: i32, fill: f32) -> vec4f {
  if (kind == MASK_ADD) { return x + mask; }
  return select(x, vec4f(fill), (mask != vec4f()) == vec4<bool>(kind == MASK_FILL_TRUE));
}

#if scores
fn store_row_scores(rows: Rows, key: i32, x: vec4f) {
  let at = row_numbers(rows) * u.keys + key;
  for (var i = 0; i < 4; i++) {
    if (rows.exist[i]) { store_scores(at[i], x[i]); }
  }
}
#endif

fn score(share: Share, rows: Rows, key: i32, products: vec4f) -> vec4f {
  if (key >= share.end) { return vec4f(-infinity()); }
#if CAPS
  let capped = stage_tanh(products / u.softcap, 0.0, 0.0) * u.softcap;
#else
  let capped = products;
#endif
  var x = capped;
#if mask0
  let a = rows.masks[0] + key * u.mask0_strides.near.x;
  x = masked(x, vec4f(vec4(load_mask0(a.x), load_mask0(a.y), load_mask0(a.z), load_mask0(a.w))), u.kind0, u.fill0);
#endif
#if mask1
  let b = rows.masks[1] + key * u.mask1_strides.near.x;
  x = masked(x, vec4f(vec4(load_mask1(b.x), load_mask1(b.y), load_mask1(b.z), load_mask1(b.w))), u.kind1, u.fill1);
#endif
#if mask2
  let c = rows.masks[2] + key * u.mask2_strides.near.x;
  x = masked(x, vec4f(vec4(load_mask2(c.x), load_mask2(c.y), load_mask2(c.z), load_mask2(c.w))), u.kind2, u.fill2);
#endif
  x = select(vec4f(-infinity()), x, sees(rows, key));
#if scores
  let unmasked = select(capped, products, u.stage == SCORES_SCALED);
  if (share.slab == 0) { store_row_scores(rows, key, select(x, unmasked, u.stage < SCORES_MASKED)); }
#endif
  return x;
}

// ---- From sums to results. Weights count from the largest score.

// A split leaves its largest score and sum of weights in `parts`, and then its sums of values.
fn part_start(row: i32, split: i32) -> i32 {
  return (row * u.splits + split) * (quads_in(u.value_size) + 1) * 4;
}

struct Totals { largest: vec4f, sum: vec4f }

#if y
struct Scaling { factor: vec4f, is_zero: vec4<bool> }

fn scaling_of(rows: Rows, totals: Totals) -> Scaling {
#if sinks
  let at = rows.heads % u.sink_count;
  let sink = vec4f(load_sinks(at.x), load_sinks(at.y), load_sinks(at.z), load_sinks(at.w));
  let largest = max(totals.largest, sink);
  let kept = weight_of(totals.largest - largest);
  let sum = totals.sum * kept + weight_of(sink - largest);
#else
  let kept = vec4f(1.0);
  let sum = totals.sum;
#endif
  let is_empty = (sum == vec4f()) & !are_nan(sum);
  let is_zero = (rows.end <= rows.begin) | (is_empty & vec4<bool>(u.zero_rows >= ZERO_MASKED_ROWS)) |
                (are_nan(sum) & vec4<bool>(u.zero_rows == ZERO_NAN_ROWS));
  return Scaling(select(kept / sum, vec4f(not_a_number()), is_empty), is_zero);
}
#endif

// Takes the sums of values for four columns of row i.
fn store_sums(share: Share, rows: Rows, totals: Totals, i: i32, column: i32, sums: vec4f) {
  if (!rows.exist[i] || column >= u.value_size) { return; }
#if y
  let scaling = scaling_of(rows, totals);
  store4_y(row_start(rows.heads[i], rows.queries[i], u.y_heads, u.y_strides) + column,
           select(sums * scaling.factor[i], vec4f(), scaling.is_zero[i]), u.value_size - column);
#else
  let start = part_start(row_numbers(rows)[i], share.split);
  if (column == 0) { store4_parts(start, vec4f(totals.largest[i], totals.sum[i], 0.0, 0.0), 4); }
  store4_parts(start + 4 + column, sums, 4);
#endif
}

// If weights are wanted, makes them from the scores that this invocation, or an earlier dispatch,
// has stored.
fn normalize_scores(share: Share, rows: Rows, totals: Totals, first_key: i32, step: i32) {
#if scores && y
  if (u.stage != SCORES_NORMALIZED || share.slab != 0) { return; }
  let scaling = scaling_of(rows, totals);
  for (var key = first_key; key < u.keys; key += step) {
    let at = row_numbers(rows) * u.keys + key;
    var x = vec4f();
    for (var i = 0; i < 4; i++) {
      if (rows.exist[i]) { x[i] = load_scores(at[i]); }
    }
    let weights = weight_of(x - totals.largest) * scaling.factor;
    store_row_scores(rows, key, select(vec4f(), weights, sees(rows, key) & !scaling.is_zero));
  }
#endif
}

// sums + matrix * x, as four fused steps.
fn add_product(sums: vec4f, matrix: mat4x4f, x: vec4f) -> vec4f {
  return fma(matrix[3], x.wwww, fma(matrix[2], x.zzzz, fma(matrix[1], x.yyyy, fma(matrix[0], x.xxxx, sums))));
}

// Adds a key's values, by its weight for each row, to a column of sums for each row.
fn add_weighted(sums: mat4x4f, weights: vec4f, values: vec4f) -> mat4x4f {
  return mat4x4f(fma(weights.xxxx, values, sums[0]), fma(weights.yyyy, values, sums[1]),
                 fma(weights.zzzz, values, sums[2]), fma(weights.wwww, values, sums[3]));
}

fn scale_rows(sums: mat4x4f, by: vec4f) -> mat4x4f {
  return mat4x4f(sums[0] * by.x, sums[1] * by.y, sums[2] * by.z, sums[3] * by.w);
}
