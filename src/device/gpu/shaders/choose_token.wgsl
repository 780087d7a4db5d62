// One workgroup samples a token; see device/jobs/token.h. Top-k and top-p find their thresholds by
// radix select, two bits in each pass. Until the draw, lane i has the scores i, i + LANES and so on.

const LANES = 256;
var<workgroup> parts: array<vec4f, LANES>;

// Leaves each lane's part in `parts`.
fn share(lane: i32, part: vec4f) {
  workgroupBarrier();
  parts[lane] = part;
  workgroupBarrier();
}

fn sum_of(lane: i32, part: vec4f) -> vec4f {
  share(lane, part);
  for (var half = LANES / 2; half > 0; half /= 2) {
    if (lane < half) { parts[lane] += parts[lane + half]; }
    workgroupBarrier();
  }
  return workgroupUniformLoad(&parts[0]);
}

// Of (score, index, how many NaNs): the higher score, and on a tie the lower index.
fn better(a: vec4f, b: vec4f) -> vec4f {
  return vec4f(select(a.xy, b.xy, b.x > a.x || (b.x == a.x && b.y < a.y)), a.z + b.z, 0.0);
}

fn find_best(lane: i32) -> vec4f {
  var best = vec4f(-infinity(), -1.0, 0.0, 0.0);
  for (var i = lane; i < u.count; i += LANES) {
    let score = load_scores(i);
    best = better(best, vec4f(score, f32(i), f32(is_nan(score)), 0.0));
  }
  share(lane, best);
  for (var half = LANES / 2; half > 0; half /= 2) {
    if (lane < half) { parts[lane] = better(parts[lane], parts[lane + half]); }
    workgroupBarrier();
  }
  return workgroupUniformLoad(&parts[0]);
}

// This lane's sum, or else number, of the weights that reach each of four floors.
fn amounts(lane: i32, floors: vec4u, by_sum: bool) -> vec4f {
  var part = vec4f();
  for (var i = lane; i < u.count; i += LANES) {
    let weight = load_scores(i);
    part += select(vec4f(), vec4f(select(1.0, weight, by_sum)), vec4u(bitcast<u32>(weight)) >= floors);
  }
  return part;
}

// The bits of the lightest of the heaviest weights that reach the goal. Weights are at most 1, so
// they have 30 bits, which are in their order; each pass settles two.
fn lightest_within(lane: i32, goal: f32, by_sum: bool) -> u32 {
  var lightest = 0u;
  for (var shift = 28; shift >= 0; shift -= 2) {
    let floors = vec4u(lightest) | (vec4u(0u, 1u, 2u, 3u) << vec4u(u32(shift)));
    let found = sum_of(lane, amounts(lane, floors, by_sum));
    let reached = vec4u(found >= vec4f(goal)) * vec4u(found > vec4f());
    lightest |= (reached.y + reached.z + reached.w) << u32(shift);
  }
  return lightest;
}

// For the draw, each lane has one block of consecutive tokens. The running sum then goes in the
// order of the vocabulary, as on the CPU, so that a seed gives the same tokens on both.
fn block_of(lane: i32) -> vec2i {
  let size = (u.count + LANES - 1) / LANES;
  return vec2i(lane * size, min((lane + 1) * size, u.count));
}

fn block_sum(lane: i32, lightest: u32) -> f32 {
  let block = block_of(lane);
  var sum = 0.0;
  for (var i = block.x; i < block.y; i++) {
    let weight = load_scores(i);
    if (bitcast<u32>(weight) >= lightest) { sum += weight; }
  }
  return sum;
}

// Finds the block, and then its token, at which the running sum passes the random point.
fn draw(lightest: u32) -> i32 {
  var total = 0.0;
  for (var i = 0; i < LANES; i++) { total += parts[i].x; }
  var point = u.random * total;
  var lane = 0;
  var rest = 0.0;
  for (var i = 0; i < LANES && point >= 0.0; i++) {
    if (parts[i].x > 0.0) { lane = i; rest = point; }
    point -= parts[i].x;
  }
  var drawn = 0;
  let block = block_of(lane);
  for (var i = block.x; i < block.y && rest >= 0.0; i++) {
    let weight = load_scores(i);
    if (weight > 0.0 && bitcast<u32>(weight) >= lightest) { drawn = i; rest -= weight; }
  }
  return drawn;
}

@compute @workgroup_size(LANES)
fn main(@builtin(local_invocation_index) invocation: u32) {
  let lane = i32(invocation);
  for (var i = lane; i < u.count; i += LANES) { store_scores(i, load_logits(i)); }
  storageBarrier();
  for (var i = lane; i < u.seen_count; i += LANES) {
    let token = load_seen(i);
    if (u32(token) >= u32(u.count)) { continue; }
    let score = load_logits(token);
    store_scores(token, select(score * u.penalty, score / u.penalty, score > 0.0));
  }
  storageBarrier();

  let best = find_best(lane);
  if (best.z > 0.0 || best.y < 0.0 || u.temperature == 0.0 || bitcast<u32>(best.x) == 0x7f800000u) {
    if (lane == 0) { store_token(0, select(i32(best.y), -1, best.z > 0.0)); }
    return;
  }
  for (var i = lane; i < u.count; i += LANES) {
    let score = load_scores(i);
    let exponent = select((score - best.x) / u.temperature, 0.0, score == best.x);
    store_scores(i, select(0.0, min(exp(exponent), 1.0), exponent > -87.0));
  }
  var lightest = 0u;
  if (u.top_k < u.count) { lightest = lightest_within(lane, f32(u.top_k), false); }
  if (u.top_p < 1.0) {
    let total = sum_of(lane, amounts(lane, vec4u(lightest), true)).x;
    lightest = max(lightest, lightest_within(lane, u.top_p * total, true));
  }
  storageBarrier();
  share(lane, vec4f(block_sum(lane, lightest)));
  if (lane == 0) { store_token(0, draw(lightest)); }
}
