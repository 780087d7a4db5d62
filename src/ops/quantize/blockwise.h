// MatMulNBits, as the passes see it.
#ifndef LN_OPS_QUANTIZE_BLOCKWISE_H
#define LN_OPS_QUANTIZE_BLOCKWISE_H

#include "ops/op.h"

typedef struct {
  size_t k, n, bits, block_size;
  bool may_quantize;
} ln_nbits_params;

enum { LN_NBITS_SMALLEST_BLOCK = 16, LN_NBITS_LARGEST_BLOCK = 1 << 24 };

#endif
