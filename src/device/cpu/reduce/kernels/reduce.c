// Vector kernels for float32 sums and extremes. A contiguous line is reduced in four vectors.
// Strided lines are reduced side by side, in strips of 128, so that memory is read in order. The
// position of an extreme is found by a second search for its value.
#include "device/cpu/reduce/kernels/reduce.h"

#include <assert.h>

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/vector/simd.h"

// Long sums are sums of the sums of short runs, which keeps their rounding error small.
enum { ROW_RUN = 2048, COLUMN_RUN = 64, STRIP = 128 };

LN_INLINE float identity(ln_reduction kind) {
  return kind == LN_REDUCE_MAX ? -INFINITY : kind == LN_REDUCE_MIN ? INFINITY : 0;
}

LN_INLINE f32x4 absorb(ln_reduction kind, f32x4 total, f32x4 x) {
  switch (kind) {
    case LN_REDUCE_SUM: return total + x;
    case LN_REDUCE_SQUARES: return f32x4_madd(x, x, total);
    // All bits set is a NaN, which then stays.
    case LN_REDUCE_MAX: return (f32x4)((i32x4)f32x4_max(total, x) | (x != x));
    default: return (f32x4)((i32x4)f32x4_min(total, x) | (x != x));
  }
}

LN_INLINE f32x4 merge(ln_reduction kind, f32x4 a, f32x4 b) {
  return absorb(kind == LN_REDUCE_SQUARES ? LN_REDUCE_SUM : kind, a, b);
}

// Reduces `rows` rows of 16 numbers into 16 totals.
LN_INLINE void reduce_tile(ln_reduction kind, float *totals, const float *x, size_t rows,
                           size_t stride) {
  f32x4 run[4];
  LN_EACH (v, 4) run[v] = f32x4_splat(identity(kind));
  for (; rows--; x += stride) {
    LN_EACH (v, 4) run[v] = absorb(kind, run[v], f32x4_load(x + 4 * v));
  }
  LN_EACH (v, 4) {
    f32x4_store(totals + 4 * v, merge(kind, f32x4_load(totals + 4 * v), run[v]));
  }
}

// Reduces `rows` rows of one number.
LN_INLINE f32x4 reduce_column(ln_reduction kind, f32x4 total, const float *x, size_t rows,
                              size_t stride) {
  for (; rows--; x += stride) total = absorb(kind, total, f32x4_splat(*x));
  return total;
}

LN_INLINE float reduce_row(ln_reduction kind, const float *x, size_t length) {
  f32x4 total = f32x4_splat(identity(kind));
  while (length >= 16) {
    f32x4 run[4];
    LN_EACH (v, 4) run[v] = f32x4_splat(identity(kind));
    size_t rows = ln_min(length, ROW_RUN) / 16;
    reduce_tile(kind, (float *)run, x, rows, 16);
    total =
        merge(kind, total, merge(kind, merge(kind, run[0], run[1]), merge(kind, run[2], run[3])));
    x += rows * 16;
    length -= rows * 16;
  }
  for (; length >= 4; length -= 4, x += 4) total = absorb(kind, total, f32x4_load(x));
  total = merge(kind, total, LN_SHUFFLE(total, total, 2, 3, 0, 1));
  total = merge(kind, total, LN_SHUFFLE(total, total, 1, 0, 3, 2));
  return reduce_column(kind, total, x, length, 1)[0];
}

LN_INLINE void reduce_strip(ln_reduction kind, float *totals, const float *x, size_t rows,
                            size_t columns, size_t stride) {
  size_t column = 0;
  for (; column + 16 <= columns; column += 16) {
    reduce_tile(kind, totals + column, x + column, rows, stride);
  }
  for (; column + 4 <= columns; column += 4) {
    f32x4 run = f32x4_splat(identity(kind));
    for (size_t row = 0; row < rows; row++) {
      run = absorb(kind, run, f32x4_load(x + row * stride + column));
    }
    f32x4_store(totals + column, merge(kind, f32x4_load(totals + column), run));
  }
  for (; column < columns; column++) {
    f32x4 run = reduce_column(kind, f32x4_splat(identity(kind)), x + column, rows, stride);
    totals[column] = merge(kind, f32x4_splat(totals[column]), run)[0];
  }
}

#define KINDS(X) X(SUM) X(SQUARES) X(MAX) X(MIN)
#define DEFINE_KERNELS(kind)                                                                       \
  static float row_##kind(const float *x, size_t length) {                                         \
    return reduce_row(LN_REDUCE_##kind, x, length);                                                \
  }                                                                                                \
  static void strip_##kind(float *totals, const float *x, size_t rows, size_t columns,             \
                           size_t stride) {                                                        \
    reduce_strip(LN_REDUCE_##kind, totals, x, rows, columns, stride);                              \
  }
KINDS(DEFINE_KERNELS)

#define DESCRIBE(kind) [LN_REDUCE_##kind] = {row_##kind, strip_##kind},
static const struct {
  float (*row)(const float *x, size_t length);
  void (*strip)(float *totals, const float *x, size_t rows, size_t columns, size_t stride);
} kernels[] = {KINDS(DESCRIBE)};

typedef struct {
  float *values;      // one of these two
  int64_t *positions; // is set
  const float *x;
  ln_lines lines;
  ln_reduction kind;
  bool last;
} reduction;

static LN_NOINLINE size_t find(const float *x, size_t length, size_t stride, float value,
                               bool last) {
  size_t at = 0;
  if (stride == 1 && !last) {
    for (; at + 4 < length; at += 4) {
      f32x4 next = f32x4_load(x + at);
      if (__builtin_reduce_or((next == value) | (next != next))) break;
    }
  }
  for (; at < length - 1; at++) {
    float next = x[(last ? length - 1 - at : at) * stride];
    if (next == value || next != next) break;
  }
  return last ? length - 1 - at : at;
}

static void reduce_strips(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const reduction *work = context;
  size_t length = work->lines.length, inner = work->lines.inner, across = ln_ceil_div(inner, STRIP);
  for (size_t at = begin; at < end; at++) {
    size_t outer = at / across, column = at % across * STRIP, first = outer * inner + column;
    size_t columns = ln_min(STRIP, inner - column);
    const float *x = work->x + outer * length * inner + column;
    float extremes[STRIP], *totals = work->values ? work->values + first : extremes;
    if (inner == 1) {
      *totals = kernels[work->kind].row(x, length);
    } else {
      for (size_t i = 0; i < columns; i++) totals[i] = identity(work->kind);
      for (size_t row = 0; row < length; row += COLUMN_RUN) {
        size_t rows = ln_min(COLUMN_RUN, length - row);
        kernels[work->kind].strip(totals, x + row * inner, rows, columns, inner);
      }
    }
    for (size_t i = 0; work->positions && i < columns; i++) {
      work->positions[first + i] = (int64_t)find(x + i, length, inner, totals[i], work->last);
    }
  }
}

static void reduce(const reduction *work) {
  assert(work->lines.outer && work->lines.length && work->lines.inner);
  assert(work->kind <= LN_REDUCE_MIN);
  ln_lines lines = work->lines;
  uint64_t cost = (uint64_t)lines.length * ln_min(lines.inner, STRIP) / (work->values ? 4 : 1) + 16;
  ln_parallel(lines.outer * ln_ceil_div(lines.inner, STRIP), cost, reduce_strips, work);
}

void ln_reduce_f32(float *out, const float *x, ln_lines lines, ln_reduction kind) {
  reduce(&(reduction){.values = out, .x = x, .lines = lines, .kind = kind});
}

void ln_locate_f32(int64_t *out, const float *x, ln_lines lines, ln_reduction kind, bool last) {
  reduce(&(reduction){.positions = out, .x = x, .lines = lines, .kind = kind, .last = last});
}
