// The matmul of a few float32 rows with 8-bit weights [n, k] that are read in place, such as a
// language model's output layer when it shares its quantised embedding table. The activations are
// not quantised to 8 bits, and the results are as exact as float32 sums.
#ifndef LN_CPU_GEMM_KERNELS_GEMV_INT8_H
#define LN_CPU_GEMM_KERNELS_GEMV_INT8_H

#include "device/cpu/gemm/kernels/fixed_point.h"

// In floats: a row of A as ln_gemv_int8 reads it.
static inline size_t ln_gemv_int8_row_size(size_t k) { return ln_round_up(k, 16); }

typedef enum { LN_ROW_OF_FLOATS, LN_ROW_OF_INT16_DIGITS, LN_ROW_OF_INT8_DIGITS } ln_gemv_row_form;

// A row of A, in the form that is quickest on this CPU.
typedef struct {
  ln_gemv_row_form form;
  float *prepared;
  // For digits: what 1 stands for, the sum of each 8-bit digit over the row, and what they leave
  // out.
  float unit;
  int32_t digit_sums[4];
  ln_residuals residuals;
} ln_gemv_row;

// Fills `row`, whose `prepared` is set. `residuals` has the capacity for a row of `k`.
void ln_gemv_int8_prepare_row(ln_gemv_row *row, const float *a, size_t k, ln_residual *residuals);

// Some rows of B [n, k], whose bytes are unsigned once they are xor-ed with `flip`.
typedef struct {
  const uint8_t *bytes;
  size_t k, n;
  uint8_t flip;
  const float *zeros; // whole numbers in the range of B's own type, `zero_step` apart
  size_t zero_step;
} ln_int8_matrix;

// c[j] is the dot product of the row with row j of B less its zero point.
void ln_gemv_int8(float *c, const ln_gemv_row *row, const ln_int8_matrix *b);

#endif
