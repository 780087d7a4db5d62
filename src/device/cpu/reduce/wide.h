// Rows of float32 that meet totals in float64, which neither overflow nor gather rounding.
#ifndef LN_CPU_WIDE_H
#define LN_CPU_WIDE_H

#include "device/jobs/reduce.h"

// Adds each of `x` to its total, and writes that to `y`.
void ln_add_to_totals(float *y, double *totals, const float *x, size_t count);

// Divides each line by the sum of its magnitudes, or by the root of the sum of its squares; one of
// zeros stays so. `y` may be `x`. `norms` is room for `lines.inner`.
void ln_unit_norm_f32(float *y, const float *x, ln_lines lines, bool is_euclidean, double *norms);

#endif
