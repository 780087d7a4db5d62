// Runs a mixture-of-experts layer on packed weights, and describes how those are laid out.
#ifndef LN_CPU_GEMM_KERNELS_EXPERTS_H
#define LN_CPU_GEMM_KERNELS_EXPERTS_H

#include "device/cpu/gemm/kernels/nbits.h"
#include "device/jobs/experts.h"

// The layers are packed, and their biases float32. Reads only the weights of experts that are
// chosen. Shares the matmuls between threads. Fails only for lack of memory.
bool ln_experts_run(const ln_experts_job *job);

// The sizes of one expert's packed matrix. With 0 bits, its items are floats, packed for gemm.
ln_nbits_matrix ln_expert_matrix(const ln_expert_layer *layer);

// A layer's weights are, for each expert, panels of this many items for each column.
static inline size_t ln_expert_items(const ln_nbits_matrix *matrix) {
  return matrix->bits ? matrix->blocks * ln_nbits_block_items(matrix->block_size, matrix->bits)
                      : matrix->k;
}

#endif
