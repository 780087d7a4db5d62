// Integer reductions, as plain loops that the compiler vectorises. One macro gives them for 32 and
// for 64 bits. The position of an extreme is found by a second search for its value.
#include "device/cpu/reduce/kernels/integers.h"

#include <assert.h>

#include "core/threads.h"
#include "device/cpu/vector/simd.h"

enum { STRIP = 512 };

// The compiler vectorises these loops. Unrolling them too would only add to the download.
#define PLAIN_LOOP _Pragma("clang loop unroll(disable) interleave(disable)")
#define SCALAR_LOOP _Pragma("clang loop unroll(disable) vectorize(disable)")

// A strip is `count` neighbouring lines.
#define DEFINE_KERNELS(bits)                                                                       \
  LN_INLINE int##bits##_t absorb##bits(ln_reduction kind, int##bits##_t total, int##bits##_t x) {  \
    uint##bits##_t wraps = (uint##bits##_t)x;                                                      \
    if (kind == LN_REDUCE_MAX) return x > total ? x : total;                                       \
    if (kind == LN_REDUCE_MIN) return x < total ? x : total;                                       \
    if (kind == LN_REDUCE_PRODUCT) return (int##bits##_t)(wraps * (uint##bits##_t)total);          \
    if (kind == LN_REDUCE_SQUARES) wraps *= wraps;                                                 \
    if (kind == LN_REDUCE_MAGNITUDES && x < 0) wraps = -wraps;                                     \
    return (int##bits##_t)(wraps + (uint##bits##_t)total);                                         \
  }                                                                                                \
  LN_INLINE void strip##bits(ln_reduction kind, int##bits##_t *restrict totals,                    \
                             const int##bits##_t *restrict x, ln_lines lines, size_t count) {      \
    if (lines.inner == 1) {                                                                        \
      PLAIN_LOOP for (size_t row = 0; row < count; row++, x += lines.length) {                     \
        int##bits##_t total = totals[row];                                                         \
        PLAIN_LOOP for (size_t i = 0; i < lines.length; i++) {                                     \
          total = absorb##bits(kind, total, x[i]);                                                 \
        }                                                                                          \
        totals[row] = total;                                                                       \
      }                                                                                            \
      return;                                                                                      \
    }                                                                                              \
    PLAIN_LOOP for (size_t row = 0; row < lines.length; row++, x += lines.inner) {                 \
      PLAIN_LOOP for (size_t i = 0; i < count; i++) {                                              \
        totals[i] = absorb##bits(kind, totals[i], x[i]);                                           \
      }                                                                                            \
    }                                                                                              \
  }                                                                                                \
  static LN_NOINLINE void reduce_i##bits(const ln_integer_reduction *work, size_t from, size_t to, \
                                         size_t count) {                                           \
    const int##bits##_t *x = (const int##bits##_t *)work->x + from;                                \
    int##bits##_t *totals = (int##bits##_t *)work->totals + to;                                    \
    ln_lines lines = work->lines;                                                                  \
    size_t apart = lines.inner == 1 ? lines.length : 1;                                            \
    bool is_extreme = work->kind == LN_REDUCE_MAX || work->kind == LN_REDUCE_MIN;                  \
    SCALAR_LOOP for (size_t i = 0; i < count; i++) {                                               \
      totals[i] = is_extreme ? x[i * apart] : work->kind == LN_REDUCE_PRODUCT;                     \
    }                                                                                              \
    switch (work->kind) {                                                                          \
      case LN_REDUCE_SUM: strip##bits(LN_REDUCE_SUM, totals, x, lines, count); break;              \
      case LN_REDUCE_SQUARES: strip##bits(LN_REDUCE_SQUARES, totals, x, lines, count); break;      \
      case LN_REDUCE_MAX: strip##bits(LN_REDUCE_MAX, totals, x, lines, count); break;              \
      case LN_REDUCE_MIN: strip##bits(LN_REDUCE_MIN, totals, x, lines, count); break;              \
      case LN_REDUCE_PRODUCT: strip##bits(LN_REDUCE_PRODUCT, totals, x, lines, count); break;      \
      default: strip##bits(LN_REDUCE_MAGNITUDES, totals, x, lines, count);                         \
    }                                                                                              \
    for (size_t i = 0; work->positions && i < count; i++) {                                        \
      size_t at = work->last ? lines.length - 1 : 0;                                               \
      while (x[at * lines.inner + i * apart] != totals[i]) at = work->last ? at - 1 : at + 1;      \
      work->positions[to + i] = (int64_t)at;                                                       \
    }                                                                                              \
  }
DEFINE_KERNELS(32)
DEFINE_KERNELS(64)

static void reduce_strips(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_integer_reduction *work = context;
  void (*reduce)(const ln_integer_reduction *, size_t, size_t, size_t) =
      work->size == sizeof(int32_t) ? reduce_i32 : reduce_i64;
  size_t inner = work->lines.inner, across = ln_ceil_div(inner, STRIP);
  if (inner == 1) {
    reduce(work, begin * work->lines.length, begin, end - begin);
    return;
  }
  for (size_t at = begin; at < end; at++) {
    size_t outer = at / across, column = at % across * STRIP;
    reduce(work, outer * work->lines.length * inner + column, outer * inner + column,
           ln_min(STRIP, inner - column));
  }
}

void ln_reduce_integers(const ln_integer_reduction *work) {
  assert(work->lines.outer && work->lines.length && work->lines.inner);
  assert((work->size == 4 || work->size == 8) && work->kind <= LN_REDUCE_PRODUCT);
  ln_lines lines = work->lines;
  ln_parallel(lines.outer * ln_ceil_div(lines.inner, STRIP),
              (uint64_t)lines.length * ln_min(lines.inner, STRIP) / 2 + 16, reduce_strips, work);
}
