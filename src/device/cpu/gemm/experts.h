// A mixture of experts: each token passes through a few of many small networks, and their results
// are added with weights.
#ifndef LN_CPU_EXPERTS_H
#define LN_CPU_EXPERTS_H

#include "device/cpu/gemm/nbits.h"

typedef enum {
  LN_WEIGH_SOFTMAX, // of all the scores
  LN_WEIGH_GIVEN,
  LN_WEIGH_SPARSE_MIXER, // a softmax of the scores left that lie within 2% of the chosen one
} ln_expert_weighing;

// One layer of all the experts. The matrix describes the first expert's, and the others follow it
// in each array.
typedef struct {
  ln_nbits_matrix matrix; // with 0 bits, `words` holds floats that are packed for gemm
  const float *bias;      // [experts, n], or NULL
} ln_expert_layer;

// Where the factor lies that multiplies the activation.
typedef enum {
  LN_UNGATED,
  LN_GATED_INTERLEAVED, // in the odd columns of the first layer
  LN_GATED_HALVES,      // in its second half
  LN_GATED_APART,       // in a layer of its own
} ln_expert_gating;

// No size is 0.
typedef struct {
  size_t tokens, experts, chosen;
  const float *scores;  // [tokens, experts]; the highest are chosen, and of equal ones the last
  const float *weights; // the same shape, if they are given
  ln_expert_weighing weighing;
  bool normalizes; // a token's weights, to a sum of 1
  ln_expert_layer first, last, factor;
  ln_expert_gating gating;
  ln_stages activation, factor_stages; // two of each at most
  bool may_quantize;
  const float *x; // [tokens, first.k]
  float *y;       // the same shape
} ln_experts;

// Reads only the weights of experts that are chosen. Shares the products between threads. Fails
// only for lack of memory.
bool ln_experts_run(const ln_experts *job);

// Each array of a layer holds, for each expert, panels of this many items for each column.
static inline size_t ln_expert_words(const ln_nbits_matrix *matrix) {
  return matrix->bits ? matrix->blocks * (matrix->block_size / 16 * matrix->bits / 2) : matrix->k;
}

#endif
