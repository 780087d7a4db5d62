// A workgroup chooses one token's top-k experts, best first, and gives each its share of the result.
// An expert's rank is the number of those that beat it.
#include stages

const WORKGROUP_SIZE = 64;
var<workgroup> best: array<i32, 4 * EXPERT_VEC4S>;
// First each expert's key, and then the bits of each chosen one's weight.
var<workgroup> words: array<u32, 4 * EXPERT_VEC4S>;
var<private> row: i32;

fn score_of(expert: i32) -> f32 { return load_scores(row + expert); }

// An integer in the order of the scores, with NaN the highest and both zeros equal. None is 0.
fn key_of(score: f32) -> u32 {
  let size = bitcast<u32>(score) & 0x7fffffffu;
  if (is_nan(score)) { return 0xffffffffu; }
  return select(0x80000000u - size, 0x80000000u + size, bitcast<u32>(score) == size);
}

// The later of two equal ones wins.
fn beats(a: i32, a_key: u32, b: i32, b_key: u32) -> bool { return (a_key > b_key) | ((a_key == b_key) & (a > b)); }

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
  var sums = vec4f();
  for (var first = 0; first < u.experts; first += 4) {
    let scores = load4_scores(row + first);
    var counts = first + vec4i(0, 1, 2, 3) < vec4i(u.experts);
#if SPARSE_MIXER
#for i in 4
    if (beats(first + i, key_of(scores[i]), expert, key_of(own)) || own - scores[i] > 0.02 * max(abs(scores[i]), own)) {
      counts[i] = false;
    }
#endfor
#endif
    sums += select(vec4f(), exp_of(scores - highest), counts);
  }
  return exp_of(vec4f(own - highest)).x / (sums.x + sums.y + sums.z + sums.w);
#endif
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let token = group_number(group);
  if (token >= u.tokens) { return; }
  row = token * u.experts;
  for (var expert = i32(index); expert < u.experts; expert += WORKGROUP_SIZE) { words[expert] = key_of(score_of(expert)); }
  workgroupBarrier();
  for (var expert = i32(index); expert < u.experts; expert += WORKGROUP_SIZE) {
    let key = words[expert];
    var rank = 0;
    for (var first = 0; first < u.experts; first += 4) {
#for i in 4
      rank += i32(beats(first + i, words[first + i], expert, key));
#endfor
    }
    best[rank] = expert;
  }
  workgroupBarrier();
  for (var rank = i32(index); rank < u.chosen; rank += WORKGROUP_SIZE) { words[rank] = bitcast<u32>(weight_of(best[rank])); }
  workgroupBarrier();
  for (var rank = i32(index); rank < u.chosen; rank += WORKGROUP_SIZE) {
    var total = 0.0;
    for (var other = 0; other < u.chosen; other++) { total += from_bits(words[other]); }
    store_choices(token * u.chosen + rank, best[rank]);
    store_shares(token * u.chosen + rank, from_bits(words[rank]) / select(1.0, total, u.normalizes != 0 && total != 0.0));
  }
}
