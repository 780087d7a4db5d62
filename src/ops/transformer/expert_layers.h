// The weights of MoE and QMoE: which inputs they are, and their shapes.
#ifndef LN_OPS_TRANSFORMER_EXPERT_LAYERS_H
#define LN_OPS_TRANSFORMER_EXPERT_LAYERS_H

#include "device/jobs/experts.h"
#include "ops/op.h"

// One of fc1, fc2 and fc3.
typedef struct {
  size_t bits;                         // 0 for floats
  size_t block_size;                   // 0 if it is not stated
  size_t weights, scales, zeros, bias; // which inputs they are
} ln_expert_inputs;

// At load: packs what is constant.
bool ln_pack_expert_layer(ln_call *call, const ln_expert_inputs *inputs);
// In a run: checks the inputs against each other. Float
// weights that are `dims_swapped` state their last two dims the wrong way round.
bool ln_read_expert_layer(ln_call *call, const ln_expert_inputs *inputs, size_t experts,
                          bool dims_swapped, ln_expert_layer *layer);

#endif
