// A tiled int8 matmul. A workgroup makes TILE by TILE results, and an invocation 4 by 4 in its
// registers. For each step along k, every invocation brings one unit of each operand into workgroup
// memory. With SPLITS_K, four slices of invocations share each step.
#include integer_units
#include tile_position

const ACROSS = TILE / 4;
const SLICE_SIZE = ACROSS * ACROSS;
const INVOCATIONS = SLICE_SIZE * SLICES;
const STEP = INVOCATIONS / TILE;
// For each unit along k, the rows and then the columns. An invocation's four columns lie ACROSS
// apart, so that neighbours read neighbouring units, and the padding has them write to different banks.
const PITCH = 2 * TILE + 8 / STEP;
var<workgroup> slab: array<vec4u, STEP * PITCH>;
var<workgroup> row_sums: array<atomic<i32>, TILE>;
var<workgroup> column_sums: array<atomic<i32>, TILE>;

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let tile = tile_of(group);
  let batch = tile.batch;
  if (batch >= u.batches) { return; }
  let top = tile.down * TILE;
  let left = tile.across * TILE;
  let x = lane % ACROSS;
  let y = lane / ACROSS % ACROSS;
  let slice = lane / SLICE_SIZE;
  let row_reads = slice * PITCH + y;
  let column_reads = slice * PITCH + x + TILE;

  let line = lane / STEP;
  let part = i32(lane % STEP);
  let writes = lane % STEP * PITCH + line;
  let row = row_of(batch, min(top + i32(line), u.m - 1));
  let column = start_of_column(batch, left + i32(line % ACROSS * 4 + line / ACROSS));
  let units = unit_count();
  var totals = vec2i();
  var sums = array<vec4i, 4>();
  for (var first = 0; first < units; first += STEP) {
    var of_row = vec4u();
    var of_column = vec4u();
    if (first + part < units) {
      of_row = unit_of_row(row, first + part);
      of_column = unit_of_column(column, first + part);
    }
    totals += vec2i(dot_units(of_row, ONES), dot_units(of_column, ONES));
    slab[writes] = of_row;
    slab[writes + TILE] = of_column;
    workgroupBarrier();
#for i in STEP / SLICES
    const AT = i * SLICES * PITCH;
    var a: Units;
    var b: Units;
#for j in 4
    a[j] = slab[row_reads + (AT + j * ACROSS)];
    b[j] = slab[column_reads + (AT + j * ACROSS)];
#endfor
#for r in 4
    sums[r] = add_dots(sums[r], a[r], b);
#endfor
#endfor
    workgroupBarrier();
  }
  atomicAdd(&row_sums[line], totals.x);
  atomicAdd(&column_sums[line], totals.y);

#if SPLITS_K
  // The slices add up their sums two rows at a time, and each is left with the total of one row.
#for turn in 2
  slab[lane] = bitcast<vec4u>(sums[2 * turn]);
  slab[lane + INVOCATIONS] = bitcast<vec4u>(sums[2 * turn + 1]);
  workgroupBarrier();
  if (slice / 2 == turn) {
    let first = slice % 2 * INVOCATIONS + lane % SLICE_SIZE;
    sums[0] = bitcast<vec4i>(slab[first] + slab[first + SLICE_SIZE] + slab[first + 2 * SLICE_SIZE] + slab[first + 3 * SLICE_SIZE]);
  }
  workgroupBarrier();
#endfor
#else
  workgroupBarrier();
#endif

  if (left + 4 * i32(x) >= u.n) { return; }
  let columns = columns_of(batch, left + 4 * i32(x));
  let of_columns = vec4i(atomicLoad(&column_sums[x]), atomicLoad(&column_sums[x + ACROSS]),
                         atomicLoad(&column_sums[x + 2 * ACROSS]), atomicLoad(&column_sums[x + 3 * ACROSS]));
  // One copy of the epilogue, with no dynamic index to put the sums in memory.
  for (var at = i32(y + slice * ACROSS); at < min(TILE, u.m - top); at += SLICES * ACROSS) {
    let zero = zero_of_row(batch, top + at);
    finish(batch, top + at, columns, corrected(sums[0], atomicLoad(&row_sums[at]), of_columns, zero, columns));
    sums = array(sums[1], sums[2], sums[3], vec4i());
  }
}
