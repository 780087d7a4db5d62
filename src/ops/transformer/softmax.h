#ifndef LN_OPS_TRANSFORMER_SOFTMAX_H
#define LN_OPS_TRANSFORMER_SOFTMAX_H

#include "device/cpu/reduce/softmax.h"
#include "ops/op.h"

// For float32 or float64.
void ln_softmax_of(ln_type type, const ln_softmax *softmax);

#endif
