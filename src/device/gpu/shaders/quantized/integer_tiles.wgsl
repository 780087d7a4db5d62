// A workgroup makes TILE by TILE results, and an invocation 4 by 4 in its registers. For each step
// along k, every invocation brings one unit of each factor into the workgroup's memory.
#include integer_units

const ACROSS = TILE / 4;
const STEP = ACROSS * ACROSS / TILE;
// The padding has neighbours write to different banks.
const PITCH = TILE + 8 / STEP;
var<workgroup> row_units: array<vec4u, STEP * PITCH>;
// The four columns of an invocation lie ACROSS apart, so that neighbours read neighbouring units.
var<workgroup> column_units: array<vec4u, STEP * PITCH>;
var<workgroup> row_sums: array<atomic<i32>, TILE>;
var<workgroup> column_sums: array<atomic<i32>, TILE>;

@compute @workgroup_size(ACROSS * ACROSS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let across = (u.n + TILE - 1) / TILE;
  let down = (u.m + TILE - 1) / TILE;
  let number = group_number(group);
  let batch = number / across / down;
  if (batch >= u.batches) { return; }
  let top = number / across % down * TILE;
  let left = number % across * TILE;
  let x = i32(lane % ACROSS);
  let y = i32(lane / ACROSS);

  let line = i32(lane / STEP);
  let part = i32(lane % STEP);
  let row = row_of(batch, min(top + line, u.m - 1));
  let column = start_of_column(batch, left + line % ACROSS * 4 + line / ACROSS);
  let units = unit_count();
  var totals = vec2i();
  var sums = array<vec4i, 4>();
  // Each turn asks for one step's units, and multiplies the step before while they come.
  for (var first = 0; first < units + STEP; first += STEP) {
    var next_of_row = vec4u();
    var next_of_column = vec4u();
    if (first + part < units) {
      next_of_row = unit_of_row(row, first + part);
      next_of_column = unit_of_column(column, first + part);
    }
    if (first > 0) {
      for (var at = 0; at < STEP * PITCH; at += PITCH) {
        let b = Units(column_units[at + x], column_units[at + x + ACROSS],
                      column_units[at + x + 2 * ACROSS], column_units[at + x + 3 * ACROSS]);
        sums[0] += dots(row_units[at + y], b);
        sums[1] += dots(row_units[at + y + ACROSS], b);
        sums[2] += dots(row_units[at + y + 2 * ACROSS], b);
        sums[3] += dots(row_units[at + y + 3 * ACROSS], b);
      }
    }
    if (first >= units) { break; }
    workgroupBarrier();
    row_units[part * PITCH + line] = next_of_row;
    column_units[part * PITCH + line] = next_of_column;
    totals += vec2i(dot_units(next_of_row, ONES), dot_units(next_of_column, ONES));
    workgroupBarrier();
  }
  atomicAdd(&row_sums[line], totals.x);
  atomicAdd(&column_sums[line], totals.y);
  workgroupBarrier();

  if (left + 4 * x >= u.n) { return; }
  let columns = columns_of(batch, left + 4 * x);
  let of_columns = vec4i(atomicLoad(&column_sums[x]), atomicLoad(&column_sums[x + ACROSS]),
                         atomicLoad(&column_sums[x + 2 * ACROSS]), atomicLoad(&column_sums[x + 3 * ACROSS]));
  // One copy of the epilogue, with no dynamic index to put the sums in memory.
  for (var at = y; at < min(TILE, u.m - top); at += ACROSS) {
    let zero = zero_of_row(batch, top + at);
    finish(batch, top + at, columns, corrected(sums[0], atomicLoad(&row_sums[at]), of_columns, zero, columns));
    sums = array(sums[1], sums[2], sums[3], vec4i());
  }
}
