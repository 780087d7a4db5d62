// What the operators that run a subgraph many times share.
#ifndef LN_OPS_CONTROL_BODY_H
#define LN_OPS_CONTROL_BODY_H

#include "ops/op.h"

// The subgraph in attribute `name`, if it has this many inputs and at least this many outputs.
const ln_body *ln_read_body(ln_config *config, const char *name, size_t inputs, size_t outputs);

// The items of the execution's state: a sequence of `count` that starts as NULLs.
ln_tensor **ln_state_items(ln_call *call, size_t count);
// Takes the reference to an output of the body, so that the next pass may work on it in place.
ln_tensor *ln_take_result(ln_call *call, size_t index);

// Copies `item` to the end of a new first axis. `*stack` starts as NULL.
bool ln_stack_push(ln_tensor **stack, const ln_tensor *item);
// A new reference to `stack`, or if that is NULL to a stack of none of the body's `output`.
ln_tensor *ln_stack_finish(ln_tensor *stack, const ln_body *body, size_t output);

#endif
