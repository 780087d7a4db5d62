// The routing and the products of a mixture of experts.
#ifndef LN_CPU_EXPERTS_H
#define LN_CPU_EXPERTS_H

#include "device/cpu/gemm/nbits.h"
#include "device/jobs/experts.h"

// The layers are packed, and their biases float32. Reads only the weights of experts that are
// chosen. Shares the products between threads. Fails only for lack of memory.
bool ln_experts_run(const ln_experts_job *job);

// The sizes of one expert's packed matrix. With 0 bits, its words are floats, packed for gemm.
ln_nbits_matrix ln_expert_matrix(const ln_expert_layer *layer);

// Each array of a layer holds, for each expert, panels of this many items for each column.
static inline size_t ln_expert_words(const ln_nbits_matrix *matrix) {
  return matrix->bits ? matrix->blocks * (matrix->block_size / 16 * matrix->bits / 2) : matrix->k;
}

#endif
