// The operands and the epilogue of float and n-bit matmuls: y = stages(a * b), for u.n of y's u.width
// columns from u.first_column on. `b` starts at that column. The axes of a's and b's strides are
// that of their vec4s, the matrix's other one, and then the batch's.
#if ROWS
#include matmul_rows
#elif INT8_ACTIVATIONS
#include matmul_int8_activations
#else
#include matmul_tiles
#endif

#if !INT8_ACTIVATIONS
alias RowOfA = i32;

fn row_of_a(batch: i32, row: i32) -> RowOfA {
  var start = row * u.a_strides.near.y;
  if (u.batches > 1) { start += index_a(place_of(batch)); }
  return start;
}

fn load_from_a(row: RowOfA, k: i32) -> vec4f {
  return unpack4_a(fetch4_a(row + k * step_of_a(), step_of_a()));
}
#endif

#if BITS
#include matmul_nbits

fn column_of_b(batch: i32, column: i32) -> ColumnOfB { return quantized_column(column, u.first_column + column); }
#else
// An 8-bit B has a zero point and a scale for each column.
struct ColumnOfB { start: i32, zero: f32, scale: f32 }
alias StoredB = b_packed4;

fn column_of_b(batch: i32, column: i32) -> ColumnOfB {
  var start = column * select(step_of_b(), u.b_strides.near.y, B_ALONG_K != 0);
  if (u.batches > 1) { start += index_b(place_of(batch)); }
#if b_FLOAT
  return ColumnOfB(start, 0, 1);
#else
  let own = u.first_column + column;
  return ColumnOfB(start, load_zeros(own * u.zero_step), load_scales(own * u.scale_step));
#endif
}

fn fetch_from_b(column: ColumnOfB, k: i32) -> StoredB {
  return fetch4_b(column.start + k * select(u.b_strides.near.y, step_of_b(), B_ALONG_K != 0), step_of_b());
}

fn decode_from_b(column: ColumnOfB, k: i32, stored: StoredB) -> vec4f {
#if b_FLOAT
  return unpack4_b(stored);
#else
  return (vec4f(unpack4_b(stored)) - column.zero) * column.scale;
#endif
}
#endif

fn finish(batch: i32, row: i32, column: i32, sums: vec4f) {
  let place = cell(batch * u.m + row, u.first_column + column);
  let index = place.near.y * u.width + place.near.x;
#if GATED
  // Columns are pairs of a gate, which goes through the stages, and the value that it multiplies.
  let gated = stages4(sums.xzxz, place) * sums.ywyw;
  store4_y(i32(u32(index) / 2), gated, min(4, u.n - column) / 2);
#else
  store4_y(index, stages4(sums, place), min(4, u.n - column));
#endif
}
