// Matmuls, for any operator that has one inside. They run on the call's device.
#ifndef LN_OPS_LINEAR_PLAIN_MATMUL_H
#define LN_OPS_LINEAR_PLAIN_MATMUL_H

#include "device/jobs/matmul.h"
#include "ops/epilogue.h"

// A [..., m, k] times B [..., k, n], or [..., n, k] if it is transposed, as a dense temporary. Both
// may be strided. `bias` is NULL, or n dense numbers that are added to each row.
ln_tensor *ln_matmul(ln_call *call, ln_tensor *a, ln_tensor *b, bool b_transposed, ln_tensor *bias);

// For a `pack` function: replaces that input, if it is a constant matrix of float32 or half floats,
// with a form for the B of ln_matmul. The input must be `.strided`.
bool ln_pack_matrix(ln_call *call, size_t input, bool transposed);

#endif
