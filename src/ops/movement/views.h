// Reshape, for other operators and for the passes.
#ifndef LN_OPS_MOVEMENT_VIEWS_H
#define LN_OPS_MOVEMENT_VIEWS_H

#include "ops/op.h"

// A new reference to `tensor` in a shape of as many elements. It is a view where the strides allow.
ln_tensor *ln_tensor_reshaped(ln_tensor *tensor, const ln_shape *shape);
// The shape that Reshape gives to a tensor of shape `input`, from a dense int64 list.
bool ln_reshape_target(const ln_shape *input, const ln_tensor *requested, bool allow_zero,
                       ln_shape *shape);

#endif
