// Reductions of signed integers of 4 or 8 bytes, over the middle axis of a dense array with no size
// of zero.
#ifndef LN_CPU_REDUCE_KERNELS_INTEGERS_H
#define LN_CPU_REDUCE_KERNELS_INTEGERS_H

#include "device/jobs/reduce.h"

typedef struct {
  const void *x;
  size_t size;
  ln_lines lines;
  ln_reduction kind;  // up to LN_REDUCE_PRODUCT
  void *totals;       // [outer, inner]
  int64_t *positions; // of the extremes, or NULL
  bool last;
} ln_integer_reduction;

// Shares the work between threads.
void ln_reduce_integers(const ln_integer_reduction *work);

#endif
