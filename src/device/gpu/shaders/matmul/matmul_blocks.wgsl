// What matmul_tiles.wgsl and matmul_rows.wgsl share: the 4 by 4 block of multiply-adds. They
// compute a batch of matmuls [u.m, u.k] by [u.k, u.n].
//
// The shader that includes one of them says where the operands come from and where the result goes:
//   fn row_of_a(batch: i32, row: i32) -> RowOfA           any type; worked out once for a row
//   fn load_from_a(row: RowOfA, k: i32) -> vec4f          four along k
//   fn column_of_b(batch: i32, column: i32) -> ColumnOfB  any type; worked out once for a column
//   fn fetch_from_b(column: ColumnOfB, k: i32) -> StoredB four along k if B_ALONG_K, or else along n
//   fn decode_from_b(column: ColumnOfB, k: i32, stored: StoredB) -> vec4f
//   fn finish(batch: i32, row: i32, column: i32, sums: vec4f)   four columns
// A fetch does no arithmetic on what it loads, since that would wait for the load to arrive.
// A vec4 starts at a multiple of 4 within the matrix. What it holds past the edge may be anything.
#include tile_position

// Clears all but the first `count`. Multiplying by zero would not do, as they may be infinite.
fn first_of(values: vec4f, count: i32) -> vec4f {
  return select(vec4f(), values, vec4i(0, 1, 2, 3) < vec4i(count));
}

// The rows of a block of B, from four vec4s as they lie in memory.
fn as_rows(block: mat4x4f) -> mat4x4f {
#if B_ALONG_K
  return transpose(block);
#else
  return block;
#endif
}

fn add_row(sums: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
  return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sums))));
}
