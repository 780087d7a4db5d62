// Products with a B that is read where it lies, once for each row of A.
#include "device/cpu/gemm/gemm.h"
#include "device/cpu/vector/simd.h"

LN_INLINE void combine_rows(const size_t VECTORS, float *c, const float *a, const float *b,
                            size_t b_stride, size_t k) {
  f32x4 sums[8];
  LN_EACH (v, VECTORS) sums[v] = f32x4_splat(0);
  for (size_t i = 0; i < k; i++) {
    f32x4 x = f32x4_splat(a[i]);
    LN_EACH (v, VECTORS) sums[v] = f32x4_madd(x, f32x4_load(b + i * b_stride + 4 * v), sums[v]);
  }
  LN_EACH (v, VECTORS) f32x4_store(c + 4 * v, f32x4_load(c + 4 * v) + sums[v]);
}

// Adds `k` rows of B, each times an element of `a`, to `c`.
static LN_NOINLINE void add_rows(float *c, const float *a, const float *b, size_t b_stride,
                                 size_t k, size_t n) {
  size_t column = 0;
  for (; column + 32 <= n; column += 32) combine_rows(8, c + column, a, b + column, b_stride, k);
  for (; column + 4 <= n; column += 4) combine_rows(1, c + column, a, b + column, b_stride, k);
  for (; column < n; column++) {
    for (size_t i = 0; i < k; i++) c[column] += a[i] * b[i * b_stride + column];
  }
}

void ln_gemm_unpacked(const ln_gemm *gemm, size_t b_stride) {
  // A few rows of B at a time, so that it is read in nearly the order in which it lies.
  enum { DEPTH = 16 };
  for (size_t row = 0; row < gemm->m; row++)
    memset(gemm->c + row * gemm->c_stride, 0, gemm->n * sizeof(float));
  for (size_t i = 0; i < gemm->k; i += DEPTH) {
    for (size_t row = 0; row < gemm->m; row++) {
      add_rows(gemm->c + row * gemm->c_stride, gemm->a + row * gemm->a_stride + i,
               gemm->b + i * b_stride, b_stride, ln_min(DEPTH, gemm->k - i), gemm->n);
    }
  }
}

// The dot products of ROWS rows of A with four rows of B.
LN_INLINE void dot_tile(const size_t ROWS, const ln_gemm *gemm, size_t row, const float *const b[4],
                        const size_t columns[4]) {
  const size_t k = gemm->k;
  const float *a[2];
  f32x4 sums[2][4] = {0};
  LN_EACH (r, ROWS) a[r] = gemm->a + (row + r) * gemm->a_stride;
  size_t i = 0;
  for (; i + 4 <= k; i += 4) {
    LN_EACH (j, 4) {
      f32x4 y = f32x4_load(b[j] + i);
      LN_EACH (r, ROWS) sums[r][j] = f32x4_madd(f32x4_load(a[r] + i), y, sums[r][j]);
    }
  }
  LN_EACH (r, ROWS) {
    f32x4_transpose(sums[r]);
    f32x4 total = (sums[r][0] + sums[r][1]) + (sums[r][2] + sums[r][3]);
    for (size_t at = i; at < k; at++)
      total += f32x4_splat(a[r][at]) * (f32x4){b[0][at], b[1][at], b[2][at], b[3][at]};
    LN_EACH (j, 4) gemm->c[(row + r) * gemm->c_stride + columns[j]] = total[j];
  }
}

// Columns [first, first + n) of C.
static LN_NOINLINE void dot_rows(const ln_gemm *gemm, size_t b_stride, size_t first, size_t n) {
  // Neighbouring rows read side by side would look like no stream to the prefetcher.
  const size_t apart = ln_ceil_div(n, 4);
  for (size_t column = 0; column < apart; column++) {
    const float *b[4];
    size_t columns[4], row = 0;
    LN_EACH (j, 4) {
      columns[j] = first + ln_min(column + j * apart, n - 1);
      b[j] = gemm->b + columns[j] * b_stride;
    }
    for (; row + 2 <= gemm->m; row += 2) dot_tile(2, gemm, row, b, columns);
    if (row < gemm->m) dot_tile(1, gemm, row, b, columns);
  }
}

void ln_gemm_unpacked_transposed(const ln_gemm *gemm, size_t b_stride) {
  enum { CALL_FLOATS = 64 * 1024 };
  const size_t width = 4 * ln_max(CALL_FLOATS / 4 / (gemm->k + 1), 1);
  for (size_t column = 0; column < gemm->n; column += width) {
    dot_rows(gemm, b_stride, column, ln_min(width, gemm->n - column));
  }
}
