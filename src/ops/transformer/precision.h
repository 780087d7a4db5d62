// For operators whose outputs need not have the type of their first input.
#ifndef LN_OPS_TRANSFORMER_PRECISION_H
#define LN_OPS_TRANSFORMER_PRECISION_H

#include "ops/op.h"

#define LN_NARROW_FLOATS (LN_HALF_FLOATS | LN_TYPE(FLOAT32))

// The type that arithmetic on `tensor` is done in.
static inline ln_type ln_working_type(const ln_tensor *tensor) {
  return tensor->type == LN_FLOAT64 ? LN_FLOAT64 : LN_FLOAT32;
}

// Gives an output its type to the model, if the operator has made it. A half stays in float32.
bool ln_convert_output(ln_call *call, size_t index, ln_type type);

#endif
