// Matrix-vector kernels (GEMV) for a float32 B that is used only once, so that packing it would not
// pay. If B is [k, n], its rows are scaled and added to C. If it is [n, k], each result is a dot
// product. Both read several distant parts of B at once, which memory serves faster than one.
#include <assert.h>

#include "device/cpu/gemm/kernels/gemm.h"
#include "device/cpu/vector/simd.h"

// Rows of B that are added in one pass: `runs` of `length` neighbours, which start `apart`.
typedef struct {
  size_t runs, length, apart;
} row_set;

LN_INLINE void combine_rows(const size_t VECTORS, float *c, const float *a, const float *b,
                            size_t b_stride, row_set set) {
  f32x4 sums[8];
  LN_EACH (v, VECTORS) sums[v] = f32x4_splat(0);
  for (size_t first = 0; first < set.length; first++) {
    for (size_t i = first; i < set.runs * set.apart; i += set.apart) {
      f32x4 x = f32x4_splat(a[i]);
      const float *row = b + i * b_stride;
      LN_OPAQUE(row);
      LN_EACH (v, VECTORS) sums[v] = f32x4_madd(x, f32x4_load(row + 4 * v), sums[v]);
    }
  }
  LN_EACH (v, VECTORS) f32x4_store(c + 4 * v, f32x4_load(c + 4 * v) + sums[v]);
}

// Adds the set's rows of B, from `first` on and each times an element of A, to every row of C.
static LN_NOINLINE void add_rows(const ln_gemm *gemm, size_t b_stride, size_t first, row_set set) {
  const float *b = gemm->b + first * b_stride;
  for (size_t row = 0, n = gemm->n; row < gemm->m; row++) {
    const float *a = gemm->a + row * gemm->a_stride + first;
    float *c = gemm->c + row * gemm->c_stride;
    size_t column = 0;
    for (; column + 32 <= n; column += 32)
      combine_rows(8, c + column, a, b + column, b_stride, set);
    for (; column + 4 <= n; column += 4) combine_rows(1, c + column, a, b + column, b_stride, set);
    for (; column < n; column++) {
      for (size_t i = 0; i < set.runs * set.length; i++) {
        size_t at = i % set.runs * set.apart + i / set.runs;
        c[column] += a[at] * b[at * b_stride + column];
      }
    }
  }
}

// Memory serves a few long streams faster than one, so B is read in parts, a few rows of each in
// turn.
void ln_gemm_unpacked(const ln_gemm *gemm, size_t b_stride) {
  assert(!gemm->im2col);
  enum { STREAMS = 4, LENGTH = 2 };
  for (size_t row = 0; row < gemm->m; row++)
    memset(gemm->c + row * gemm->c_stride, 0, gemm->n * sizeof(float));
  const size_t apart = gemm->k / STREAMS, rest = gemm->k % STREAMS;
  for (size_t i = 0; i < apart; i += LENGTH)
    add_rows(gemm, b_stride, i,
             (row_set){.runs = STREAMS, .length = ln_min(LENGTH, apart - i), .apart = apart});
  if (rest)
    add_rows(gemm, b_stride, gemm->k - rest, (row_set){.runs = 1, .length = rest, .apart = rest});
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
  assert(!gemm->im2col);
  enum { CALL_FLOATS = 64 * 1024 };
  const size_t width = 4 * ln_max(CALL_FLOATS / 4 / (gemm->k + 1), 1);
  for (size_t column = 0; column < gemm->n; column += width) {
    dot_rows(gemm, b_stride, column, ln_min(width, gemm->n - column));
  }
}
