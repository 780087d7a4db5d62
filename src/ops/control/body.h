// What the operators that run a subgraph (a body) share: If, Loop, Scan and SequenceMap.
#ifndef LN_OPS_CONTROL_BODY_H
#define LN_OPS_CONTROL_BODY_H

#include "ops/op.h"

// The subgraph in attribute `name`, if it has this many inputs and at least this many outputs.
ln_body *ln_read_body(ln_config *config, const char *name, size_t inputs, size_t outputs);
// Lets a body leave the outputs that nothing needs NULL; see ln_body. Passes on a NULL `body`.
ln_body *ln_omit_unwanted(ln_body *body, size_t own_outputs, size_t first_carried, size_t carried);

// The items of the execution's state: a sequence of `count` that starts as NULLs.
ln_tensor **ln_state_items(ln_call *call, size_t count);
// Takes the reference to an output of the body, so that the next pass may work on it in place.
ln_tensor *ln_take_result(ln_call *call, size_t index);

// Gives `pattern` the declared type and shape of an output, for a body that never ran.
ln_tensor *ln_body_output_pattern(ln_tensor *pattern, const ln_body *body, size_t output);
// A new tensor with room along a new axis for `count` items like `pattern`. A loop puts it on the
// device of its first item, so that stacking results of the GPU needs no readback.
ln_tensor *ln_stack_new(ln_device device, const ln_tensor *pattern, size_t axis, size_t count);

#endif
