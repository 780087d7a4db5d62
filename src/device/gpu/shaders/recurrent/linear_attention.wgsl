// Linear attention with the gated delta rule, for the tokens [u.first_token, u.end_token). The
// columns of a state are independent, so a workgroup takes 16 of them through those tokens in
// registers: an invocation holds four columns of ROWS rows, which come in runs of four. A token's
// inputs are loaded while the one before is computed.
#include divide

const RUNS = ROWS / 4;
// One for each of a token's two sums, so that each needs only one barrier.
var<workgroup> exchange: array<array<array<vec4f, 4>, 16>, 2>;

// The sum over the invocations that hold the same columns.
fn sum_over_rows(which: u32, lane: u32, part: vec4f) -> vec4f {
  exchange[which][lane / 4][lane % 4] = part;
  workgroupBarrier();
  var parts = array<vec4f, 16>();
#for i in 16
  parts[i] = exchange[which][i][lane % 4];
#endfor
  var sum = parts[0];
#for i in 15
  sum += parts[i + 1];
#endfor
  return sum;
}

// The first row of one of an invocation's runs.
fn run_start(lane: u32, run: i32) -> i32 { return 64 * run + i32(lane / 4 * 4); }

// The four from `first` on, or the last in place of those past the end. No load leaves its row.
fn four_within(first: i32, size: i32) -> vec4i { return min(first + vec4i(0, 1, 2, 3), vec4i(size - 1)); }

// Rows past the head's size are left out of the sums, and are not stored.
fn row_exists(row: i32) -> bool { return (PADS_HEADS == 0) | (row < u.head_size); }

alias Runs = array<vec4f, RUNS>;
struct Inputs { query: Runs, key: Runs, log_decay: Runs, value: vec4f, beta: f32 }

// Where a workgroup's head is within one token of each input.
struct Head { sample: i32, own: i32, of_query: i32, of_key: i32 }

fn load_query(head: Head, token: i32, member: i32, lane: u32) -> Runs {
  let start = ((token * u.query_heads + head.of_query) * GROUP + member) * u.head_size;
  var query = Runs();
#for run in RUNS
#if q_VECTORS
  query[run] = load4_q(start + min(run_start(lane, run), u.head_size - 4));
#else
  query[run] = load_each_q(start + four_within(run_start(lane, run), u.head_size));
#endif
#endfor
  return query;
}

// `token` counts through the whole batch.
fn load_inputs(head: Head, token: i32, lane: u32, column: i32) -> Inputs {
  let at = token * u.heads + head.own;
  let key_start = (token * u.key_heads + head.of_key) * u.head_size;
  var inputs = Inputs();
  inputs.query = load_query(head, token, 0, lane);
#for run in RUNS
  let rows = four_within(run_start(lane, run), u.head_size);
#if k_VECTORS
  inputs.key[run] = load4_k(key_start + min(run_start(lane, run), u.head_size - 4));
#else
  inputs.key[run] = load_each_k(key_start + rows);
#endif
#if log_decay && DECAY_BY_CHANNEL
  inputs.log_decay[run] = load_each_log_decay(at * u.head_size + rows);
#elif log_decay
  inputs.log_decay[run] = vec4f(load_log_decay(at));
#endif
#endfor
#if v_VECTORS
  inputs.value = load4_v(at * u.value_size + column);
#else
  inputs.value = load_each_v(at * u.value_size + four_within(column, u.value_size));
#endif
#if beta
  inputs.beta = load_beta(select(token, at, u.beta_by_head != 0));
#endif
  return inputs;
}

alias Held = array<vec4f, ROWS>;

// This invocation's part of a vector times the state.
fn times_state(vector: Runs, held: Held, lane: u32) -> vec4f {
  var sum = vec4f();
#for i in ROWS
  sum = select(sum, fma(vec4f(vector[i / 4][i % 4]), held[i], sum), row_exists(run_start(lane, i / 4) + i % 4));
#endfor
  return sum;
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let by_slabs = divide(group_number(group), (u.value_size + 15) >> 4u);
  let by_heads = divide(by_slabs.quotient, u.heads);
  if (by_heads.quotient >= u.batch) { return; }
  let head = Head(by_heads.quotient, by_heads.remainder, divide(by_heads.remainder, u.heads_per_query).quotient,
                  divide(by_heads.remainder, u.heads_per_key).quotient);
  // Invocations past the last column repeat the last four, and store nothing.
  let wanted = by_slabs.remainder * 16 + i32(lane % 4) * 4;
  let stores = wanted < u.value_size;
  let column = min(wanted, (u.value_size - 1) & ~3);
  let count = u.value_size - column;
  let size = u.head_size * u.value_size;
  let first_token = head.sample * u.length + u.first_token;
  let end_token = head.sample * u.length + u.end_token;

  var offsets = array<i32, ROWS>();
  var held = Held();
#for i in ROWS
  offsets[i] = min(run_start(lane, i / 4) + i % 4, u.head_size - 1) * u.value_size + column;
#if past
  held[i] = load4_past(by_slabs.quotient * size + offsets[i]);
#endif
#endfor

  var next = Inputs();
  if (first_token < end_token) { next = load_inputs(head, first_token, lane, column); }
  for (var token = first_token; token < end_token; token++) {
    let inputs = next;
    next = load_inputs(head, min(token + 1, end_token - 1), lane, column);
    let at = token * u.heads + head.own;
#if log_decay
#for i in ROWS
    held[i] *= exp(inputs.log_decay[i / 4 * DECAY_BY_CHANNEL][i % 4 * DECAY_BY_CHANNEL]);
#endfor
#endif
#if beta
    let value = (inputs.value - sum_over_rows(0, lane, times_state(inputs.key, held, lane))) * inputs.beta;
#else
    let value = inputs.value;
    workgroupBarrier();
#endif
#for i in ROWS
    held[i] += inputs.key[i / 4][i % 4] * value;
#if states
    if (stores && row_exists(run_start(lane, i / 4) + i % 4)) { store4_states(at * size + offsets[i], held[i], count); }
#endif
#endfor
    for (var member = 0; member < GROUP; member++) {
      var query = inputs.query;
      if (member > 0) {
        query = load_query(head, token, member, lane);
        workgroupBarrier();
      }
#for run in RUNS
      query[run] *= u.scale;
#endfor
      let sum = sum_over_rows(1, lane, times_state(query, held, lane));
      if (stores && lane < 4) { store4_y((at * GROUP + member) * u.value_size + column, sum, count); }
    }
  }

#for i in ROWS
  if (stores && row_exists(run_start(lane, i / 4) + i % 4)) { store4_state(by_slabs.quotient * size + offsets[i], held[i], count); }
#endfor
}
