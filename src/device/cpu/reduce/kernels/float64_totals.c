// Plain loops that accumulate float32 in float64. They take several lines side by side, so that the
// compiler can vectorise them without changing the order of any sum.
#include "device/cpu/reduce/kernels/float64_totals.h"

#include "core/memory.h"
#include "device/cpu/vector/math64.h"

void ln_add_to_totals(float *restrict y, double *restrict totals, const float *restrict x,
                      size_t count) {
  for (size_t i = 0; i < count; i++) y[i] = (float)(totals[i] += x[i]);
}

// Four lines that are read side by side, one in each lane. Past the last line, that one repeats.
typedef struct {
  const float *starts[4];
  size_t count, step, end;
} line_group;

LN_INLINE line_group group_from(const float *x, ln_lines lines, size_t first) {
  line_group group = {.count = ln_min(4, lines.outer * lines.inner - first),
                      .step = lines.inner,
                      .end = lines.length * lines.inner};
  LN_EACH (i, 4) group.starts[i] = x + ln_line_start(lines, first + ln_min(i, group.count - 1));
  return group;
}

LN_INLINE f32x4 load_across(const line_group *group, size_t at) {
  const float *const *starts = group->starts;
  return (f32x4){starts[0][at], starts[1][at], starts[2][at], starts[3][at]};
}

static LN_NOINLINE void multiply_group(double *totals, const float *x, ln_lines lines,
                                       size_t first) {
  const line_group group = group_from(x, lines, first);
  f64x2 products[2] = {{1, 1}, {1, 1}};
  for (size_t at = 0; at < group.end; at += group.step) {
    f32x4 factors = load_across(&group, at);
    products[0] *= f64x2_from_low(factors);
    products[1] *= f64x2_from_high(factors);
  }
  memcpy(totals + first, products, group.count * sizeof *totals);
}

void ln_multiply_lines(double *totals, const float *x, ln_lines lines) {
  for (size_t i = 0; i < lines.outer * lines.inner; i += 4) multiply_group(totals, x, lines, i);
}

static LN_NOINLINE void log_sum_exp_group(double *totals, const float *x, ln_lines lines,
                                          size_t first) {
  const line_group group = group_from(x, lines, first);
  f32x4 largest = f32x4_splat(-INFINITY);
  for (size_t at = 0; at < group.end; at += group.step)
    largest = f32x4_max(largest, load_across(&group, at));
  const f32x4 shift = (f32x4)((i32x4)largest & (f32x4_abs(largest) < INFINITY));
  f64x2 sums[2] = {0};
  for (size_t at = 0; at < group.end; at += group.step) {
    f32x4 next = load_across(&group, at);
    sums[0] += f64x2_exp(f64x2_from_low(next) - f64x2_from_low(shift));
    sums[1] += f64x2_exp(f64x2_from_high(next) - f64x2_from_high(shift));
  }
  for (size_t i = 0; i < group.count; i++) totals[first + i] = largest[i] + log(sums[i / 2][i % 2]);
}

void ln_log_sum_exp_lines(double *totals, const float *x, ln_lines lines) {
  for (size_t i = 0; i < lines.outer * lines.inner; i += 4) log_sum_exp_group(totals, x, lines, i);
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

void ln_lp_norm_f32(float *y, const float *x, ln_lines lines, bool is_euclidean, double *norms) {
  const size_t size = lines.length * lines.inner;
  for (size_t at = 0; at < lines.outer * size; at += size) {
    if (lines.inner == 1) {
      normalize_row(y + at, x + at, size, is_euclidean);
    } else {
      normalize_columns(y + at, x + at, lines, is_euclidean, norms);
    }
  }
}

void ln_normalize_response(const ln_response_norm_job *job, double *restrict x,
                           double *restrict squares, size_t channels) {
  const double bias = job->bias, scale = job->scale, power = job->power;
  for (size_t i = 0; i < channels; i++) squares[i] = x[i] * x[i];
  for (size_t far = 1; far <= ln_min(job->before, channels); far++) {
    for (size_t i = far; i < channels; i++) squares[i] += x[i - far] * x[i - far];
  }
  for (size_t far = 1; far <= ln_min(job->after, channels); far++) {
    for (size_t i = far; i < channels; i++) squares[i - far] += x[i] * x[i];
  }
  if (power != 0.75) {
    LN_SCALAR for (size_t i = 0; i < channels; i++) x[i] /= pow(bias + scale * squares[i], power);
    return;
  }
  for (size_t i = 0; i < channels; i++) {
    double base = bias + scale * squares[i];
    x[i] /= sqrt(base * sqrt(base));
  }
}
