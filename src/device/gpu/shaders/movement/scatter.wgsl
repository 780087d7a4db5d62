// Scatters the updates x into the selected elements of y, which is a whole tensor.
#include selection

#if REDUCTION
// As ln_scatter_kind numbers them.
fn reduced(a: x_type, b: x_type) -> x_type {
  if (REDUCTION == 1) { return a + b; }
  if (REDUCTION == 2) { return a * b; }
#if x_FLOAT
  if (is_nan(a) || is_nan(b)) { return not_a_number(); }
#endif
  return select(a, b, select((b < a), (b > a), REDUCTION == 3));
}

fn put(at: i32, value: x_type) {
  var seen = atomicLoad(&y_data[at]);
  loop {
    let next = bitcast<u32>(reduced(bitcast<x_type>(seen), value));
    let attempt = atomicCompareExchangeWeak(&y_data[at], seen, next);
    if (attempt.exchanged) { break; }
    seen = attempt.old_value;
  }
}
#else
fn put(at: i32, value: x_type) { store_y(at, value); }
#endif

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
  var updates = read4_x(place);
  for (var i = 0; i < count_at(place); i++) {
    let at = locate(advanced(place, i));
#if owners_WRITTEN
    // Phase 0 clears a row's owner, 1 makes that its last update, and 2 lets only that one write.
    let row = at / u.row_length;
    let update = u32(index_indices(advanced(place, i)));
    if (u.phase < 2) {
      if (at != row * u.row_length) { continue; }
      if (u.phase == 0) { atomicStore(&owners_data[row], 0u); } else { atomicMax(&owners_data[row], update); }
      continue;
    }
    if (atomicLoad(&owners_data[row]) != update) { continue; }
#endif
    put(at, updates[i]);
  }
}
