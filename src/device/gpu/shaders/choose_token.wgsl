// Samples a token; see device/jobs/token.h. The vocabulary is cut into blocks, one for each
// workgroup, and each pass over it is a dispatch of this shader. A pass first concludes the previous
// one from the results of all its blocks, which every workgroup does alike, and then does its own.
//
//   SCORE       Applies the repetition penalty, and finds each block's best score.
//   HISTOGRAM   One step of radix select, by which top-k and top-p find the lightest weight to keep.
//               Weights are from 0 to 1, so their bits sort as they do, and a step settles 8 of them.
//   SUM         Sums each block's kept weights.
//   CHOOSE      One workgroup takes the best token, or draws one.

// As in device/gpu/token.c.
const SCORE = 1;
const HISTOGRAM = 2;
const SUM = 3;
const LANES = 256;
const STATE_WORDS = 8;

// What the passes so far have found. It is stored in `results`, ahead of LANES words for each block.
struct State {
  best_score: f32,
  best_token: i32, // -1 if a score is NaN, or none is above minus infinity
  lightest: u32,   // the bits of the lightest weight that is kept
  prefix: u32,     // those that the current radix select has settled
  point: f32,      // how far into the weights with that prefix its goal lies
}

var<workgroup> amounts: array<array<f32, 16>, 16>;
var<workgroup> subtotals: array<f32, 16>;
var<workgroup> winner: array<atomic<u32>, 2>;
// For each digit, how many weights have it, and the sums of the two halves of their mantissas. Sums
// of integers are exact, so the order of the atomics cannot change which token a seed gives.
var<workgroup> histogram: array<array<atomic<u32>, LANES>, 3>;

// ---- What the lanes do together

// The greatest key of any lane, and the greatest value among the lanes that have it.
fn greatest(lane: u32, key: u32, value: u32) -> vec2u {
  if (lane < 2) { atomicStore(&winner[lane], 0u); }
  workgroupBarrier();
  atomicMax(&winner[0], key);
  workgroupBarrier();
  if (key == atomicLoad(&winner[0])) { atomicMax(&winner[1], value); }
  workgroupBarrier();
  let found = vec2u(atomicLoad(&winner[0]), atomicLoad(&winner[1]));
  workgroupBarrier();
  return found;
}

struct PrefixSum { own: f32, before: f32, total: f32 }

// A scan in two levels of 16.
fn prefix_sum(lane: u32, own: f32) -> PrefixSum {
  amounts[lane / 16][lane % 16] = own;
  workgroupBarrier();
  var sum = PrefixSum(own, 0.0, 0.0);
  let neighbours = amounts[lane / 16];
#for i in 16
  sum.before += select(0.0, neighbours[i], i < lane % 16);
#endfor
  if (lane % 16 == 15) { subtotals[lane / 16] = sum.before + own; }
  workgroupBarrier();
  let all = subtotals;
#for i in 16
  sum.before += select(0.0, all[i], i < lane / 16);
  sum.total += all[i];
#endfor
  return sum;
}

struct Location { lane: u32, rest: f32 }

// The lane in whose amount the running sum passes `point`, and how far into that amount it does.
fn locate(lane: u32, sum: PrefixSum, point: f32) -> Location {
  let is_reached = sum.own > 0.0 && sum.before <= point;
  let found = greatest(lane, select(0u, lane + 1, is_reached), bitcast<u32>(point - sum.before));
  return Location(max(found.x, 1u) - 1, from_bits(found.y));
}

// ---- Scores and weights. `scores` has the first until the best is known, and then the second.

// An integer that sorts as the scores do, with NaN on top.
fn key_of(score: f32) -> u32 {
  let size = bitcast<u32>(score) & 0x7fffffffu;
  return select(select(0x80000000u + size, 0x80000000u - size, bitcast<i32>(score) < 0), 0xffffffffu, is_nan(score));
}

const MINUS_INFINITY_KEY = 0x00800000u;

fn block_end(block: i32) -> i32 { return min((block + 1) * u.block_size, u.count); }

// Four numbers of `scores`. Those past the block repeat its last.
fn four_scores(first: i32, block: i32) -> vec4f {
  return load_each_scores(min(first + vec4i(0, 1, 2, 3), vec4i(block_end(block) - 1)));
}

// The key of the block's best score, and the complement of the first token that has it.
fn score_block(lane: i32, block: i32) -> vec2u {
  let first = block * u.block_size;
  let end = block_end(block);
  for (var i = first + 4 * lane; i < end; i += 4 * LANES) {
    store4_scores(i, load_each_logits(min(i + vec4i(0, 1, 2, 3), vec4i(end - 1))), end - i);
  }
  storageBarrier();
  for (var i = lane; i < u.seen_count; i += LANES) {
    let token = load_seen(i);
    if (token < first || token >= end) { continue; }
    let score = load_logits(token);
    store_scores(token, select(score * u.penalty, score / u.penalty, score > 0.0));
  }
  storageBarrier();
  var best = vec2u();
  for (var i = first + 4 * lane; i < end; i += 4 * LANES) {
    let four = four_scores(i, block);
#for j in 4
    best = select(best, vec2u(key_of(four[j]), ~u32(i + j)), key_of(four[j]) > best.x);
#endfor
  }
  return greatest(u32(lane), best.x, best.y);
}

// The four weights from a token on, with zeros for those that are not kept or lie past the block.
fn kept_weights(state: State, first: i32, block: i32) -> vec4f {
  var weights = four_scores(first, block);
  if (u.previous_pass == SCORE) {
    let exponents = select((weights - state.best_score) / u.temperature, vec4f(), weights == vec4f(state.best_score));
    weights = select(vec4f(), min(exp(exponents), vec4f(1.0)), exponents > vec4f(-87.0));
    store4_scores(first, weights, block_end(block) - first);
  }
  let is_kept = bitcast<vec4u>(weights) >= vec4u(state.lightest);
  return select(vec4f(), weights, is_kept & (first + vec4i(0, 1, 2, 3) < vec4i(block_end(block))));
}

// ---- Radix select. The first step's digit is the exponent, and the last step's has only 7 bits.

fn shift_of(step: i32) -> u32 { return u32(max(23 - 8 * step, 0)); }

// How many of the block's weights with the settled prefix have this lane's digit, or their sum. The
// first lane has the heaviest digit.
fn count_block(state: State, lane: i32, block: i32) -> f32 {
  let shift = shift_of(u.step);
  let settled = select(0xffffffffu << shift_of(u.step - 1), 0u, u.step == 0);
  for (var i = block * u.block_size + 4 * lane; i < block_end(block); i += 4 * LANES) {
    let four = bitcast<vec4u>(kept_weights(state, i, block));
#for j in 4
    if (four[j] != 0u && (four[j] & settled) == state.prefix) {
      let digit = (four[j] >> shift) & 255u;
      atomicAdd(&histogram[0][digit], 1u);
      if (u.by_sum != 0) {
        atomicAdd(&histogram[1][digit], (four[j] >> 12u) & 0x7ffu);
        atomicAdd(&histogram[2][digit], four[j] & 0xfffu);
      }
    }
#endfor
  }
  workgroupBarrier();
  let digit = u32(LANES - 1 - lane);
  let count = f32(atomicLoad(&histogram[0][digit]));
  let fractions = f32(atomicLoad(&histogram[1][digit])) * 0x1p-11f + f32(atomicLoad(&histogram[2][digit])) * 0x1p-23f;
  let power = from_bits((state.prefix | (digit << shift)) & 0x3f800000u);
  return select(count, (count + fractions) * power, u.by_sum != 0);
}

// ---- Conclusions, from the results of the previous pass

fn previous_result(block: i32, word: i32) -> u32 {
  return load_results(u.previous_start + STATE_WORDS + min(block, u.blocks - 1) * LANES + word);
}

fn conclude_scores(lane: i32) -> State {
  let best = greatest(u32(lane), previous_result(lane, 0), previous_result(lane, 1));
  let is_defined = best.x > MINUS_INFINITY_KEY && best.x != 0xffffffffu;
  let bits = select(0x80000000u | (0x80000000u - best.x), best.x - 0x80000000u, best.x >= 0x80000000u);
  return State(from_bits(bits), select(-1, i32(~best.y), is_defined), 0u, 0u, 0.0);
}

fn conclude_histograms(earlier: State, lane: i32) -> State {
  var amount = 0.0;
  for (var first = 0; first < u.blocks; first += 16) {
    var batch = array<f32, 16>();
#for i in 16
    batch[i] = from_bits(previous_result(first + i, lane));
#endfor
#for i in 16
    amount += select(0.0, batch[i], first + i < u.blocks);
#endfor
  }
  let sum = prefix_sum(u32(lane), amount);
  // The last weight to keep is the one that reaches the goal, so the point lies just short of that.
  let goal = select(f32(u.top_k), u.top_p * sum.total, u.previous_by_sum != 0);
  let short_of_goal = from_bits(max(bitcast<u32>(goal), 1u) - 1u);
  let found = locate(u32(lane), sum, select(earlier.point, short_of_goal, u.previous_step == 0));
  var state = earlier;
  state.prefix |= (LANES - 1 - found.lane) << shift_of(u.previous_step);
  state.point = found.rest;
  if (shift_of(u.previous_step) == 0u) {
    state.lightest = state.prefix;
    state.prefix = 0u;
  }
  return state;
}

// The running sum goes in the order of the vocabulary, as on the CPU, so that a seed gives the same
// tokens on both. It finds a block, then one lane's stretch of that, and then the token.
fn draw(state: State, lane: i32) -> i32 {
  let by_blocks = prefix_sum(u32(lane), select(0.0, from_bits(previous_result(lane, 0)), lane < u.blocks));
  let in_blocks = locate(u32(lane), by_blocks, u.random * by_blocks.total);
  let block = i32(in_blocks.lane);
  let in_block = locate(u32(lane), prefix_sum(u32(lane), stretch_sum(state, lane, block)), in_blocks.rest);
  var rest = in_block.rest;
  var drawn = 0;
  let stretch = stretch_of(i32(in_block.lane), block);
  for (var i = stretch.x; i < stretch.y && rest >= 0.0; i += 4) {
    let four = kept_weights(state, i, block);
#for j in 4
    if (four[j] > 0.0 && rest >= 0.0) { drawn = i + j; }
    rest -= four[j];
#endfor
  }
  return drawn;
}

// The consecutive tokens of a block that one lane sums.
fn stretch_of(lane: i32, block: i32) -> vec2i {
  let length = u.block_size >> 8u;
  let first = block * u.block_size + lane * length;
  return vec2i(first, min(first + length, block_end(block)));
}

fn stretch_sum(state: State, lane: i32, block: i32) -> f32 {
  let stretch = stretch_of(lane, block);
  var sum = 0.0;
  for (var i = stretch.x; i < stretch.y; i += 4) { sum += dot(kept_weights(state, i, block), vec4f(1.0)); }
  return sum;
}

fn load_state() -> State {
  let words = load4_results(u.previous_start);
  return State(from_bits(words.x), i32(words.y), words.z, words.w, from_bits(load_results(u.previous_start + 4)));
}

fn store_state(state: State) {
  store4_results(u.start, vec4u(bitcast<u32>(state.best_score), u32(state.best_token), state.lightest, state.prefix), 4);
  store_results(u.start + 4, bitcast<u32>(state.point));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let lane = i32(index);
  let block = group_number(group);
  if (block >= u.blocks) { return; }
  var state = load_state();
  if (u.previous_pass == SCORE) { state = conclude_scores(lane); }
  if (u.previous_pass == HISTOGRAM) { state = conclude_histograms(state, lane); }
  if (block == 0 && lane == 0) { store_state(state); }

  let own = u.start + STATE_WORDS + block * LANES;
  if (u.current_pass == SCORE) {
    let best = score_block(lane, block);
    if (lane < 2) { store_results(own + lane, best[lane]); }
  } else if (u.current_pass == HISTOGRAM) {
    store_results(own + lane, bitcast<u32>(count_block(state, lane, block)));
  } else if (u.current_pass == SUM) {
    let sum = prefix_sum(index, stretch_sum(state, lane, block)).total;
    if (lane == 0) { store_results(own, bitcast<u32>(sum)); }
  } else {
    var token = state.best_token;
    if (u.previous_pass == SUM) {
      let is_certain = token < 0 || bitcast<u32>(state.best_score) == 0x7f800000u;
      token = select(draw(state, lane), token, is_certain);
    }
    if (lane == 0) { store_token(0, token); }
  }
}
