// Reductions of float32 whose totals are kept in float64, so that they neither overflow nor gather
// rounding errors: prefix sums, products, log-sum-exp and norms.
#ifndef LN_CPU_REDUCE_KERNELS_FLOAT64_TOTALS_H
#define LN_CPU_REDUCE_KERNELS_FLOAT64_TOTALS_H

#include "device/jobs/norm.h"

// Adds each of `x` to its total, and writes that to `y`.
void ln_add_to_totals(float *y, double *totals, const float *x, size_t count);

// One total for each line, none of which is empty. A product takes its factors in order.
void ln_multiply_lines(double *totals, const float *x, ln_lines lines);
void ln_log_sum_exp_lines(double *totals, const float *x, ln_lines lines);

// Divides each line by the sum of its magnitudes, or by the root of the sum of its squares; one of
// zeros stays so. `y` may be `x`. `norms` is room for `lines.inner`.
void ln_lp_norm_f32(float *y, const float *x, ln_lines lines, bool is_euclidean, double *norms);

// Does the job to one pixel's channels, in place. `squares` is room for as many.
void ln_normalize_response(const ln_response_norm_job *job, double *x, double *squares,
                           size_t channels);

#endif
