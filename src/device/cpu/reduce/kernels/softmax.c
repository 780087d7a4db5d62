// Softmax in three passes: the maximum, the exponentials of the differences from it with their sum,
// and the division. Along an axis that is not the innermost, four neighbouring lines share a
// vector.
#include "device/cpu/reduce/kernels/softmax.h"

#include <assert.h>

#include "core/threads.h"
#include "device/cpu/vector/math.h"

LN_NOINLINE float ln_row_largest(const float *x, size_t count) {
  f32x4 a = f32x4_splat(-INFINITY), b = a, c = a, d = a;
  size_t i = 0;
  for (; i + 16 <= count; i += 16) {
    a = f32x4_max(a, f32x4_load(x + i));
    b = f32x4_max(b, f32x4_load(x + i + 4));
    c = f32x4_max(c, f32x4_load(x + i + 8));
    d = f32x4_max(d, f32x4_load(x + i + 12));
  }
  for (; i < count; i += 4) a = f32x4_max(a, f32x4_load_part(x + i, count - i));
  return f32x4_largest(f32x4_max(f32x4_max(a, b), f32x4_max(c, d)));
}

LN_NOINLINE float ln_row_exp(const float *x, float *y, size_t count, float largest) {
  const f32x4 shift = f32x4_splat(largest);
  f32x4 pair[2] = {0}, totals[2];
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    f32x4 powers[2];
    f32x4_load_pair(x + i, powers);
    LN_EACH (v, 2) pair[v] += powers[v] = f32x4_exp_nonpositive(powers[v] - shift);
    f32x4_store_pair(y + i, powers[0], powers[1]);
  }
  f32x4_store_pair(totals, pair[0], pair[1]);
  f32x4 sums = totals[0] + totals[1];
  for (; i < count; i += 4) {
    f32x4 power = f32x4_exp_nonpositive(f32x4_load_part(x + i, count - i) - shift);
    f32x4_store_part(y + i, power, count - i);
    sums += (f32x4)((i32x4)power & ((i32x4){0, 1, 2, 3} < i32x4_splat((int32_t)(count - i))));
  }
  return f32x4_sum(sums);
}

LN_NOINLINE void ln_row_scale(const float *x, float *y, size_t count, float factor) {
  size_t i = 0;
  for (f32x4 pair[2]; i + 8 <= count; i += 8) {
    f32x4_load_pair(x + i, pair);
    f32x4_store_pair(y + i, pair[0] * factor, pair[1] * factor);
  }
  for (; i < count; i += 4)
    f32x4_store_part(y + i, f32x4_load_part(x + i, count - i) * factor, count - i);
}

// Two subtractions, because the sum of a large shift and a small one would lose the small one.
static LN_NOINLINE void row_subtract(const float *x, float *y, size_t count, float large,
                                     float small) {
  for (size_t i = 0; i < count; i += 4) {
    f32x4_store_part(y + i, f32x4_load_part(x + i, count - i) - large - small, count - i);
  }
}

// A sum of exponentials without those of the largest scores, which are 1 and would round the others
// away. The logarithm of a likely class is made of those others.
typedef struct {
  f32x4 others;
  i32x4 ones;
} split_sum;

LN_INLINE void add_exp(split_sum *sum, f32x4 shifted) {
  i32x4 is_largest = shifted == 0;
  sum->others += (f32x4)((i32x4)f32x4_exp_nonpositive(shifted) & ~is_largest);
  sum->ones -= is_largest;
}

static float log_of(float others, int32_t ones) {
  return (float)log1p((double)others + (ones - 1));
}

static LN_NOINLINE float row_log_sum(const float *x, size_t count, float largest) {
  split_sum sum = {0};
  size_t i = 0;
  for (; i + 4 <= count; i += 4) add_exp(&sum, f32x4_load(x + i) - largest);
  if (i < count) {
    i32x4 within = (i32x4){0, 1, 2, 3} < i32x4_splat((int32_t)(count - i));
    add_exp(&sum, f32x4_select(within, f32x4_load_part(x + i, count - i) - largest,
                               f32x4_splat(-INFINITY)));
  }
  return log_of(f32x4_sum(sum.others), __builtin_reduce_add(sum.ones));
}

static void softmax_rows(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_softmax *work = context;
  size_t length = work->length;
  for (size_t row = begin; row < end; row++) {
    const float *x = (const float *)work->x + row * length;
    float *y = (float *)work->y + row * length;
    float largest = ln_row_largest(x, length);
    if (work->logarithm) {
      row_subtract(x, y, length, largest, row_log_sum(x, length, largest));
    } else {
      ln_row_scale(y, y, length, 1 / ln_row_exp(x, y, length, largest));
    }
  }
}

// Up to four neighbouring columns, one in each lane.
static LN_NOINLINE void softmax_lanes(const ln_softmax *work, size_t first, size_t lanes) {
  const float *x = (const float *)work->x + first;
  float *y = (float *)work->y + first;
  size_t step = work->inner, end = work->length * step;
  bool logarithm = work->logarithm;
  f32x4 largest = f32x4_splat(-INFINITY), sums = f32x4_splat(0);
  for (size_t i = 0; i < end; i += step)
    largest = f32x4_max(largest, f32x4_load_part(x + i, lanes));
  split_sum split = {0};
  for (size_t i = 0; i < end; i += step) {
    f32x4 value = f32x4_load_part(x + i, lanes) - largest;
    if (logarithm) {
      add_exp(&split, value);
    } else {
      sums += value = f32x4_exp_nonpositive(value);
    }
    f32x4_store_part(y + i, value, lanes);
  }
  f32x4 factor = logarithm ? ln_k.one : ln_k.one / sums, offset = f32x4_splat(0);
  for (size_t lane = 0; logarithm && lane < lanes; lane++)
    offset[lane] = -log_of(split.others[lane], split.ones[lane]);
  for (size_t i = 0; i < end; i += step) {
    f32x4_store_part(y + i, f32x4_madd(f32x4_load_part(y + i, lanes), factor, offset), lanes);
  }
}

static void softmax_columns(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_softmax *work = context;
  size_t groups = ln_ceil_div(work->inner, 4);
  for (size_t item = begin; item < end; item++) {
    size_t column = item % groups * 4;
    softmax_lanes(work, item / groups * work->length * work->inner + column,
                  ln_min(4, work->inner - column));
  }
}

void ln_softmax_f32(const ln_softmax *softmax) {
  assert(softmax->outer && softmax->length && softmax->inner);
  uint64_t length = softmax->length;
  if (softmax->inner == 1) {
    ln_parallel(softmax->outer, 2 * length + 40, softmax_rows, softmax);
  } else {
    ln_parallel(softmax->outer * ln_ceil_div(softmax->inner, 4), 10 * length + 20, softmax_columns,
                softmax);
  }
}
