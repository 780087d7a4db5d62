// Products and convolutions of 8-bit tensors, for every operator that has one inside.
#ifndef LN_OPS_LINEAR_INTEGER_H
#define LN_OPS_LINEAR_INTEGER_H

#include "ops/linear/convolution.h"

typedef struct {
  ln_tensor *a;               // may be strided
  ln_tensor *b;               // may be packed
  ln_tensor *a_zero, *b_zero; // or NULL
  ln_tensor *bias;            // int32, one for each column or output channel, or NULL
  // The result's: int32 for the sums, float32 for those through the stages, or an 8-bit type for
  // those rounded, plus `c_zero` and saturated.
  ln_type type;
  int32_t c_zero;
  ln_chain chain; // the operator's own stages; the call's epilogue follows them
} ln_integer_product;

// Each makes output 0.
bool ln_integer_matmul(ln_call *call, ln_integer_product *product, bool b_transposed);
bool ln_integer_conv(ln_call *call, ln_integer_product *product, const ln_conv_params *params);

// For a `pack` function: replaces that input, if it is constant and of a form that can be packed.
bool ln_integer_pack_matrix(ln_call *call, size_t input, bool transposed);
bool ln_integer_pack_filters(ln_call *call, size_t input, size_t groups);

#endif
