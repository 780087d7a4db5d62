// What passes/lower/fuse_conv_blocks.c tells its operator of the convolutions that it replaced.
#ifndef LN_OPS_LINEAR_CONV_BLOCK_H
#define LN_OPS_LINEAR_CONV_BLOCK_H

#include "ops/linear/convolution.h"

// The operator's inputs: the image, each layer's weights, each one's bias, and each one's operands.
enum {
  LN_BLOCK_WEIGHTS = 1,
  LN_BLOCK_BIASES = LN_BLOCK_WEIGHTS + LN_BLOCK_LAYERS,
  LN_BLOCK_OPERANDS = LN_BLOCK_BIASES + LN_BLOCK_LAYERS,
};

// Its params are one of these for each layer.
typedef struct {
  const ln_conv_params *params;
  const ln_epilogue *epilogue;
  size_t operand_count;
} ln_block_layer;

#endif
