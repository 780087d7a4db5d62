// DequantizePacked, as the passes see it.
#ifndef LN_OPS_QUANTIZE_GGUF_H
#define LN_OPS_QUANTIZE_GGUF_H

#include "ops/op.h"

// Where a node's result is exactly integers times scales, makes new references to those two, and
// returns how many integers along the last axis share a scale. Otherwise, or on failure, returns 0.
size_t ln_gguf_split(const void *node_params, const ln_tensor *payload, ln_tensor *parts[2]);

#endif
