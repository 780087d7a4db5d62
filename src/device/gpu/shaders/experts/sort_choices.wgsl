// One workgroup lists the choices by expert. Each expert's start at a multiple of u.rows, and the
// places left over hold -1.
#include choices

const WORKGROUP_SIZE = 256;
// For each expert: first how often it is chosen, and then its next place.
var<workgroup> tally: array<atomic<i32>, 2048>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(local_invocation_index) index: u32) {
  for (var at = i32(index); at < u.places; at += WORKGROUP_SIZE) { store_sorted(at, -1); }
  for (var at = i32(index); at < u.count; at += WORKGROUP_SIZE) { atomicAdd(&tally[expert_of(at)], 1); }
  workgroupBarrier();
  if (index == 0u) {
    var start = 0;
    for (var expert = 0; expert < u.experts; expert++) {
      start += (atomicExchange(&tally[expert], start) + u.rows - 1) / u.rows * u.rows;
    }
  }
  workgroupBarrier();
  storageBarrier();
  for (var at = i32(index); at < u.count; at += WORKGROUP_SIZE) {
    store_sorted(atomicAdd(&tally[expert_of(at)], 1), at);
  }
}
