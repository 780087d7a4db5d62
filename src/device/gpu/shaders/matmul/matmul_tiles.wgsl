// The `main` of a batch of matmuls [u.m, u.k] by [u.k, u.n], for ln_dispatch_tiles. A workgroup
// holds a tile of the result in its registers, and passes the factors through its memory.
//
// The shader that includes this says where the factors come from, and where the result goes:
//   fn row_of_a(batch: i32, row: i32) -> RowOfA            any type; worked out once for a row
//   fn quad_of_a(row: RowOfA, k: i32) -> vec4f             four along k
//   fn matrix_of_b(batch: i32) -> i32                      any number; worked out once
//   fn quad_of_b(matrix: i32, k: i32, column: i32) -> vec4f  along k if B_ALONG_K, or else a row
//   fn finish(batch: i32, row: i32, column: i32, sums: vec4f)  four columns
//   fn begin_batch(batch: i32) -> i32    if BATCHES_DIFFER; comes first, and gives the k from which
//                                        on the batch's factors are zeros
// A quad starts at a multiple of 4, within the matrix. What it has past the edge may be anything.
#include matmul_blocks

// An invocation sums ROW_BLOCKS blocks of 4 by 4, over one of SLICES parts of each step along k.
const ACROSS = TILE_COLUMNS / 4;
const DOWN = TILE_ROWS / 4 / ROW_BLOCKS;
const SLICE_SIZE = ACROSS * DOWN;
const INVOCATIONS = SLICE_SIZE * SLICES;
const STEP_QUADS = max(4, 2 * SLICES);
const A_LOADS = TILE_ROWS * STEP_QUADS / INVOCATIONS;
const B_LOADS = TILE_COLUMNS * STEP_QUADS / INVOCATIONS;

// For each quad along k, the rows of A, and B's blocks with the quads of each ACROSS apart. So
// neighbours read neighbouring quads, and the padding has them write to different banks too.
const A_PITCH = TILE_ROWS + 8 / STEP_QUADS;
const B_PITCH = TILE_COLUMNS + 8 / STEP_QUADS;
const B_START = STEP_QUADS * A_PITCH;
var<workgroup> tile: array<vec4f, max(B_START + STEP_QUADS * B_PITCH, (SLICES - 1) * SLICE_SIZE * 4)>;

// Which quad of B's part of the tile a load fills: along k, and within the pitch.
fn b_slot(load: u32) -> vec2i {
#if B_ALONG_K
  return vec2i(vec2u(load % STEP_QUADS, load / STEP_QUADS));
#else
  return vec2i(vec2u(load / TILE_COLUMNS, load % TILE_COLUMNS));
#endif
}

fn block_in_tile(at: i32, apart: i32) -> mat4x4f {
  return mat4x4f(tile[at], tile[at + apart], tile[at + 2 * apart], tile[at + 3 * apart]);
}

fn finish_block(batch: i32, first_row: i32, column: i32, sums: mat4x4f) {
  // One copy of the epilogue, with no dynamic index to put the sums in memory.
  var rest = sums;
  for (var row = first_row; row < min(first_row + 4 * DOWN, u.m); row += DOWN) {
    finish(batch, row, column, rest[0]);
    rest = mat4x4f(rest[1], rest[2], rest[3], vec4f());
  }
}

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let across = (u.n + TILE_COLUMNS - 1) / TILE_COLUMNS;
  let down = (u.m + TILE_ROWS - 1) / TILE_ROWS;
  let number = group_number(group);
  let batch = number / across / down;
  if (batch >= u.batches) { return; }
#if BATCHES_DIFFER
  let end = begin_batch(batch);
#else
  let end = u.k;
#endif
  let top = number / across % down * TILE_ROWS;
  let left = number % across * TILE_COLUMNS;
  let x = i32(lane % ACROSS);
  let y = i32(lane / ACROSS % DOWN);
  let slice = i32(lane / SLICE_SIZE);

  const A_ROWS_APART = INVOCATIONS / STEP_QUADS;
  let a_quad = i32(lane % STEP_QUADS);
  let a_row = i32(lane / STEP_QUADS);
  var rows: array<RowOfA, A_LOADS>;
  for (var i = 0; i < A_LOADS; i++) {
    rows[i] = row_of_a(batch, min(top + a_row + i * A_ROWS_APART, u.m - 1));
  }
  let matrix = matrix_of_b(batch);

  var upper = mat4x4f();
  var lower = mat4x4f();
  // Each turn asks for one step's numbers, and multiplies the step before while they come.
  for (var first = 0; first < end + 4 * STEP_QUADS; first += 4 * STEP_QUADS) {
    var next_a = array<vec4f, A_LOADS>();
    var next_b = array<vec4f, B_LOADS>();
    for (var i = 0; i < A_LOADS; i++) {
      let k = first + 4 * a_quad;
      if (k < u.k) { next_a[i] = within_k(quad_of_a(rows[i], k), k); }
    }
    for (var i = 0; i < B_LOADS; i++) {
      let slot = b_slot(lane + u32(i * INVOCATIONS));
      next_b[i] = part_of_block(matrix, first + 4 * slot.x, left + 4 * (slot.y % ACROSS), slot.y / ACROSS);
    }

    if (first > 0) {
      for (var i = 0; i < STEP_QUADS / SLICES; i++) {
        let quad = slice + i * SLICES;
        let b = as_rows(block_in_tile(B_START + quad * B_PITCH + x, ACROSS));
        upper = add_block(upper, block_in_tile(quad * A_PITCH + y, DOWN), b);
        if (ROW_BLOCKS > 1) {
          lower = add_block(lower, block_in_tile(quad * A_PITCH + y + 4 * DOWN, DOWN), b);
        }
      }
    }
    workgroupBarrier();
    if (first >= end) { break; }

    for (var i = 0; i < A_LOADS; i++) { tile[a_quad * A_PITCH + a_row + i * A_ROWS_APART] = next_a[i]; }
    for (var i = 0; i < B_LOADS; i++) {
      let slot = b_slot(lane + u32(i * INVOCATIONS));
      tile[B_START + slot.x * B_PITCH + slot.y] = next_b[i];
    }
    workgroupBarrier();
  }

  if (SLICES > 1) {
    let own = i32(lane % SLICE_SIZE);
    if (slice > 0) {
      for (var i = 0; i < 4; i++) { tile[((slice - 1) * 4 + i) * SLICE_SIZE + own] = upper[i]; }
    }
    workgroupBarrier();
    if (slice > 0) { return; }
    for (var i = 0; i < SLICES - 1; i++) { upper += block_in_tile(i * 4 * SLICE_SIZE + own, SLICE_SIZE); }
  }

  if (left + 4 * x >= u.n) { return; }
  for (var block = 0; block < ROW_BLOCKS; block++) {
    finish_block(batch, top + y + block * 4 * DOWN, left + 4 * x, upper);
    upper = lower;
  }
}
