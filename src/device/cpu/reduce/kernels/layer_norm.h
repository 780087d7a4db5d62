// Layer and root-mean-square normalisation of the rows of a matrix.
#ifndef LN_CPU_REDUCE_KERNELS_LAYER_NORM_H
#define LN_CPU_REDUCE_KERNELS_LAYER_NORM_H

#include "core/memory.h"

// A matrix, or with a stride of 0 one row for all. Absent if `data` is NULL.
typedef struct {
  const void *data;
  size_t stride;
} ln_norm_operand;

// sum = x + skip + bias, and y = (sum - mean) * inverse_deviation * scale + shift.
typedef struct {
  size_t rows, columns;
  const void *x;
  ln_norm_operand skip, bias, scale, shift; // a bias needs a skip
  float epsilon;
  bool centered;                  // if not, the mean is taken as 0
  void *y;                        // may be `x`
  void *sum;                      // needed with a skip; may be `y` or `x`
  void *mean, *inverse_deviation; // one for each row, or NULL
} ln_layer_norm;

// Shares the work between threads.
void ln_layer_norm_f32(const ln_layer_norm *norm);

#endif
