// Elementwise operators that a pass has fused onto a matmul or a convolution.
#ifndef LN_OPS_EPILOGUE_H
#define LN_OPS_EPILOGUE_H

#include "device/jobs/stages.h"
#include "ops/op.h"

// An operator may add this many stages of its own before a fused epilogue.
enum { LN_OWN_STAGES = 3 };

// Stages that have an operand take the call's operands in turn.
struct ln_epilogue {
  size_t count;
  size_t least_rank;  // constants such as [[0.5]] became plain numbers, but still raise the rank
  ln_types types;     // of those constants, to the model; the result must have the same
  bool adds_integers; // an LN_SUMS_INTEGERS operator adds the first operand before it converts
  ln_stage stages[LN_MAX_STAGES - LN_OWN_STAGES];
};

// Makes output 0 with ln_apply_stages.
bool ln_elementwise_stages(ln_call *call, ln_tensor *const *inputs, ln_stages stages);

// An operator starts a chain, adds its own stages, binds, has its job apply the bound ones, and
// completes. Between binding and the job it unbinds stages until the device supports the job: a
// shader has only so many bindings for their operands.

// Appends the call's epilogue, and binds as ln_chain_bind does. A NULL result binds nothing.
bool ln_epilogue_bind(ln_call *call, ln_chain *chain, const ln_tensor *result, const size_t *order);
// Makes output 0 from `result`, through the stages that were not bound.
bool ln_epilogue_complete(ln_call *call, const ln_chain *chain, ln_tensor *result);
// Puts dims of 1 before those of output 0, until it has this rank.
bool ln_raise_output_rank(ln_call *call, size_t least_rank);

#endif
