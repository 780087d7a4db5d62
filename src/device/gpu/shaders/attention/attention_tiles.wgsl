// Attention for many queries, as in FlashAttention: a workgroup takes 32 rows through the keys, a
// tile at a time, with an online softmax, so no scores are stored. Both matmuls pass through
// workgroup memory DEPTH terms at a time, so heads may have any size, and an invocation holds 4 x 4
// of each in registers. A workgroup makes one slab of the results' columns, of PANELS panels.
#include attention_inputs
#include attention_softmax

// Invocation (x, y) has rows 4y to 4y + 3. LANES of them share those rows.
const WORKGROUP_SIZE = 8 * LANES;
// The keys of a tile, and the columns of a panel.
const TILE = 4 * LANES;
const DEPTH_VEC4S = DEPTH / 4;
// How many vec4s an invocation brings in for each DEPTH terms.
const LEFT_LOADS = DEPTH / LANES;
const RIGHT_LOADS = DEPTH / 8;

// The inner loops have a constant first index, so they compute no address. The spare vec4 in each
// line spreads the stores over the banks.
//
// The queries, by row of four and vec4, and later the weights, by key.
var<workgroup> left: array<array<vec4f, 8 + 1>, DEPTH>;
// The keys, by key of four and vec4, and later the values, by key. Its lines come in eights.
var<workgroup> right: array<array<array<vec4f, LANES + 1>, 8>, RIGHT_LOADS>;

// These two matmuls read workgroup memory AHEAD steps before they use it, since not every compiler
// moves the reads there. Those that wrap around are unused, and compile to nothing.
const AHEAD = 2;

// Adds DEPTH columns to the dot products of four rows and four keys.
fn multiply_keys(x: u32, y: u32, earlier: mat4x4f) -> mat4x4f {
  var products = earlier;
  var queries = array<mat4x4f, DEPTH_VEC4S>();
  var keys = array<vec4f, DEPTH>();
#for j in 4
  queries[0][j] = left[j * DEPTH_VEC4S][y];
#endfor
#for j in AHEAD
  keys[j] = right[j * DEPTH_VEC4S / 8][j * DEPTH_VEC4S % 8][x];
#endfor
#for i in DEPTH_VEC4S
#for j in 4
  const NEXT = (4 * i + j + AHEAD) % DEPTH;
  const LINE = NEXT % 4 * DEPTH_VEC4S + NEXT / 4;
  keys[NEXT] = right[LINE / 8][LINE % 8][x];
  queries[(i + 1) % DEPTH_VEC4S][j] = left[j * DEPTH_VEC4S + (i + 1) % DEPTH_VEC4S][y];
  products[j] = add_products(products[j], queries[i], keys[4 * i + j]);
#endfor
#endfor
  return products;
}

// Adds the weighted values of DEPTH keys to four columns of four rows.
fn multiply_values(x: u32, y: u32, earlier: mat4x4f) -> mat4x4f {
  var sums = earlier;
  var operands = array<mat2x4f, DEPTH>();
#for i in AHEAD
  operands[i] = mat2x4f(left[i][y], right[0][i][x]);
#endfor
#for i in DEPTH
  const NEXT = (i + AHEAD) % DEPTH;
  operands[NEXT] = mat2x4f(left[NEXT][y], right[NEXT / 8][NEXT % 8][x]);
  sums = add_weighted(sums, operands[i][0], operands[i][1]);
#endfor
  return sums;
}

// The vectors of all the invocations that share four rows, folded by their maximum or their sum.
fn fold_lanes(x: u32, y: u32, own: vec4f, by_maximum: bool) -> vec4f {
  workgroupBarrier();
  left[x][y] = own;
  workgroupBarrier();
  var folded = select(vec4f(), own, by_maximum);
#for first in LANES / 8
  var eight = array<vec4f, 8>();
#for i in 8
  eight[i] = left[8 * first + i][y];
#endfor
#for i in 8
  folded = select(folded + eight[i], max(folded, eight[i]), by_maximum);
#endfor
#endfor
  return folded;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let by_slabs = divide(group_number(group), u.slabs);
  let share = share_of(by_slabs.quotient, 32);
  if (share.first_head >= u.heads) { return; }
  owns_scores = by_slabs.remainder == 0;
  let x = index % LANES;
  let y = index / LANES;
  let first_row = share.first_row + 4 * i32(y);
  let first_column = by_slabs.remainder * PANELS * TILE + 4 * i32(x);
  let rows = row_quad_at(share.first_head, first_row);
  let keys = key_start(share.first_head, 0);
  let values = value_start(share.first_head, 0);

  // An invocation loads one vec4 of every LOADERS-th query and key.
  const LOADERS = WORKGROUP_SIZE / DEPTH_VEC4S;
  let loader = index / DEPTH_VEC4S;
  let vector = index % DEPTH_VEC4S;
  let left_line = loader % 4 * DEPTH_VEC4S + vector;
  let right_line = loader / LANES * DEPTH_VEC4S + vector;
  var query_starts = array<i32, LEFT_LOADS>();
#for i in LEFT_LOADS
  let row = row_at(share.first_head, share.first_row + i32(loader) + i * LOADERS);
  query_starts[i] = query_start(row.head, row.query);
#endfor

  var largest = vec4f(LOWEST);
  var weight_sums = vec4f();
  var sums = array<mat4x4f, PANELS>();
  for (var first_key = share.begin; first_key < share.end; first_key += TILE) {
    // Column j is for key x + j * LANES. The dot products become scores, and then weights.
    var tile = mat4x4f();
    for (var done = 0; done < u.head_size; done += DEPTH) {
      let column = done + 4 * i32(vector);
      var query = array<vec4f, LEFT_LOADS>();
      var key = array<vec4f, RIGHT_LOADS>();
#for i in LEFT_LOADS
      query[i] = query4(query_starts[i], 0, 0, column);
#endfor
#for i in RIGHT_LOADS
      key[i] = key4(keys + min(first_key + i32(loader) + i * LOADERS, share.end - 1) * u.k_strides.near.y, column);
#endfor
      workgroupBarrier();
#for i in LEFT_LOADS
      left[left_line][loader / 4 + i * LOADERS / 4] = query[i] * u.scale;
#endfor
#for i in RIGHT_LOADS
      right[i][right_line][loader % LANES] = key[i];
#endfor
      workgroupBarrier();
      tile = multiply_keys(x, y, tile);
    }

#for j in 4
    tile[j] = score(share, rows, first_key + i32(x) + j * LANES, tile[j]);
#endfor
    let earlier = largest;
    largest = max(largest, fold_lanes(x, y, max(max(tile[0], tile[1]), max(tile[2], tile[3])), true));
    let kept = weights_of(earlier - largest);
    weight_sums *= kept;
#for j in 4
    tile[j] = key_weights(share, rows, first_key + i32(x) + j * LANES, tile[j], largest);
    weight_sums += tile[j];
#endfor
#for panel in PANELS
    sums[panel] = scale_rows(sums[panel], kept);
#endfor

    for (var first = first_key; first < min(first_key + TILE, share.end); first += DEPTH) {
#for panel in PANELS
      var value = array<vec4f, RIGHT_LOADS>();
#for i in RIGHT_LOADS
      value[i] = value4(values + min(first + i32(y) + 8 * i, share.end - 1) * u.v_strides.near.y, first_column + panel * TILE);
#endfor
      workgroupBarrier();
#for j in LEFT_LOADS
      if (panel == 0) { left[x + j * LANES][y] = tile[j]; }
#endfor
#for i in RIGHT_LOADS
      right[i][y][x] = if_seen(share, first + i32(y) + 8 * i, value[i]);
#endfor
      workgroupBarrier();
      sums[panel] = multiply_values(x, y, sums[panel]);
#endfor
      // The next weights move to the front, since registers cannot be indexed.
      tile = mat4x4f(tile[LEFT_LOADS % 4], tile[(LEFT_LOADS + 1) % 4], tile[3], tile[3]);
    }
  }

  weight_sums = fold_lanes(x, y, weight_sums, false);
  // Each invocation normalises the scores that it stored itself.
#for i in 4
  let row = row_at(share.first_head, first_row + i);
  let softmax = Softmax(largest[i], weight_sums[i]);
#for panel in PANELS
  store_sums(row, share.split, softmax, first_column + panel * TILE, sums[panel][i]);
#endfor
  normalize_scores(row, softmax, i32(x), LANES);
#endfor
}
