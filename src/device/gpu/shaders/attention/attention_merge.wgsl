// Joins what the splits of the keys have left in `parts`. A workgroup takes four rows.
#include attention_rows

fn totals_of_split(numbers: vec4i, split: i32) -> Totals {
  var four = mat4x4f();
  for (var i = 0; i < 4; i++) { four[i] = load4_parts(part_start(numbers[i], split)); }
  let by_kind = transpose(four);
  return Totals(by_kind[0], by_kind[1]);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let share = share_of(group_number(group), 4, 1, 1);
  if (share.first_head >= u.heads) { return; }
  let rows = rows_from(share.first_head, share.first_row);
  let numbers = row_numbers(rows);
  var totals = Totals(LOWEST, vec4f());
  for (var split = 0; split < u.splits; split++) {
    let part = totals_of_split(numbers, split);
    let largest = max(totals.largest, part.largest);
    totals = Totals(largest, totals.sum * weight_of(totals.largest - largest) + part.sum * weight_of(part.largest - largest));
  }
  let i = i32(lane >> 4u);
  for (var column = i32(lane & 15u) * 4; column < u.value_size; column += 64) {
    var sums = vec4f();
    for (var split = 0; split < u.splits; split++) {
      let start = part_start(numbers[i], split);
      sums += load4_parts(start + 4 + column) * weight_of(vec4f(load_parts(start) - totals.largest[i]));
    }
    store_sums(share, rows, totals, i, column, sums);
  }
  normalize_scores(share, rows, totals, i32(lane), 64);
}
