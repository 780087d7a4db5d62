// A mixture of experts: each token passes through a few of many small networks, and their results
// are added with weights.
#ifndef LN_JOBS_EXPERTS_H
#define LN_JOBS_EXPERTS_H

#include "device/jobs/stages.h"

// How the router's scores become the weights of the chosen experts.
typedef enum {
  LN_ROUTE_SOFTMAX, // of all the scores
  LN_ROUTE_GIVEN,
  LN_ROUTE_SPARSE_MIXER, // a softmax of the scores left that lie within 2% of the chosen one
} ln_expert_routing;

// One layer of all the experts: [experts, n, k] weights, of floats, or quantised to `bits` bits and
// packed column after column. The tensors are dense, or as pack_experts left them.
typedef struct {
  size_t experts, k, n;
  size_t bits;               // 0 for floats
  size_t blocks, block_size; // a column has a scale for each block; one block needs no size
  bool dims_swapped;         // the float weights' shape has k and n the wrong way round
  ln_tensor *weights, *scales, *zeros, *bias; // any but the first may be NULL
} ln_expert_layer;

// In a gated unit such as SwiGLU, the activation is multiplied by a second projection, the factor.
// This says where that lies.
typedef enum {
  LN_UNGATED,
  LN_GATED_INTERLEAVED,  // in the odd columns of fc1
  LN_GATED_CONCATENATED, // in its second half
  LN_GATED_SEPARATE,     // in fc3
} ln_expert_gating;

// y is the weighted sum, over the top_k experts of a token, of fc2(activation(fc1(x)) * factor). No
// size is 0, and all but the layers are float32.
struct ln_experts_job {
  size_t tokens, experts, top_k;
  ln_tensor *scores;  // [tokens, experts]; the highest are chosen, and of equal ones the last
  ln_tensor *weights; // the same shape, if they are given
  ln_expert_routing routing;
  bool normalizes; // a token's weights, to a sum of 1
  ln_expert_layer fc1, fc2, fc3;
  ln_expert_gating gating;
  ln_stages activation, factor_stages; // two of each at most
  bool may_quantize;
  ln_tensor *x, *y; // [tokens, fc1.k]
};

// Lays out the weights, scales or zero points of a layer for that job. The weights may take the
// scales in, so neither is packed without the other.
struct ln_pack_experts_job {
  const ln_expert_layer *layer;
  enum { LN_EXPERT_WEIGHTS, LN_EXPERT_SCALES, LN_EXPERT_ZEROS } part;
};

// Multiplies each row of `x` by the experts that it chose. Only the GPU takes a quantised layer, or
// one with swapped dims, as part of the experts job.
struct ln_grouped_matmul_job {
  ln_expert_layer layer;
  bool is_by_rows;    // the weights are [experts, k, n]
  ln_tensor *x;       // [rows, k], float32 or float64
  ln_tensor *choices; // int32 or int64, as many for each row
  ln_tensor *y;       // a row of n for each choice, of x's type; not empty
};

#define LN_NO_SUCH_GROUP "group_indices has %lld, but there are %zu groups"

#endif
