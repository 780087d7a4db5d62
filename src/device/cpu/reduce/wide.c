// The compiler vectorises the loops over columns.
#include "device/cpu/reduce/wide.h"

#include "device/cpu/vector/simd.h"

void ln_add_to_totals(float *restrict y, double *restrict totals, const float *restrict x,
                      size_t count) {
  for (size_t i = 0; i < count; i++) y[i] = (float)(totals[i] += x[i]);
}

LN_INLINE double term_of(double x, bool is_euclidean) { return is_euclidean ? x * x : fabs(x); }

// What makes a line's norm 1.
static double factor_of(double total, bool is_euclidean) {
  return total == 0 ? 0 : 1 / (is_euclidean ? sqrt(total) : total);
}

static LN_NOINLINE void normalize_row(float *y, const float *x, size_t length, bool is_euclidean) {
  double totals[4] = {0};
  size_t at = 0;
  for (; at + 4 <= length; at += 4) {
    LN_EACH (i, 4) totals[i] += term_of(x[at + i], is_euclidean);
  }
  LN_SCALAR for (; at < length; at++) totals[0] += term_of(x[at], is_euclidean);
  double factor = factor_of(totals[0] + totals[1] + totals[2] + totals[3], is_euclidean);
  for (size_t i = 0; i < length; i++) y[i] = (float)(x[i] * factor);
}

static LN_NOINLINE void normalize_columns(float *y, const float *x, ln_lines lines,
                                          bool is_euclidean, double *restrict norms) {
  const size_t inner = lines.inner, end = lines.length * inner;
  memset(norms, 0, inner * sizeof *norms);
  for (size_t row = 0; row < end; row += inner) {
    for (size_t i = 0; i < inner; i++) norms[i] += term_of(x[row + i], is_euclidean);
  }
  LN_SCALAR for (size_t i = 0; i < inner; i++) norms[i] = factor_of(norms[i], is_euclidean);
  for (size_t row = 0; row < end; row += inner) {
    for (size_t i = 0; i < inner; i++) y[row + i] = (float)(x[row + i] * norms[i]);
  }
}

void ln_unit_norm_f32(float *y, const float *x, ln_lines lines, bool is_euclidean, double *norms) {
  const size_t size = lines.length * lines.inner;
  for (size_t at = 0; at < lines.outer * size; at += size) {
    if (lines.inner == 1) {
      normalize_row(y + at, x + at, size, is_euclidean);
    } else {
      normalize_columns(y + at, x + at, lines, is_euclidean, norms);
    }
  }
}
