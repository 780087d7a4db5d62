// A float64 matmul in tiles of 4x4, and a 64-bit integer one by plain dot products. Neither packs
// its inputs, since models seldom spend time here.
#include "device/cpu/gemm/kernels/gemm_64bit.h"

#include <assert.h>

#include "core/memory.h"
#include "device/cpu/vector/simd.h"

enum { ROWS = 4, COLUMNS = 4 };

// A tile's rows and columns past the matrix's edge repeat the last.
static LN_NOINLINE void gemm_f64_4x4(const ln_gemm_64bit *gemm, size_t row, size_t column) {
  const double *a[ROWS], *b[COLUMNS];
  size_t rows[ROWS], columns[COLUMNS];
  LN_EACH (r, ROWS) {
    rows[r] = ln_min(row + r, gemm->m - 1);
    a[r] = (const double *)gemm->a + (ptrdiff_t)rows[r] * gemm->a_stride;
  }
  LN_EACH (j, COLUMNS) {
    columns[j] = ln_min(column + j, gemm->n - 1);
    b[j] = (const double *)gemm->b + (ptrdiff_t)columns[j] * gemm->b_column_stride;
  }
  f64x2 sums[ROWS][COLUMNS / 2] = {0};
  for (ptrdiff_t i = 0; i < (ptrdiff_t)gemm->k; i++) {
    ptrdiff_t at = i * gemm->b_row_stride;
    LN_EACH (v, COLUMNS / 2) {
      f64x2 weights = {b[2 * v][at], b[2 * v + 1][at]};
      LN_EACH (r, ROWS) sums[r][v] += a[r][i] * weights;
    }
  }
  LN_EACH (r, ROWS) {
    double *c = (double *)gemm->c + rows[r] * gemm->c_stride;
    LN_EACH (j, COLUMNS) c[columns[j]] = sums[r][j / 2][j % 2];
  }
}

static LN_NOINLINE void gemm_u64_row(const ln_gemm_64bit *gemm, size_t row) {
  const uint64_t *a = (const uint64_t *)gemm->a + (ptrdiff_t)row * gemm->a_stride;
  for (size_t column = 0; column < gemm->n; column++) {
    const uint64_t *b = (const uint64_t *)gemm->b + (ptrdiff_t)column * gemm->b_column_stride;
    uint64_t sum = 0;
    LN_SCALAR for (ptrdiff_t i = 0; i < (ptrdiff_t)gemm->k; i++) sum +=
        a[i] * b[i * gemm->b_row_stride];
    ((uint64_t *)gemm->c)[row * gemm->c_stride + column] = sum;
  }
}

void ln_gemm_64bit_run(const ln_gemm_64bit *gemm) {
  assert(ln_type_size(gemm->type) == 8);
  if (gemm->type != LN_FLOAT64) {
    for (size_t row = 0; row < gemm->m; row++) gemm_u64_row(gemm, row);
    return;
  }
  for (size_t column = 0; column < gemm->n; column += COLUMNS) {
    for (size_t row = 0; row < gemm->m; row += ROWS) gemm_f64_4x4(gemm, row, column);
  }
}
