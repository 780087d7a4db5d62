// Elementwise operators that a pass has fused onto a product or a convolution.
#ifndef LN_OPS_EPILOGUE_H
#define LN_OPS_EPILOGUE_H

#include "ops/broadcast.h"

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

// All that happens to a float32 result in one call. Start from {0}, add the operator's own stages,
// bind, have the kernel apply the bound ones, and complete.
typedef struct {
  size_t count, bound;
  ln_stage stages[LN_MAX_STAGES];
  ln_tensor *operands[LN_MAX_STAGES];
} ln_finish;

// `operand` broadcasts against the result. If it is NULL, any operand is in the stage already.
void ln_finish_add(ln_finish *finish, ln_stage stage, ln_tensor *operand);
// Appends the call's epilogue. Then binds stages, from the first on, for as long as their operands
// can be read as matrices with a column for each place along `result`'s innermost axis in `order`.
// A NULL order is row-major, and a NULL result binds nothing.
bool ln_finish_bind(ln_call *call, ln_finish *finish, const ln_tensor *result, const size_t *order);
// The bound stages, for the part of the result from (row, column) on. `room` holds them.
ln_stages ln_finish_stages(const ln_finish *finish, size_t row, size_t column,
                           ln_stage room[LN_MAX_STAGES]);
// Makes output 0 from `result`, through the stages that were not bound.
bool ln_finish_complete(ln_call *call, const ln_finish *finish, ln_tensor *result);
// Puts dims of 1 before those of output 0, until it has this rank.
bool ln_raise_output_rank(ln_call *call, size_t least_rank);

#endif
