// y = stages(a * b), for u.n of y's u.width columns from u.first_column on. `b` starts at that one.
// The axes of a's and b's strides are that of their quads, the matrix's other, and the batch's.
#if ROWS
#include matmul_rows
#else
#include matmul_tiles
#endif

alias RowOfA = i32;

fn row_of_a(batch: i32, row: i32) -> RowOfA {
  return index_a(place_of(batch)) + row * u.a_strides.near.y;
}

fn quad_of_a(row: RowOfA, k: i32) -> vec4f {
#if a_VECTORS
  return load4_a(row + k);
#else
  return gather4_a(row + k * u.a_strides.near.x, u.a_strides.near.x);
#endif
}

#if BITS
#include matmul_nbits
#else
fn matrix_of_b(batch: i32) -> i32 { return index_b(place_of(batch)); }

fn quad_of_b(matrix: i32, k: i32, column: i32) -> vec4f {
#if B_ALONG_K
  let at = matrix + k * u.b_strides.near.x + column * u.b_strides.near.y;
#else
  let at = matrix + column * u.b_strides.near.x + k * u.b_strides.near.y;
#endif
#if b_VECTORS
  let quad = vec4f(load4_b(at));
#else
  let quad = vec4f(gather4_b(at, u.b_strides.near.x));
#endif
#if b_FLOAT
  return quad;
#else
  let own = u.first_column + column;
  return (quad - load_zeros(own * u.zero_step)) * load_scales(own * u.scale_step);
#endif
}
#endif

fn finish(batch: i32, row: i32, column: i32, sums: vec4f) {
  let place = cell(batch * u.m + row, u.first_column + column);
  store4_y(place.near.y * u.width + place.near.x, stages4(sums, place), min(4, u.n - column));
}
