// The `main` of a matmul with few rows (GEMV), which takes as long as reading B does;
// matmul_blocks.wgsl lists what the including shader supplies. u.lanes invocations split k for ROWS
// rows of four columns, so that neighbours read neighbouring parts of B. They then add up their
// sums through workgroup memory, eight at a time. BATCHES_DIFFER is as in matmul_tiles.wgsl, but all
// batches have the same k.
#include matmul_blocks

const INVOCATIONS = 128;
alias Rows = array<RowOfA, ROWS>;
alias Columns = array<ColumnOfB, 4>;
alias Sums = array<vec4f, ROWS>;
// For each row, one lane's sums after another's. The last entry stays zero.
var<workgroup> partial: array<array<vec4f, INVOCATIONS + 1>, ROWS>;

#if !WHOLE_WORDS
// How much of k an invocation takes at a time.
const UNIT = 4;

fn add_unit(sums: ptr<function, Sums>, rows: Rows, columns: Columns, k: i32) {
  var b: mat4x4f;
  var a: array<vec4f, ROWS>;
#for i in 4
  let own_k = select(min(k + i, u.k - 1), k, B_ALONG_K != 0);
  b[i] = decode_from_b(columns[i], own_k, fetch_from_b(columns[i], own_k));
#endfor
#for r in ROWS
  a[r] = load_from_a(rows[r], k);
#endfor
  b = as_rows(b);
  if (k + 4 > u.k) {
#for i in 4
    b[i] = select(vec4f(), b[i], k + i < u.k);
#endfor
#for r in ROWS
    a[r] = first_of(a[r], u.k - k);
#endfor
  }
#for r in ROWS
  (*sums)[r] = add_row((*sums)[r], a[r], b);
#endfor
}
#endif

fn sum_of_eight(row: i32, first: i32, apart: i32, end: i32) -> vec4f {
  var terms: array<vec4f, 8>;
#for i in 8
  let at = first + i * apart;
  terms[i] = partial[row][select(INVOCATIONS, at, at < end)];
#endfor
  return ((terms[0] + terms[1]) + (terms[2] + terms[3])) + ((terms[4] + terms[5]) + (terms[6] + terms[7]));
}

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) invocation: u32) {
  let tile = tile_of(group);
  if (tile.batch >= u.batches) { return; }
#if BATCHES_DIFFER
  _ = begin_batch(tile.batch);
#endif
  let index = i32(invocation);
  let top = tile.down * ROWS;
  let left = tile.across * u.vec4s * 4;
#if B_ALONG_K
  let split = divide(index, u.lanes);
  let lane = split.remainder;
  let vec4_index = split.quotient;
#else
  let split = divide(index, u.vec4s);
  let lane = split.quotient;
  let vec4_index = split.remainder;
#endif
  let column = left + 4 * vec4_index;
  var count = u.lanes * u.vec4s;

  if (index < count && column < u.n) {
    var rows: Rows;
#for r in ROWS
    rows[r] = row_of_a(tile.batch, min(top + r, u.m - 1));
#endfor
    var columns: Columns;
#for i in 4
    columns[i] = column_of_b(tile.batch, min(column + i * B_ALONG_K, u.n - 1));
#endfor
    var sums = Sums();
    for (var k = lane * UNIT; k < u.k; k += u.lanes * UNIT) { add_unit(&sums, rows, columns, k); }
#for r in ROWS
    partial[r][lane * u.vec4s + vec4_index] = sums[r];
#endfor
  }
  workgroupBarrier();

  if (u.lanes > 8) {
    let apart = ((u.lanes + 7) >> 3u) * u.vec4s;
    if (index < apart) {
#for r in ROWS
      partial[r][index] = sum_of_eight(r, index, apart, count);
#endfor
    }
    count = apart;
    workgroupBarrier();
  }

  if (index >= min(ROWS, u.m - top) * u.vec4s) { return; }
  var own = Division(0, index);
  if (ROWS > 1) { own = divide(index, u.vec4s); }
  if (left + 4 * own.remainder >= u.n) { return; }
  finish(tile.batch, top + own.quotient, left + 4 * own.remainder,
         sum_of_eight(own.quotient, own.remainder, u.vec4s, count));
}
