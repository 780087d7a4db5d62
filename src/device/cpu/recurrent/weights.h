// Matmuls with a recurrent layer's input weights W or recurrence weights R, whichever their type
// and whether or not they are packed.
#ifndef LN_CPU_RECURRENT_WEIGHTS_H
#define LN_CPU_RECURRENT_WEIGHTS_H

#include "device/jobs/recurrent.h"

// A new reference to the packed form of a rank-3 tensor that is not float64.
ln_tensor *ln_recurrent_pack(const ln_recurrent_weights *weights);

// c = a * weights + bias, for the tail's columns or for the others. `bias` and `c` start at
// column 0. Numbers are float64 if the weights are, and otherwise float32.
typedef struct {
  size_t direction, rows;
  bool is_tail;
  const void *a, *bias;
  size_t a_stride;
  void *c; // dense, with all n columns
  // For weights of bytes, which need a dense `a`: room for a byte for each of its elements, and
  // for a float for each column.
  uint8_t *quantized;
  float *factors;
} ln_recurrent_matmul;

// Weights of bytes must be packed, and others packed or dense.
bool ln_recurrent_multiply(const ln_recurrent_weights *weights, const ln_recurrent_matmul *matmul);

#endif
