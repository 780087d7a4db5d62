// Attention for a few queries, by flash-decoding. A workgroup takes ROW_QUADS times four rows of one
// KV head through its split of the KV cache, a tile of keys at a time, with an online softmax. The
// time goes to waiting for the cache, so all of a tile's keys are asked for at once, and its values
// before the softmax that they wait for. Reads of workgroup memory are likewise written in batches,
// ahead of their use, since not every compiler moves them there.
//
// With `new_k`, the workgroup has all the rows of its KV head, and first appends the new keys that
// fall in its split.
#include attention_inputs
#include attention_softmax

const WORKGROUP_SIZE = 256;
// Each quad of rows has so many invocations, its lanes.
const LANES = WORKGROUP_SIZE / ROW_QUADS;
// Four neighbouring lanes read one key, in KEY_STEPS steps of 16 columns.
const TILE = LANES / 4;
// A team of VALUE_LANES lanes reads one value. There are at least four teams.
const TEAMS = LANES / VALUE_LANES;
const TEAM_KEYS = TILE / TEAMS;

// By quad of rows, step, row, and a lane's place among the four of a key.
var<workgroup> queries: array<array<array<array<vec4f, 4>, 4>, KEY_STEPS>, ROW_QUADS>;
// Each lane's part of a dot product. A key's scores then take the place of the first of its four,
// and the maxima of a few keys that of the second.
var<workgroup> exchange: array<array<vec4f, LANES>, ROW_QUADS>;
var<workgroup> weights: array<array<array<vec4f, TEAMS>, TEAM_KEYS>, ROW_QUADS>;
var<workgroup> running_largest: array<vec4f, ROW_QUADS>;

fn load_queries(share: Share, index: u32) {
  let number = index / (4 * KEY_STEPS);
  let vector = index % (4 * KEY_STEPS);
  if (number >= 4 * ROW_QUADS) { return; }
  let row = row_at(share.first_head, share.first_row + i32(number));
  let query = query4(query_start(row.head, row.query), row.head, row.query, 4 * i32(vector));
  queries[number / 4][vector / 4][number % 4][vector % 4] = query * u.scale;
}

fn queries_at(quad: u32, step: u32, place: u32) -> mat4x4f {
  let rows = &queries[quad][step];
  return mat4x4f((*rows)[0][place], (*rows)[1][place], (*rows)[2][place], (*rows)[3][place]);
}

// Of `count` vectors in `exchange`, which is 4 or 8.
fn largest_of(quad: u32, first: u32, step: u32, count: u32) -> vec4f {
  var all = array<vec4f, 8>();
#for i in 8
  all[i] = exchange[quad][first + i % count * step];
#endfor
  return max(max(max(all[0], all[1]), max(all[2], all[3])), max(max(all[4], all[5]), max(all[6], all[7])));
}

fn sum_over_teams(quad: u32, value_lane: u32) -> vec4f {
  var all = array<vec4f, TEAMS>();
#for team in TEAMS
  all[team] = exchange[quad][team * VALUE_LANES + value_lane];
#endfor
  var sum = vec4f();
#for team in TEAMS
  sum += all[team];
#endfor
  return sum;
}

#if new_k
// The last invocations do this while the first load the queries.
fn append_to_split(share: Share, index: u32) {
  const WIDTH = max(4 * KEY_STEPS, VALUE_LANES);
  for (var item = WORKGROUP_SIZE - 1 - i32(index); item < u.added * WIDTH; item += WORKGROUP_SIZE) {
    let by_width = divide_by_constant(item, WIDTH);
    let in_split = u.keys - u.added + by_width.quotient - split_begin(share.split);
    if (u32(in_split) < u32(u.split_keys)) { append(share.first_head, by_width.quotient, 4 * by_width.remainder); }
  }
}
#endif

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let share = share_of(group_number(group), 4 * ROW_QUADS);
  if (share.first_head >= u.heads) { return; }
  load_queries(share, index);
#if new_k
  append_to_split(share, index);
  storageBarrier();
#endif
  workgroupBarrier();

  let quad = index / LANES % ROW_QUADS;
  let lane = index % LANES;
  let team = lane / VALUE_LANES;
  let value_lane = lane % VALUE_LANES;
  let first_row = share.first_row + 4 * i32(quad);
  let rows = row_quad_at(share.first_head, first_row);
  let keys = key_start(share.first_head, 0);
  let values = value_start(share.first_head, 0);
  let parts = &exchange[quad];
  var largest = vec4f(LOWEST);
  var weight_sums = vec4f();
  var sums = mat4x4f();

  for (var first_key = share.begin; first_key < share.end; first_key += TILE) {
    let key_at = keys + min(first_key + i32(lane / 4), share.end - 1) * u.k_strides.near.y;
    var key = array<vec4f, KEY_STEPS>();
#for step in KEY_STEPS
    key[step] = key4(key_at, 16 * step + 4 * i32(lane % 4));
#endfor
    var products = vec4f();
    var next = queries_at(quad, 0, lane % 4);
#for step in KEY_STEPS
    let four = next;
    next = queries_at(quad, (step + 1) % KEY_STEPS, lane % 4);
    products = add_products(products, four, key[step]);
#endfor
    (*parts)[lane] = products;
    var value = array<vec4f, TEAM_KEYS>();
#for i in TEAM_KEYS
    let own = min(first_key + i * TEAMS + i32(team), share.end - 1);
    value[i] = value4(values + own * u.v_strides.near.y, 4 * i32(value_lane));
#endfor
    workgroupBarrier();

    // The first lanes each score one key and then weigh it. Between those, the maximum takes two steps.
    var scores = vec4f();
    if (lane < TILE) {
      let four = mat4x4f((*parts)[4 * lane], (*parts)[4 * lane + 1], (*parts)[4 * lane + 2], (*parts)[4 * lane + 3]);
      scores = score(share, rows, first_key + i32(lane), four[0] + four[1] + four[2] + four[3]);
      (*parts)[4 * lane] = scores;
    }
    workgroupBarrier();
    if (lane < 8) { (*parts)[4 * lane + 1] = largest_of(quad, 4 * lane, 4 * 8, TILE / 8); }
    workgroupBarrier();
    if (lane < TILE) {
      let highest = max(largest, largest_of(quad, 1, 4, 8));
      weights[quad][lane / TEAMS][lane % TEAMS] = key_weights(share, rows, first_key + i32(lane), scores, highest);
      if (lane == 0) { running_largest[quad] = highest; }
    }
    workgroupBarrier();

    let earlier = largest;
    largest = running_largest[quad];
    var weight = weights[quad][0][team];
    let kept = weights_of(earlier - largest);
    weight_sums *= kept;
    sums = scale_rows(sums, kept);
#for i in TEAM_KEYS
    let next_weight = weights[quad][(i + 1) % TEAM_KEYS][team];
    weight_sums += weight;
    sums = add_weighted(sums, weight, if_seen(share, first_key + i * TEAMS + i32(team), value[i]));
    weight = next_weight;
#endfor
  }

  // Team i adds up all the teams' sums for row i.
  var total = vec4f();
#for i in 4
  (*parts)[lane] = sums[i];
  workgroupBarrier();
  if (team == i) { total = sum_over_teams(quad, value_lane); }
  workgroupBarrier();
#endfor
  (*parts)[lane] = weight_sums;
  workgroupBarrier();
#if scores
  storageBarrier();
#endif
  if (team >= 4) { return; }
  let softmax = Softmax(largest[team], sum_over_teams(quad, 0)[team]);
  let row = row_at(share.first_head, first_row + i32(team));
  store_sums(row, share.split, softmax, 4 * i32(value_lane), total);
  normalize_scores(row, softmax, i32(value_lane), VALUE_LANES);
}
