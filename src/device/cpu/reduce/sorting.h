// Sort keys and a heap sort, for top-k and for finding unique values. NaN sorts above every number,
// and equal items keep their order.
#ifndef LN_CPU_REDUCE_SORTING_H
#define LN_CPU_REDUCE_SORTING_H

#include <math.h>

#include "core/radix_sort.h"
#include "device/jobs/numbers.h"
#include "device/jobs/reduce.h"

// An integer that sorts as the number does.
static inline uint64_t ln_sort_key(ln_number x, ln_type wide) {
  const uint64_t sign = (uint64_t)1 << 63;
  if (wide != LN_FLOAT64) return wide == LN_INT64 ? x.u ^ sign : x.u;
  if (isnan(x.f)) return UINT64_MAX;
  return x.f < 0 ? ~x.u : x.u | sign;
}

// The slices of a dense tensor across the middle axis of `lines`.
typedef struct {
  ln_lines lines;
  const void *elements; // strings, or else wide numbers
  ln_type type;         // of those
} ln_slices;

int ln_compare_slices(const ln_slices *all, size_t a, size_t b);

// Items go by key, then by their slices unless `ties` is NULL, then by index.
void ln_heap_sort(ln_sort_item *items, size_t count, const ln_slices *ties);

#endif
