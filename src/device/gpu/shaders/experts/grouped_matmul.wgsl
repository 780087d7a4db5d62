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
fn load_from_a(row: RowOfA, k: i32) -> vec4f { return load4_a(row + k); }
fn expert_of_batch(batch: i32) -> i32 { return expert_of(max(choice_at(batch, 0), 0)); }

#if WHOLE_WORDS
#include matmul_nbits

fn column_of_b(batch: i32, column: i32) -> ColumnOfB {
  let own = expert_of_batch(batch) * u.n + column;
  return quantized_column(own, own);
}
#elif BITS
// Any other columns of bit fields, each of which starts a byte. The zero points are bit fields too.
const FIELD = (1u << BITS) - 1u;
struct ColumnOfB { byte: i32, first_scale: i32, zeros_byte: i32, zero_bit: i32 }
struct StoredB { words: vec2u, scale: u32, zeros: vec2u }

fn bytes_of(fields: i32) -> i32 { return (fields * BITS + 7) >> 3u; }

fn column_of_b(batch: i32, column: i32) -> ColumnOfB {
  let expert = expert_of_batch(batch);
  let own = expert * u.n + column;
  var found = ColumnOfB(own * bytes_of(u.k), own * u.blocks, own * bytes_of(u.blocks), 0);
#if zeros
  if (u.zeros_by_column != 0) {
    found.zeros_byte = expert * bytes_of(u.n);
    found.zero_bit = column * BITS;
  }
#endif
  return found;
}

// Where the weight at k lies, and its zero point: a byte, and a bit of that.
fn weight_position(column: ColumnOfB, k: i32) -> vec2i {
  return vec2i(column.byte + ((k * BITS) >> 3u), (k * BITS) & 7);
}

fn zero_position(column: ColumnOfB, k: i32) -> vec2i {
  let bit = column.zero_bit + (k >> u32(u.block_log)) * BITS;
  return vec2i(column.zeros_byte + (bit >> 3u), bit & 7);
}

fn fetch_from_b(column: ColumnOfB, k: i32) -> StoredB {
  let at = weight_position(column, k);
  var stored = StoredB();
  stored.words.x = fetch_b(at.x >> 2u);
  if ((at.x & 3) * 8 + at.y + 4 * BITS > 32) { stored.words.y = fetch_b((at.x >> 2u) + 1); }
  stored.scale = fetch_scales(column.first_scale + (k >> u32(u.block_log)));
#if zeros
  let zero = zero_position(column, k);
  stored.zeros.x = fetch_zeros(zero.x);
  if (8 % BITS != 0) { stored.zeros.y = fetch_zeros(zero.x + 1); }
#endif
  return stored;
}

fn decode_from_b(column: ColumnOfB, k: i32, stored: StoredB) -> vec4f {
  let at = weight_position(column, k);
  let shift = u32((at.x & 3) * 8 + at.y);
  let bits = (stored.words.x >> shift) | (stored.words.y << (32u - shift));
  let fields = (vec4u(bits) >> (vec4u(0, 1, 2, 3) * BITS)) & vec4u(FIELD);
#if zeros
  let zero_at = zero_position(column, k);
  let pair = unpack_zeros(stored.zeros.x, zero_at.x) | (unpack_zeros(stored.zeros.y, zero_at.x + 1) << 8u);
  let zero = (pair >> u32(zero_at.y)) & FIELD;
#else
  let zero = 1u << (BITS - 1);
#endif
  return (vec4f(fields) - f32(zero)) * unpack_scales(stored.scale, column.first_scale + (k >> u32(u.block_log)));
}
#else
alias ColumnOfB = i32;
alias StoredB = b_packed4;

fn column_of_b(batch: i32, column: i32) -> ColumnOfB {
  return expert_of_batch(batch) * u.n * u.k + column * select(1, u.k, B_ALONG_K != 0);
}

fn fetch_from_b(column: ColumnOfB, k: i32) -> StoredB {
  return fetch4_b(column + k * select(u.n, 1, B_ALONG_K != 0), 1);
}

fn decode_from_b(column: ColumnOfB, k: i32, stored: StoredB) -> vec4f { return unpack4_b(stored); }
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
