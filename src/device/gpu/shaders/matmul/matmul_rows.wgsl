// The `main` of matmuls with few rows, which take as long as reading B does. Its factors come as
// for matmul_tiles.wgsl. u.lanes invocations share k for ROWS rows of four columns, and neighbours
// read neighbouring parts of B.
#if SUBGROUPS
enable subgroups;
#endif
#include matmul_blocks

const INVOCATIONS = 128;
alias Rows = array<RowOfA, ROWS>;
alias Sums = array<vec4f, ROWS>;
var<workgroup> exchange: array<Sums, INVOCATIONS>;

#if !WHOLE_WORDS
// How much of k an invocation takes at a time.
const UNIT = 4;

fn add_unit(sums: ptr<function, Sums>, rows: Rows, matrix: i32, k: i32, column: i32) {
  let b = as_rows(mat4x4f(part_of_block(matrix, k, column, 0), part_of_block(matrix, k, column, 1),
                          part_of_block(matrix, k, column, 2), part_of_block(matrix, k, column, 3)));
  for (var r = 0; r < ROWS; r++) {
    (*sums)[r] = add_row((*sums)[r], within_k(quad_of_a(rows[r], k), k), b);
  }
}
#endif

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32,
#if SUBGROUPS
        @builtin(subgroup_size) subgroup_size: u32,
#endif
) {
  let lanes = u32(u.lanes);
  let quads = INVOCATIONS / lanes;
  // The invocations that share columns differ in the bits of their index from `nearest` to `end`.
#if B_ALONG_K
  let nearest = 1u;
  let quad = index / lanes;
#else
  let nearest = quads;
  let quad = index % quads;
#endif
  let end = nearest * lanes;
  let lane = i32(index / nearest % lanes);

  let width = i32(4u * quads);
  let across = (u.n + width - 1) / width;
  let down = (u.m + ROWS - 1) / ROWS;
  let number = group_number(group);
  let batch = number / down / across;
  if (batch >= u.batches) { return; }
  let top = number % down * ROWS;
  let column = number / down % across * width + 4 * i32(quad);

  var rows: Rows;
  for (var r = 0; r < ROWS; r++) { rows[r] = row_of_a(batch, min(top + r, u.m - 1)); }
  let matrix = matrix_of_b(batch);
  var sums = Sums();
  if (column < u.n) {
    for (var k = lane * UNIT; k < u.k; k += u.lanes * UNIT) { add_unit(&sums, rows, matrix, k, column); }
  }

  var apart = nearest;
#if SUBGROUPS
  for (; apart < min(end, subgroup_size); apart *= 2u) {
    for (var r = 0; r < ROWS; r++) { sums[r] += subgroupShuffleXor(sums[r], apart); }
  }
#endif
  for (; apart < end; apart *= 2u) {
    exchange[index] = sums;
    workgroupBarrier();
    for (var r = 0; r < ROWS; r++) { sums[r] += exchange[index ^ apart][r]; }
    workgroupBarrier();
  }

  // Each row is finished by a lane of its own.
  var own = sums[0];
  for (var r = 1; r < ROWS; r++) { own = select(own, sums[r], lane == r); }
  if (lane < min(ROWS, u.m - top) && column < u.n) { finish(batch, top + lane, column, own); }
}
