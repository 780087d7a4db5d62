// The params of the layer normalisations, which passes/simplify/fuse_layer_norm.c fills in too.
#ifndef LN_OPS_TRANSFORMER_LAYER_NORM_H
#define LN_OPS_TRANSFORMER_LAYER_NORM_H

#include "ops/op.h"

typedef struct {
  int64_t axis;
  float epsilon;
  ln_type statistics_type;
  size_t axis_count; // of a fused node, whose axes need not reach the last
} ln_norm_params;

#endif
