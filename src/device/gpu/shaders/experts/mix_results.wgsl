// Adds up the results of each token's experts, by their shares.

const WORKGROUP_SIZE = 64;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let at = group_number(group) * WORKGROUP_SIZE + i32(index);
  let token = at / u.size;
  if (token >= u.tokens) { return; }
  var sum = 0.0;
  for (var choice = token * u.chosen; choice < (token + 1) * u.chosen; choice++) {
    sum = fma(load_shares(choice), load_results(choice * u.size + at % u.size), sum);
  }
  store_y(at, sum);
}
