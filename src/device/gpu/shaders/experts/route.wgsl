// A workgroup chooses one token's experts, best first, and gives each its share of the result.
#include stages

const WORKGROUP_SIZE = 64;
var<workgroup> best: array<i32, 2048>;
var<workgroup> weights: array<f32, 2048>;
var<private> row: i32;

fn score_of(expert: i32) -> f32 { return load_scores(row + expert); }

// NaN is the highest score, and the later of two equal ones wins.
fn beats(a: i32, b: i32) -> bool {
  let scores = vec2f(score_of(a), score_of(b));
  if (is_nan(scores.x) || is_nan(scores.y)) { return is_nan(scores.x) && (a > b || !is_nan(scores.y)); }
  return scores.x > scores.y || (scores.x == scores.y && a > b);
}

fn weight_of(expert: i32) -> f32 {
#if given
  return load_given(row + expert);
#else
  let own = score_of(expert);
#if SPARSE_MIXER
  let highest = own;
#else
  let highest = score_of(best[0]);
#endif
  var sum = 0.0;
  for (var other = 0; other < u.experts; other++) {
    let score = score_of(other);
#if SPARSE_MIXER
    if (beats(other, expert) || own - score > 0.02 * max(abs(score), own)) { continue; }
#endif
    sum += exp_of(vec4f(score - highest)).x;
  }
  return exp_of(vec4f(own - highest)).x / sum;
#endif
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let token = group_number(group);
  if (token >= u.tokens) { return; }
  row = token * u.experts;
  for (var expert = i32(index); expert < u.experts; expert += WORKGROUP_SIZE) {
    var rank = 0;
    for (var other = 0; other < u.experts; other++) { rank += i32(beats(other, expert)); }
    best[rank] = expert;
  }
  workgroupBarrier();
  for (var rank = i32(index); rank < u.chosen; rank += WORKGROUP_SIZE) { weights[rank] = weight_of(best[rank]); }
  workgroupBarrier();
  for (var rank = i32(index); rank < u.chosen; rank += WORKGROUP_SIZE) {
    var total = 0.0;
    for (var other = 0; other < u.chosen; other++) { total += weights[other]; }
    store_choices(token * u.chosen + rank, best[rank]);
    store_shares(token * u.chosen + rank, weights[rank] / select(1.0, total, u.normalizes != 0 && total != 0.0));
  }
}
