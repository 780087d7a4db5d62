// Attention for many queries, with a running softmax. A workgroup takes 32 rows through the keys,
// 32 at a time. Both matmuls go 32 columns at a time through workgroup memory, so heads may have
// any size, and an invocation holds 4 x 4 of each. A slab is PANELS times 32 columns of the
// results.
#include attention_inputs
#include attention_rows

// Rows of eight vectors lie nine apart, in different banks.
const PITCH = 9;
var<workgroup> left: array<vec4f, 32 * PITCH>;  // queries by row, then weights by key
var<workgroup> right: array<vec4f, 32 * PITCH>; // keys, then values
var<workgroup> across: array<vec4f, 64>;        // what the eight invocations of four rows pool

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let share = share_of(group_number(group), 32, u.slabs, u.splits);
  if (share.first_head >= u.heads) { return; }
  let x = i32(lane & 7u);
  let y = i32(lane >> 3u);
  let rows = rows_from(share.first_head, share.first_row + 4 * y);
  let query_starts = row_starts(rows, u.q_heads, u.q_strides);
  let key_start = row_start(share.first_head, 0, u.k_heads, u.k_strides);
  let value_start = row_start(share.first_head, 0, u.v_heads, u.v_strides);
  let first_column = share.slab * PANELS * 32 + 4 * x;
  var totals = Totals(LOWEST, vec4f());
  var sums = array<mat4x4f, PANELS>();

  for (var first_key = share.begin; first_key < share.end; first_key += 32) {
    // Column j is for key x + 8j.
    var products = mat4x4f();
    for (var done = 0; done < u.head_size; done += 32) {
      for (var i = 0; i < 4; i++) {
        let row = 4 * y + i;
        left[row * PITCH + x] = query4(query_starts[i], 0, 0, done + 4 * x) * u.scale;
        right[row * PITCH + x] = key4(key_start, min(first_key + row, share.end - 1), done + 4 * x);
      }
      workgroupBarrier();
      for (var quad = 0; quad < 8; quad++) {
        let at = 4 * y * PITCH + quad;
        let queries = transpose(mat4x4f(left[at], left[at + PITCH], left[at + 2 * PITCH], left[at + 3 * PITCH]));
        for (var j = 0; j < 4; j++) {
          products[j] = add_product(products[j], queries, right[(x + 8 * j) * PITCH + quad]);
        }
      }
      workgroupBarrier();
    }

    for (var j = 0; j < 4; j++) { products[j] = score(share, rows, first_key + x + 8 * j, products[j]); }
    across[lane] = max(max(products[0], products[1]), max(products[2], products[3]));
    workgroupBarrier();
    var largest = totals.largest;
    for (var i = 0; i < 8; i++) { largest = max(largest, across[8 * y + i]); }
    let kept = weight_of(totals.largest - largest);
    totals = Totals(largest, totals.sum * kept);
    for (var j = 0; j < 4; j++) {
      let weights = weight_of(products[j] - largest);
      left[(x + 8 * j) * PITCH + y] = weights;
      totals.sum += weights;
    }

    for (var panel = 0; panel < PANELS; panel++) {
      for (var i = 0; i < 4; i++) {
        let key = first_key + 4 * y + i;
        let values = value4(value_start, min(key, share.end - 1), first_column + 32 * panel);
        right[(4 * y + i) * PITCH + x] = select(vec4f(), values, key >= share.seen.x && key < share.seen.y);
      }
      workgroupBarrier();
      var sum = scale_rows(sums[panel], kept);
      for (var key = 0; key < 32; key++) {
        sum = add_weighted(sum, left[key * PITCH + y], right[key * PITCH + x]);
      }
      sums[panel] = sum;
      workgroupBarrier();
    }
  }

  across[lane] = totals.sum;
  workgroupBarrier();
  totals.sum = vec4f();
  for (var i = 0; i < 8; i++) { totals.sum += across[8 * y + i]; }
  for (var panel = 0; panel < PANELS; panel++) {
    for (var i = 0; i < 4; i++) { store_sums(share, rows, totals, i, first_column + 32 * panel, sums[panel][i]); }
  }
  normalize_scores(share, rows, totals, x, 8);
}
