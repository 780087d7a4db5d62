// Normalises each row in three passes while it is in cache: for the mean, for the variance about
// that mean, and to scale and shift. Threads take different rows.
#include "device/cpu/reduce/kernels/layer_norm.h"

#include <assert.h>

#include "core/threads.h"
#include "device/cpu/vector/simd.h"

// Longer rows are summed in pieces, so that rounding errors do not grow with their length.
enum { PIECE = 4096 };

static LN_NOINLINE void add_rows(const float *a, const float *b, float *sum, size_t count) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4) f32x4_store(sum + i, f32x4_load(a + i) + f32x4_load(b + i));
  for (; i < count; i++) sum[i] = a[i] + b[i];
}

LN_INLINE f32x4 accumulate(f32x4 total, f32x4 x, f32x4 mean, bool squared) {
  return squared ? f32x4_madd(x - mean, x - mean, total) : total + x;
}

// The mean of x, or of (x - mean)^2.
LN_INLINE float moment(const float *x, size_t count, float mean, bool squared) {
  f32x4 center = f32x4_splat(mean);
  double total = 0;
  for (size_t i = 0; i < count;) {
    size_t end = ln_min(count, i + PIECE);
    f32x4 sums[4] = {0};
    for (; i + 16 <= end; i += 16) {
      LN_EACH (j, 4) {
        sums[j] = accumulate(sums[j], f32x4_load(x + i + 4 * j), center, squared);
      }
    }
    for (; i + 4 <= end; i += 4) sums[0] = accumulate(sums[0], f32x4_load(x + i), center, squared);
    for (; i < end; i++) total += squared ? (x[i] - mean) * (x[i] - mean) : x[i];
    total += f32x4_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  return (float)(total / (double)count);
}

static LN_NOINLINE float mean_of(const float *x, size_t count) {
  return moment(x, count, 0, false);
}

static LN_NOINLINE float variance_of(const float *x, size_t count, float mean) {
  return moment(x, count, mean, true);
}

static LN_NOINLINE void standardize(const float *x, float *y, size_t count, float mean,
                                    float factor, const float *scale, const float *shift) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    f32x4 value = (f32x4_load(x + i) - mean) * factor;
    if (scale) value *= f32x4_load(scale + i);
    if (shift) value += f32x4_load(shift + i);
    f32x4_store(y + i, value);
  }
  for (; i < count; i++) {
    float value = (x[i] - mean) * factor * (scale ? scale[i] : 1);
    y[i] = shift ? value + shift[i] : value;
  }
}

static const float *row_of(ln_norm_operand operand, size_t row) {
  return operand.data ? (const float *)operand.data + row * operand.stride : NULL;
}

static void normalize_rows(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_layer_norm *work = context;
  size_t count = work->columns;
  for (size_t row = begin; row < end; row++) {
    const float *x = (const float *)work->x + row * count;
    if (work->skip.data) {
      float *sum = (float *)work->sum + row * count;
      add_rows(x, row_of(work->skip, row), sum, count);
      if (work->bias.data) add_rows(sum, row_of(work->bias, row), sum, count);
      x = sum;
    }
    float mean = work->centered ? mean_of(x, count) : 0;
    float factor = 1 / sqrtf(variance_of(x, count, mean) + work->epsilon);
    standardize(x, (float *)work->y + row * count, count, mean, factor, row_of(work->scale, row),
                row_of(work->shift, row));
    if (work->mean) ((float *)work->mean)[row] = mean;
    if (work->inverse_deviation) ((float *)work->inverse_deviation)[row] = factor;
  }
}

void ln_layer_norm_f32(const ln_layer_norm *norm) {
  assert(!norm->bias.data || norm->skip.data);
  assert(!norm->skip.data || norm->sum);
  ln_parallel(norm->rows, norm->columns + 60, normalize_rows, norm);
}
