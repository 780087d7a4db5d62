// The operators that are one stage of device/cpu/elementwise/stages.h, for passes that fuse them.
#ifndef LN_OPS_MATH_ACTIVATIONS_H
#define LN_OPS_MATH_ACTIVATIONS_H

#include "device/cpu/elementwise/stages.h"
#include "ops/op.h"

// Whether this operator, given one float32 input, is exactly one stage; if so, sets `stage`.
// Clip, BiasGelu and the other operators that can have further inputs are not.
bool ln_activation_stage(const ln_op *op, const void *params, ln_stage *stage);

#endif
