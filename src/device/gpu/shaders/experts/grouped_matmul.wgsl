// y[choice] = a[choice / u.choices_per_row] * b[expert] + bias[expert]; see ln_grouped_matmul_job.
// A batch is one choice, or u.m sorted ones that share their expert.
#include choices
#if ROWS
#include matmul_rows

fn choice_at(batch: i32, row: i32) -> i32 { return batch; }
#else
#include matmul_tiles

fn choice_at(batch: i32, row: i32) -> i32 { return load_sorted(batch * u.m + row); }
fn begin_batch(batch: i32) -> i32 { return select(u.k, 0, choice_at(batch, 0) < 0); }
#endif

alias RowOfA = i32;

fn row_of_a(batch: i32, row: i32) -> RowOfA { return max(choice_at(batch, row), 0) / u.choices_per_row * u.k; }
fn quad_of_a(row: RowOfA, k: i32) -> vec4f { return load4_a(row + k); }
fn matrix_of_b(batch: i32) -> i32 { return expert_of(max(choice_at(batch, 0), 0)); }

#if BITS
const FIELD = (1u << BITS) - 1u;

fn bytes_of(fields: i32) -> i32 { return (fields * BITS + 7) / 8; }

fn zero_of(expert: i32, column: i32, block: i32) -> u32 {
#if zeros
  let by_column = u.zeros_by_column != 0;
  let start = select((expert * u.n + column) * bytes_of(u.blocks), expert * bytes_of(u.n), by_column);
  let bit = select(block, column, by_column) * BITS;
  let at = start + bit / 8;
  return ((load_zeros(at) | (load_zeros(at + 1) << 8u)) >> u32(bit % 8)) & FIELD;
#else
  return 1u << (BITS - 1);
#endif
}

fn quad_of_b(expert: i32, k: i32, column: i32) -> vec4f {
  let own = expert * u.n + column;
  let byte = own * bytes_of(u.k) + k * BITS / 8;
  let shift = u32(byte % 4 * 8 + k * BITS % 8);
  var bits = load_b(byte / 4) >> shift;
  if (shift + 4 * BITS > 32u) { bits |= load_b(byte / 4 + 1) << (32u - shift); }
  let fields = (vec4u(bits) >> (vec4u(0, 1, 2, 3) * BITS)) & vec4u(FIELD);
  let block = k >> u32(u.block_log);
  return (vec4f(fields) - f32(zero_of(expert, column, block))) * load_scales(own * u.blocks + block);
}
#elif B_ALONG_K
fn quad_of_b(expert: i32, k: i32, column: i32) -> vec4f { return load4_b((expert * u.n + column) * u.k + k); }
#else
fn quad_of_b(expert: i32, k: i32, column: i32) -> vec4f { return load4_b((expert * u.k + k) * u.n + column); }
#endif

fn finish(batch: i32, row: i32, column: i32, sums: vec4f) {
  let choice = choice_at(batch, row);
  if (choice < 0) { return; }
#if fault
  let stated = stated_choice(choice);
  if (stated.y != 0u || stated.x >= u32(u.experts)) { report(stated); }
#endif
  var result = sums;
#if bias
  result += load4_bias(expert_of(choice) * u.n + column);
#endif
  store4_y(choice * u.n + column, result, min(4, u.n - column));
}
