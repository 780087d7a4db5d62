#include "device/cpu/reduce/kernels/integers.h"

#include "core/threads.h"
#include "device/cpu/vector/simd.h"

enum { STRIP = 512 };

// The compiler vectorises these loops. Unrolling them too would only add to the download.
#define PLAIN_LOOP _Pragma("clang loop unroll(disable) interleave(disable)")
#define SCALAR_LOOP _Pragma("clang loop unroll(disable) vectorize(disable)")

// A strip is `count` neighbouring lines.
#define DEFINE_FOLDS(bits)                                                                         \
  LN_INLINE int##bits##_t absorb##bits(ln_reduction fold, int##bits##_t total, int##bits##_t x) {  \
    uint##bits##_t wraps = (uint##bits##_t)x;                                                      \
    if (fold == LN_REDUCE_MAX) return x > total ? x : total;                                       \
    if (fold == LN_REDUCE_MIN) return x < total ? x : total;                                       \
    if (fold == LN_REDUCE_PRODUCT) return (int##bits##_t)(wraps * (uint##bits##_t)total);          \
    if (fold == LN_REDUCE_SQUARES) wraps *= wraps;                                                 \
    if (fold == LN_REDUCE_MAGNITUDES && x < 0) wraps = -wraps;                                     \
    return (int##bits##_t)(wraps + (uint##bits##_t)total);                                         \
  }                                                                                                \
  LN_INLINE void strip##bits(ln_reduction fold, int##bits##_t *restrict totals,                    \
                             const int##bits##_t *restrict x, ln_lines lines, size_t count) {      \
    if (lines.inner == 1) {                                                                        \
      PLAIN_LOOP for (size_t row = 0; row < count; row++, x += lines.length) {                     \
        int##bits##_t total = totals[row];                                                         \
        PLAIN_LOOP for (size_t i = 0; i < lines.length; i++) {                                     \
          total = absorb##bits(fold, total, x[i]);                                                 \
        }                                                                                          \
        totals[row] = total;                                                                       \
      }                                                                                            \
      return;                                                                                      \
    }                                                                                              \
    PLAIN_LOOP for (size_t row = 0; row < lines.length; row++, x += lines.inner) {                 \
      PLAIN_LOOP for (size_t i = 0; i < count; i++) {                                              \
        totals[i] = absorb##bits(fold, totals[i], x[i]);                                           \
      }                                                                                            \
    }                                                                                              \
  }                                                                                                \
  static LN_NOINLINE void fold##bits(const ln_integer_fold *job, size_t from, size_t to,           \
                                     size_t count) {                                               \
    const int##bits##_t *x = (const int##bits##_t *)job->x + from;                                 \
    int##bits##_t *totals = (int##bits##_t *)job->totals + to;                                     \
    ln_lines lines = job->lines;                                                                   \
    size_t apart = lines.inner == 1 ? lines.length : 1;                                            \
    bool is_extreme = job->fold == LN_REDUCE_MAX || job->fold == LN_REDUCE_MIN;                    \
    SCALAR_LOOP for (size_t i = 0; i < count; i++) {                                               \
      totals[i] = is_extreme ? x[i * apart] : job->fold == LN_REDUCE_PRODUCT;                      \
    }                                                                                              \
    switch (job->fold) {                                                                           \
      case LN_REDUCE_SUM: strip##bits(LN_REDUCE_SUM, totals, x, lines, count); break;              \
      case LN_REDUCE_SQUARES: strip##bits(LN_REDUCE_SQUARES, totals, x, lines, count); break;      \
      case LN_REDUCE_MAX: strip##bits(LN_REDUCE_MAX, totals, x, lines, count); break;              \
      case LN_REDUCE_MIN: strip##bits(LN_REDUCE_MIN, totals, x, lines, count); break;              \
      case LN_REDUCE_PRODUCT: strip##bits(LN_REDUCE_PRODUCT, totals, x, lines, count); break;      \
      default: strip##bits(LN_REDUCE_MAGNITUDES, totals, x, lines, count);                         \
    }                                                                                              \
    for (size_t i = 0; job->positions && i < count; i++) {                                         \
      size_t at = job->last ? lines.length - 1 : 0;                                                \
      while (x[at * lines.inner + i * apart] != totals[i]) at = job->last ? at - 1 : at + 1;       \
      job->positions[to + i] = (int64_t)at;                                                        \
    }                                                                                              \
  }
DEFINE_FOLDS(32)
DEFINE_FOLDS(64)

static void fold_strips(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_integer_fold *job = context;
  void (*fold)(const ln_integer_fold *, size_t, size_t, size_t) =
      job->size == sizeof(int32_t) ? fold32 : fold64;
  size_t inner = job->lines.inner, across = ln_ceil_div(inner, STRIP);
  if (inner == 1) {
    fold(job, begin * job->lines.length, begin, end - begin);
    return;
  }
  for (size_t at = begin; at < end; at++) {
    size_t outer = at / across, column = at % across * STRIP;
    fold(job, outer * job->lines.length * inner + column, outer * inner + column,
         ln_min(STRIP, inner - column));
  }
}

void ln_fold_integers(const ln_integer_fold *job) {
  ln_lines lines = job->lines;
  ln_parallel(lines.outer * ln_ceil_div(lines.inner, STRIP),
              (uint64_t)lines.length * ln_min(lines.inner, STRIP) / 2 + 16, fold_strips, job);
}
