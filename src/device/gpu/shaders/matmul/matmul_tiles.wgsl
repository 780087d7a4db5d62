// The `main` of a tiled matmul; matmul_blocks.wgsl lists what the including shader supplies. A
// workgroup keeps a tile of the result in registers and steps along k. In each step it prefetches
// the next slab of both operands into registers, multiplies the slab that is in workgroup memory,
// and then swaps them. Small tiles also split each step among SLICES groups of invocations.
//
// Two flags ask the including shader for more:
//   BATCHES_DIFFER  fn begin_batch(batch: i32) -> i32 comes first, and gives the batch's own k.
//   HAS_CURSOR      fn seek(k: i32) and fn advance() keep track of the k of this invocation's
//                   loads from A, which grows by STEP each time. What those loaded then goes
//                   through fn without_padding(row: RowOfA, values: vec4f) -> vec4f.
#include matmul_blocks

// An invocation sums four columns of ROWS_EACH rows, which lie DOWN apart.
const ACROSS = TILE_COLUMNS / 4;
const DOWN = TILE_ROWS / ROWS_EACH;
const SLICE_SIZE = ACROSS * DOWN;
const INVOCATIONS = SLICE_SIZE * SLICES;
const STEP_VEC4S = STEP / 4;
const A_LOADS = TILE_ROWS * STEP_VEC4S / INVOCATIONS;
const B_LOADS = TILE_COLUMNS * STEP_VEC4S / INVOCATIONS;
const LOADS_APART = INVOCATIONS / STEP_VEC4S;

// For each vec4 along k, the slab holds the rows of A, and then B's blocks with the four vec4s of
// each ACROSS apart. So neighbours read neighbouring vec4s, and the padding has them write to
// different banks too. Indices are unsigned sums of remainders and constants, so that a compiler can
// prove them in bounds and drop its clamps.
const PITCH = TILE_ROWS + TILE_COLUMNS + 8 / STEP_VEC4S;
var<workgroup> slab: array<vec4f, STEP_VEC4S * PITCH>;

#if !HAS_CURSOR
fn seek(k: i32) {}
fn advance() {}
fn without_padding(row: RowOfA, values: vec4f) -> vec4f { return values; }
#endif

// Clears what lies past the end of k in one vec4 of the slab, as it may be infinite.
fn clear_from(at: u32, count: i32) {
  if (count <= 0) {
    slab[at] = vec4f();
  } else {
    for (var i = count; i < 4; i++) { slab[at][i] = 0; }
  }
}

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let tile = tile_of(group);
  let batch = tile.batch;
  if (batch >= u.batches) { return; }
#if BATCHES_DIFFER
  let end = begin_batch(batch);
#else
  let end = u.k;
#endif
  let top = tile.down * TILE_ROWS;
  let left = tile.across * TILE_COLUMNS;
  let x = lane % ACROSS;
  let y = lane / ACROSS % DOWN;
  let slice = lane / SLICE_SIZE;
  let a_reads = slice * PITCH + y;
  let b_reads = slice * PITCH + x + TILE_ROWS;

  // What this invocation brings into the slab.
  let line = lane / STEP_VEC4S;
  let a_k = i32(lane % STEP_VEC4S * 4);
  let last_a_k = max(end - 1, 0) & ~3;
  let a_writes = lane % STEP_VEC4S * PITCH + line;
  var rows: array<RowOfA, A_LOADS>;
#for i in A_LOADS
  rows[i] = row_of_a(batch, min(top + i32(line) + i * LOADS_APART, u.m - 1));
#endfor
  var columns: array<ColumnOfB, B_LOADS>;
#if B_ALONG_K
  const B_K_APART = 0;
  const B_WRITES_APART = LOADS_APART;
  let b_k = a_k;
  let last_b_k = last_a_k;
  let b_writes = a_writes + TILE_ROWS;
#for i in B_LOADS
  let place = line + i * LOADS_APART;
  columns[i] = column_of_b(batch, min(left + i32(place % ACROSS * 4 + place / ACROSS), u.n - 1));
#endfor
#else
  const B_K_APART = INVOCATIONS / ACROSS;
  const B_WRITES_APART = INVOCATIONS / TILE_COLUMNS * PITCH;
  let b_k = i32(lane / ACROSS);
  let last_b_k = max(end - 1, 0);
  let b_writes = lane / TILE_COLUMNS * PITCH + lane % TILE_COLUMNS + TILE_ROWS;
#for i in B_LOADS
  columns[i] = column_of_b(batch, min(left + 4 * i32(x), (u.n - 1) & ~3));
#endfor
#endif
  seek(a_k);

  var sums: array<vec4f, ROWS_EACH>;
  for (var k = 0; ; k += STEP) {
    // The loads are unconditional, as a compiler would wait for them at the end of a branch.
    let left_of_k = end - k;
    var next_a: array<vec4f, A_LOADS>;
#for i in A_LOADS
    next_a[i] = load_from_a(rows[i], min(k + a_k, last_a_k));
#endfor
    var next_b: array<StoredB, B_LOADS>;
#for i in B_LOADS
    next_b[i] = fetch_from_b(columns[i], min(k + b_k + i * B_K_APART, last_b_k));
#endfor

    // This never runs. Without a use here, compilers move the loads down past the multiplication.
    if (end < 0) {
#for i in A_LOADS
      slab[i] = without_padding(rows[i], next_a[i]);
#endfor
#for i in B_LOADS
      slab[A_LOADS + i] = decode_from_b(columns[i], k, next_b[i]);
#endfor
    }

#for part in 2
    // The last slab may be half empty.
    if (k > 0 && left_of_k > (part - 2) * STEP / 2) {
#for i in STEP_VEC4S / SLICES / 2
      const AT = (part * STEP_VEC4S / 2 + i * SLICES) * PITCH;
      let b = as_rows(mat4x4f(slab[b_reads + AT], slab[b_reads + (AT + ACROSS)],
                              slab[b_reads + (AT + 2 * ACROSS)], slab[b_reads + (AT + 3 * ACROSS)]));
      var a: array<vec4f, ROWS_EACH>;
#for r in ROWS_EACH
      a[r] = slab[a_reads + (AT + r * DOWN)];
#endfor
#for r in ROWS_EACH
      sums[r] = add_row(sums[r], a[r], b);
#endfor
#endfor
    }
#endfor
    if (left_of_k <= 0) { break; }

    workgroupBarrier();
#for i in A_LOADS
    slab[a_writes + i * LOADS_APART] = without_padding(rows[i], next_a[i]);
#endfor
#for i in B_LOADS
    slab[b_writes + i * B_WRITES_APART] = decode_from_b(columns[i], k + b_k + i * B_K_APART, next_b[i]);
#endfor
    advance();
    if (left_of_k < STEP) {
#for i in A_LOADS
      clear_from(a_writes + i * LOADS_APART, left_of_k - a_k);
#endfor
#for i in B_LOADS
      let count = left_of_k - b_k - i * B_K_APART;
      clear_from(b_writes + i * B_WRITES_APART, select(4 * count, count, B_ALONG_K != 0));
#endfor
    }
    workgroupBarrier();
  }

#if SPLITS_K
  // The slices add up their sums through the slab, as many rows at a time as it holds. Slice s is
  // left with the totals of rows s, s + SLICES and so on, so that all share the epilogue.
  const ROWS_AT_ONCE = 2 * A_LOADS;
#for turn in ROWS_EACH / ROWS_AT_ONCE
  const FIRST = turn * ROWS_AT_ONCE;
  workgroupBarrier();
#for r in ROWS_AT_ONCE
  slab[lane + r * INVOCATIONS] = sums[FIRST + r];
#endfor
  workgroupBarrier();
  if (slice / ROWS_AT_ONCE == FIRST % SLICES / ROWS_AT_ONCE) {
    let first = slice % ROWS_AT_ONCE * INVOCATIONS + lane % SLICE_SIZE;
    var total = vec4f();
#for s in SLICES
    total += slab[first + s * SLICE_SIZE];
#endfor
    sums[FIRST / SLICES] = total;
  }
#endfor
#endif

  let column = left + 4 * i32(x);
  if (column >= u.n) { return; }
#for r in ROWS_EACH / SLICES
  let row = top + i32(y + slice * DOWN) + r * SLICES * DOWN;
  if (row >= u.m) { return; }
  finish(batch, row, column, sums[r]);
#endfor
}
