// Matmuls and convolutions of 8-bit tensors, for every operator that has one inside.
#ifndef LN_OPS_LINEAR_INTEGER_H
#define LN_OPS_LINEAR_INTEGER_H

#include "device/jobs/quantize.h"
#include "ops/linear/convolution.h"

// An operator fills in the job up to its chain, which holds its own stages. Zero points may be in
// any shape that broadcasts.

// Each makes output 0, of that type, through the call's epilogue. A convolution's call has
// ln_conv_params.
bool ln_integer_matmul(ln_call *call, ln_integer_matmul_job *job, ln_type type, bool b_transposed);
bool ln_integer_conv(ln_call *call, ln_integer_matmul_job *job, ln_type type);

// For a `pack` function: replaces that input, if it is constant and of a form that can be packed.
// The input must be `.strided`.
bool ln_integer_pack_matrix(ln_call *call, size_t input, bool transposed);
bool ln_integer_pack_filters(ln_call *call, size_t input, size_t groups);

#endif
