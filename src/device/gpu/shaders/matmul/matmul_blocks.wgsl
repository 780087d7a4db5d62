// Matmuls are made of blocks of 4 by 4. Each of a block's four vectors is one of its rows.

// Zeros past the end of k, where what lies in memory may be infinite.
fn within_k(quad: vec4f, k: i32) -> vec4f {
  return select(vec4f(), quad, vec4i(0, 1, 2, 3) < vec4i(u.k - k));
}

// One of the four quads of B's block at (k, column), as it lies in memory. as_rows takes all four.
fn part_of_block(matrix: i32, k: i32, column: i32, part: i32) -> vec4f {
#if B_ALONG_K
  if (k >= u.k || column + part >= u.n) { return vec4f(); }
  return within_k(quad_of_b(matrix, k, column + part), k);
#else
  if (k + part >= u.k || column >= u.n) { return vec4f(); }
  return quad_of_b(matrix, k + part, column);
#endif
}

fn as_rows(parts: mat4x4f) -> mat4x4f {
#if B_ALONG_K
  return transpose(parts);
#else
  return parts;
#endif
}

fn add_row(sums: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
  return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sums))));
}

fn add_block(sums: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
  return mat4x4f(add_row(sums[0], a[0], b), add_row(sums[1], a[1], b), add_row(sums[2], a[2], b),
                 add_row(sums[3], a[3], b));
}
