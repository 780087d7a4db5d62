// Matmuls with few rows, which take as long as reading w does. u.lanes neighbours share k for four
// columns of one row. The workgroups for the other rows come next, and find w in the cache.
#include integer_units

const INVOCATIONS = 64;
struct Share { products: vec4i, column_sums: vec4i, row_sum: i32 }
var<workgroup> shares: array<Share, INVOCATIONS>;

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let width = INVOCATIONS / u.lanes * 4;
  let across = (u.n + width - 1) / width;
  let number = group_number(group);
  let batch = number / u.m / across;
  if (batch >= u.batches) { return; }
  let lane = i32(index) % u.lanes;
  let column = number / u.m % across * width + i32(index) / u.lanes * 4;
  let row = row_of(batch, number % u.m);
  let starts = vec4i(start_of_column(batch, column), start_of_column(batch, column + 1),
                     start_of_column(batch, column + 2), start_of_column(batch, column + 3));

  var own = Share();
  for (var unit = lane; unit < unit_count(); unit += u.lanes) {
    let a = unit_of_row(row, unit);
    let b = Units(unit_of_column(starts.x, unit), unit_of_column(starts.y, unit),
                  unit_of_column(starts.z, unit), unit_of_column(starts.w, unit));
    own = Share(add_dots(own.products, a, b), add_dots(own.column_sums, ONES, b), own.row_sum + dot_units(a, ONES));
  }
  shares[index] = own;
  workgroupBarrier();

  if (lane > 0 || column >= u.n) { return; }
  for (var i = 1u; i < u32(u.lanes); i++) {
    let other = shares[index + i];
    own = Share(own.products + other.products, own.column_sums + other.column_sums, own.row_sum + other.row_sum);
  }
  let columns = columns_of(batch, column);
  finish(batch, number % u.m, columns, corrected(own.products, own.row_sum, own.column_sums, row.zero, columns));
}
