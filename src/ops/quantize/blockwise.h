// MatMulNBits, as the passes see it.
#ifndef LN_OPS_QUANTIZE_BLOCKWISE_H
#define LN_OPS_QUANTIZE_BLOCKWISE_H

#include "device/jobs/stages.h"
#include "ops/op.h"

typedef struct {
  size_t k, n, bits, block_size;
  bool may_quantize;
  // Set by passes/lower/join_matmuls.c: the n columns are pairs of a gate and a value, and each
  // pair gives activation(gate) * value.
  bool is_gated;
  ln_stage activation;
} ln_nbits_params;

enum { LN_NBITS_SMALLEST_BLOCK = 16, LN_NBITS_LARGEST_BLOCK = 1 << 24 };

#endif
