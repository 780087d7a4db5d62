// The CPU's prefix sum job. Each line is summed in order, and float32 is accumulated in float64.
// Threads take different strips of neighbouring lines.
#include <string.h>

#include "core/threads.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/reduce/kernels/float64_totals.h"

// Neighbouring lines advance together, so that memory is read in its order.
enum { STRIP = 1024 };

typedef struct prefix_sums prefix_sums;
struct prefix_sums {
  void (*strip)(const prefix_sums *sums, size_t first, size_t columns);
  const void *x;
  void *y;
  ln_lines lines;
  bool exclusive, reverse;
};

#define ADD_ROW(y, totals, x, count)                                                               \
  for (size_t i = 0; i < (count); i++) (y)[i] = (totals)[i] += (x)[i]
#define DEFINE_STRIP(name, type, total_type, add_row)                                              \
  static void name(const prefix_sums *sums, size_t first, size_t columns) {                        \
    const type *x = sums->x;                                                                       \
    __typeof__(type) *y = sums->y;                                                                 \
    size_t length = sums->lines.length, inner = sums->lines.inner;                                 \
    size_t step = sums->reverse ? -inner : inner;                                                  \
    size_t from = first + (sums->reverse ? (length - 1) * inner : 0), to = from;                   \
    if (sums->exclusive) {                                                                         \
      memset(y + to, 0, columns * sizeof *y);                                                      \
      to += step;                                                                                  \
      length--;                                                                                    \
    }                                                                                              \
    if (columns == 1) {                                                                            \
      for (total_type total = 0; length--; from += step, to += step)                               \
        y[to] = (type)(total += x[from]);                                                          \
      return;                                                                                      \
    }                                                                                              \
    total_type totals[STRIP];                                                                      \
    memset(totals, 0, columns * sizeof *totals);                                                   \
    for (; length--; from += step, to += step) {                                                   \
      add_row(y + to, totals, x + from, columns);                                                  \
    }                                                                                              \
  }
DEFINE_STRIP(sum_floats, float, double, ln_add_to_totals)
DEFINE_STRIP(sum_doubles, double, double, ADD_ROW)
DEFINE_STRIP(sum_words, uint32_t, uint32_t, ADD_ROW)
DEFINE_STRIP(sum_longs, uint64_t, uint64_t, ADD_ROW)

static void sum_strips(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const prefix_sums *sums = context;
  size_t inner = sums->lines.inner, across = ln_ceil_div(inner, STRIP);
  for (size_t at = begin; at < end; at++) {
    size_t column = at % across * STRIP;
    sums->strip(sums, at / across * sums->lines.length * inner + column,
                ln_min(STRIP, inner - column));
  }
}

bool ln_cpu_prefix_sum(ln_call *call, const ln_prefix_sum_job *job) {
  ln_tensor *result = job->result;
  ln_type type = ln_type_size(result->type) < sizeof(int32_t) ? LN_INT32 : result->type;
  const ln_tensor *x = ln_as_type(call, job->x, type);
  const ln_tensor *y = type == result->type ? result : ln_temporary(call, type, &result->shape);
  if (!x || !y) return false;
  ln_lines lines = ln_lines_of(&x->shape, job->axis, job->axis + 1);
  const prefix_sums sums = {.strip = type == LN_FLOAT32                       ? sum_floats
                                     : type == LN_FLOAT64                     ? sum_doubles
                                     : ln_type_size(type) == sizeof(uint32_t) ? sum_words
                                                                              : sum_longs,
                            .x = x->data,
                            .y = y->data,
                            .lines = lines,
                            .exclusive = job->exclusive,
                            .reverse = job->reverse};
  ln_parallel(lines.outer * ln_ceil_div(lines.inner, STRIP),
              (uint64_t)lines.length * ln_min(lines.inner, STRIP) + 16, sum_strips, &sums);
  if (y != result) ln_convert(result->data, result->type, y->data, type, y->count);
  return true;
}
