// What the attention shaders share: a workgroup's part of the job, masks, the online softmax and
// the results. A row is one query of one head. The rows of the heads that share a KV head are
// numbered query by query, so that a block of them sees a narrow window of keys.
//
// Metal's compiler assumes that there is no infinity, so a hidden key has the lowest finite score,
// and its weight is set to zero separately.
#include attention_heads
#if CAPS
#include stages
#endif

// As in device/jobs/attention.h.
const MASK_ADD = 0;
const MASK_FILL_TRUE = 2;
const SCORES_SCALED = 0;
const SCORES_MASKED = 2;
const SCORES_NORMALIZED = 3;
const ZERO_MASKED_ROWS = 1;
const ZERO_NAN_ROWS = 2;

// The weight of a score that lies so far from the largest. WGSL's exp is open past float32's range.
fn weight_of(difference: f32) -> f32 { return select(exp(difference), 0.0, difference < -100.0); }
fn weights_of(differences: vec4f) -> vec4f { return select(exp(differences), vec4f(), differences < vec4f(-100.0)); }

// ---- Rows

fn row_count() -> i32 { return u.queries * GROUP; }

struct Row {
  exists: bool, // if not, it repeats the last one that does
  head: i32,
  query: i32,
  begin: i32, // of the keys that it sees
  end: i32,
}

fn row_at(first_head: i32, number: i32) -> Row {
  let by_group = divide_by_constant(min(number, row_count() - 1), GROUP);
#if spans
  let sample = divide(first_head, u.sample_heads).quotient;
  let unpadded = load_spans(2 * sample);
  let position = load_spans(2 * sample + 1) - u.queries + by_group.quotient;
#else
  let unpadded = u.unpadded;
  let position = u.position - u.queries + by_group.quotient;
#endif
  return Row(number < row_count(), first_head + by_group.remainder, by_group.quotient,
             clamp(position - u.before, 0, unpadded), clamp(position + u.after + 1, 0, unpadded));
}

// Its place among the rows of all the heads.
fn row_index(row: Row) -> i32 { return row.head * u.queries + row.query; }

// Four rows in sequence, one in each component, which are scored together.
struct RowQuad {
  begin: vec4i,
  end: vec4i,
  masks: array<vec4i, 3>, // where their rows of each mask start
  indices: vec4i,         // -1 for those that do not exist
}

fn row_quad_at(first_head: i32, first_row: i32) -> RowQuad {
  var rows = RowQuad();
#for i in 4
  let row = row_at(first_head, first_row + i);
  rows.begin[i] = row.begin;
  rows.end[i] = row.end;
  rows.indices[i] = select(-1, row_index(row), row.exists);
#if mask0
  rows.masks[0][i] = row_start(row.head, row.query, u.mask0_heads, u.mask0_strides);
#endif
#if mask1
  rows.masks[1][i] = row_start(row.head, row.query, u.mask1_heads, u.mask1_strides);
#endif
#if mask2
  rows.masks[2][i] = row_start(row.head, row.query, u.mask2_heads, u.mask2_strides);
#endif
#endfor
  return rows;
}

// ---- A workgroup's share: a block of rows, and a split of the keys

struct Share {
  first_head: i32, // past the last one if there is no work
  first_row: i32,
  split: i32,
  begin: i32, // of the keys to score
  end: i32,
  seen: vec2i, // the same for those of them that some row sees, whose values count
}

fn split_begin(split: i32) -> i32 { return u.skipped_keys + split * u.split_keys; }

fn share_of(number: i32, block_rows: i32) -> Share {
#if parts
  let by_splits = divide(number, u.splits);
#else
  let by_splits = Division(number, 0);
#endif
  let by_blocks = divide(by_splits.quotient, u.blocks);
  var share = Share();
  share.first_head = by_blocks.quotient * GROUP;
  // Later rows see more keys, so they start first.
  share.first_row = (u.blocks - 1 - by_blocks.remainder) * block_rows;
  share.split = by_splits.remainder;
  share.begin = split_begin(share.split);
  share.end = min(share.begin + u.split_keys, u.keys);
  let head = min(share.first_head, u.heads - 1);
  share.seen = vec2i(max(share.begin, row_at(head, share.first_row).begin),
                     min(share.end, row_at(head, share.first_row + block_rows - 1).end));
#if !scores
  share.begin = share.seen.x;
  share.end = share.seen.y;
#endif
  return share;
}

fn sees(share: Share, rows: RowQuad, key: i32) -> vec4<bool> {
  return (vec4i(key) >= rows.begin) & (vec4i(key) < min(rows.end, vec4i(share.end)));
}

// Padding may hold anything, and a weight of zero would not cancel a NaN there.
fn if_seen(share: Share, key: i32, values: vec4f) -> vec4f {
  return select(vec4f(), values, key >= share.seen.x && key < share.seen.y);
}

// ---- From dot products to weights

fn masked(x: vec4f, mask: vec4f, kind: i32, fill: f32) -> vec4f {
  let filled = select(x, vec4f(fill), (mask != vec4f()) == vec4<bool>(kind == MASK_FILL_TRUE));
  return select(filled, x + mask, kind == MASK_ADD);
}

// The scores of one key for four rows. It also stores them, if they are an output.
fn score(share: Share, rows: RowQuad, key: i32, products: vec4f) -> vec4f {
#if CAPS
  let capped = stage_tanh(products / u.softcap, 0.0, 0.0) * u.softcap;
#else
  let capped = products;
#endif
  var x = capped;
  let column = min(key, share.end - 1);
#if mask0
  x = masked(x, vec4f(load_each_mask0(rows.masks[0] + column * u.mask0_strides.near.x)), u.kind0, u.fill0);
#endif
#if mask1
  x = masked(x, vec4f(load_each_mask1(rows.masks[1] + column * u.mask1_strides.near.x)), u.kind1, u.fill1);
#endif
#if mask2
  x = masked(x, vec4f(load_each_mask2(rows.masks[2] + column * u.mask2_strides.near.x)), u.kind2, u.fill2);
#endif
  let visible = sees(share, rows, key);
#if scores
  let unmasked = select(capped, products, u.stage == SCORES_SCALED);
  let output = select(select(vec4f(-infinity()), x, visible), unmasked, u.stage < SCORES_MASKED);
  for (var i = 0; i < 4; i++) {
    if (owns_scores && key < share.end && rows.indices[i] >= 0) { store_scores(rows.indices[i] * u.keys + key, output[i]); }
  }
#endif
  return select(vec4f(LOWEST), x, visible);
}

// Of the workgroups that compute the same scores, only one may store them.
var<private> owns_scores = true;

fn key_weights(share: Share, rows: RowQuad, key: i32, scores: vec4f, largest: vec4f) -> vec4f {
  return select(vec4f(), weights_of(scores - largest), sees(share, rows, key));
}

// The four rows' dot products with a key, after four more columns. `queries` has a row in each column.
fn add_products(sums: vec4f, queries: mat4x4f, key: vec4f) -> vec4f {
  let columns = transpose(queries);
  return fma(columns[3], key.wwww, fma(columns[2], key.zzzz, fma(columns[1], key.yyyy, fma(columns[0], key.xxxx, sums))));
}

// Adds four columns of a value, by its weight for each of four rows, to those rows' sums.
fn add_weighted(sums: mat4x4f, weights: vec4f, values: vec4f) -> mat4x4f {
  return mat4x4f(fma(weights.xxxx, values, sums[0]), fma(weights.yyyy, values, sums[1]),
                 fma(weights.zzzz, values, sums[2]), fma(weights.wwww, values, sums[3]));
}

fn scale_rows(sums: mat4x4f, by: vec4f) -> mat4x4f {
  return mat4x4f(sums[0] * by.x, sums[1] * by.y, sums[2] * by.z, sums[3] * by.w);
}

// ---- From sums to results

// The online softmax of a row: its largest score, and the sum of the weights relative to that.
struct Softmax { largest: f32, sum: f32 }

// A split leaves a vec4 with its Softmax in `parts`, and then its weighted sums of values.
fn part_start(row: Row, split: i32) -> i32 {
  return (row_index(row) * u.splits + split) * (vec4s_in(u.value_size) + 1) * 4;
}

#if y
// What turns a row's weights into probabilities.
struct Scaling { factor: f32, is_zero: bool }

fn scaling_of(row: Row, softmax: Softmax) -> Scaling {
#if sinks
  let sink = load_sinks(divide(row.head, u.sink_count).remainder);
  let largest = max(softmax.largest, sink);
  let kept = weight_of(softmax.largest - largest);
  let sum = softmax.sum * kept + weight_of(sink - largest);
#else
  let kept = 1.0;
  let sum = softmax.sum;
#endif
  let is_empty = sum == 0.0 && !is_nan(sum);
  let is_zero = (row.end <= row.begin) | (is_empty & (u.zero_rows >= ZERO_MASKED_ROWS)) |
                (is_nan(sum) & (u.zero_rows == ZERO_NAN_ROWS));
  return Scaling(select(kept / sum, not_a_number(), is_empty), is_zero);
}
#endif

// Takes a row's weighted sums for four columns, and stores them as results or as a split's part.
fn store_sums(row: Row, split: i32, softmax: Softmax, column: i32, sums: vec4f) {
  if (!row.exists || column >= u.value_size) { return; }
#if y
  let scaling = scaling_of(row, softmax);
  store4_y(row_start(row.head, row.query, u.y_heads, u.y_strides) + column,
           select(sums * scaling.factor, vec4f(), scaling.is_zero), u.value_size - column);
#else
  let start = part_start(row, split);
  if (column == 0) { store4_parts(start, vec4f(softmax.largest, softmax.sum, 0.0, 0.0), 4); }
  store4_parts(start + 4 + column, sums, 4);
#endif
}

// If probabilities are an output, makes them from every `step`th of a row's stored scores.
fn normalize_scores(row: Row, softmax: Softmax, first_key: i32, step: i32) {
#if scores && y
  if (u.stage != SCORES_NORMALIZED || !row.exists || !owns_scores) { return; }
  let scaling = scaling_of(row, softmax);
  for (var key = first_key; key < u.keys; key += step) {
    let at = row_index(row) * u.keys + key;
    let probability = weight_of(load_scores(at) - softmax.largest) * scaling.factor;
    store_scores(at, select(0.0, probability, key >= row.begin && key < row.end && !scaling.is_zero));
  }
#endif
}
