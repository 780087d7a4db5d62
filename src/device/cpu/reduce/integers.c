#include "device/cpu/reduce/integers.h"

#include "core/threads.h"
#include "device/cpu/vector/simd.h"

enum { STRIP = 512 };

// The compiler vectorises these loops. Unrolling them too would only add to the download.
#define PLAIN_LOOP _Pragma("clang loop unroll(disable) interleave(disable)")

#define DEFINE_FOLDS(bits)                                                                         \
  LN_INLINE int##bits##_t absorb##bits(ln_fold fold, int##bits##_t total, int##bits##_t x) {       \
    uint##bits##_t wraps = (uint##bits##_t)x;                                                      \
    if (fold == LN_FOLD_MAX) return x > total ? x : total;                                         \
    if (fold == LN_FOLD_MIN) return x < total ? x : total;                                         \
    if (fold == LN_FOLD_PRODUCT) return (int##bits##_t)(wraps * (uint##bits##_t)total);            \
    if (fold == LN_FOLD_SQUARES) wraps *= wraps;                                                   \
    if (fold == LN_FOLD_MAGNITUDES && x < 0) wraps = -wraps;                                       \
    return (int##bits##_t)(wraps + (uint##bits##_t)total);                                         \
  }                                                                                                \
  LN_INLINE void strip##bits(ln_fold fold, int##bits##_t *restrict totals,                         \
                             const int##bits##_t *restrict x, ln_lines lines, size_t columns) {    \
    if (lines.inner == 1) {                                                                        \
      int##bits##_t total = *totals;                                                               \
      PLAIN_LOOP for (size_t i = 0; i < lines.length; i++) total =                                 \
          absorb##bits(fold, total, x[i]);                                                         \
      *totals = total;                                                                             \
      return;                                                                                      \
    }                                                                                              \
    PLAIN_LOOP for (size_t row = 0; row < lines.length; row++, x += lines.inner) {                 \
      PLAIN_LOOP for (size_t i = 0; i < columns; i++) {                                            \
        totals[i] = absorb##bits(fold, totals[i], x[i]);                                           \
      }                                                                                            \
    }                                                                                              \
  }                                                                                                \
  static LN_NOINLINE void fold##bits(const ln_integer_fold *job, size_t from, size_t to,           \
                                     size_t columns) {                                             \
    const int##bits##_t *x = (const int##bits##_t *)job->x + from;                                 \
    int##bits##_t *totals = (int##bits##_t *)job->totals + to;                                     \
    ln_lines lines = job->lines;                                                                   \
    bool is_extreme = job->fold == LN_FOLD_MAX || job->fold == LN_FOLD_MIN;                        \
    _Pragma("clang loop vectorize(disable) unroll(disable)") for (size_t i = 0; i < columns;       \
                                                                  i++) {                           \
      totals[i] = is_extreme ? x[i] : job->fold == LN_FOLD_PRODUCT;                                \
    }                                                                                              \
    switch (job->fold) {                                                                           \
      case LN_FOLD_SUM: strip##bits(LN_FOLD_SUM, totals, x, lines, columns); break;                \
      case LN_FOLD_SQUARES: strip##bits(LN_FOLD_SQUARES, totals, x, lines, columns); break;        \
      case LN_FOLD_MAX: strip##bits(LN_FOLD_MAX, totals, x, lines, columns); break;                \
      case LN_FOLD_MIN: strip##bits(LN_FOLD_MIN, totals, x, lines, columns); break;                \
      case LN_FOLD_PRODUCT: strip##bits(LN_FOLD_PRODUCT, totals, x, lines, columns); break;        \
      default: strip##bits(LN_FOLD_MAGNITUDES, totals, x, lines, columns);                         \
    }                                                                                              \
    for (size_t i = 0; job->positions && i < columns; i++) {                                       \
      size_t at = job->last ? lines.length - 1 : 0;                                                \
      while (x[at * lines.inner + i] != totals[i]) at = job->last ? at - 1 : at + 1;               \
      job->positions[to + i] = (int64_t)at;                                                        \
    }                                                                                              \
  }
DEFINE_FOLDS(32)
DEFINE_FOLDS(64)

static void fold_strips(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_integer_fold *job = context;
  size_t inner = job->lines.inner, across = ln_ceil_div(inner, STRIP);
  for (size_t at = begin; at < end; at++) {
    size_t outer = at / across, column = at % across * STRIP;
    (job->size == sizeof(int32_t) ? fold32
                                  : fold64)(job, outer * job->lines.length * inner + column,
                                            outer * inner + column, ln_min(STRIP, inner - column));
  }
}

void ln_fold_integers(const ln_integer_fold *job) {
  ln_lines lines = job->lines;
  ln_parallel(lines.outer * ln_ceil_div(lines.inner, STRIP),
              (uint64_t)lines.length * ln_min(lines.inner, STRIP) / 2 + 16, fold_strips, job);
}
