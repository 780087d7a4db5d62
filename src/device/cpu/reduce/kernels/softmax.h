// Softmax in float32, and the steps of it that attention shares.
#ifndef LN_CPU_REDUCE_KERNELS_SOFTMAX_H
#define LN_CPU_REDUCE_KERNELS_SOFTMAX_H

#include "core/memory.h"
#include "core/type.h"

// Along the middle axis of [outer, length, inner]; none of them is 0. `y` may be `x`.
typedef struct {
  const void *x;
  void *y;
  size_t outer, length, inner;
  bool logarithm;
} ln_softmax;

// Shares the work between threads.
void ln_softmax_f32(const ln_softmax *softmax);
// For float32 or float64.
void ln_softmax_of(ln_type type, const ln_softmax *softmax);

// Ignores NaN, and is minus infinity for an empty row.
float ln_row_largest(const float *x, size_t count);
// Writes e^(x - largest) and returns its sum. `y` may be `x`.
float ln_row_exp(const float *x, float *y, size_t count, float largest);
// `y` may be `x`.
void ln_row_scale(const float *x, float *y, size_t count, float factor);

#endif
