// Helpers for If, Loop and Scan: checks a subgraph's signature, holds state between iterations, and
// allocates the tensors in which scan outputs are stacked.
#include "ops/control/body.h"

#include "ops/movement/parts.h"

ln_body *ln_read_body(ln_config *config, const char *name, size_t inputs, size_t outputs) {
  ln_body *body = ln_attr_body(config, name);
  if (!body || (body->input_count == inputs && body->output_count >= outputs)) return body;
  ln_error_set(LN_INVALID_MODEL, "%s has %zu inputs and %zu outputs, expected %zu and %zu", name,
               body->input_count, body->output_count, inputs, outputs);
  return NULL;
}

ln_body *ln_omit_unwanted(ln_body *body, size_t own_outputs, size_t first_carried, size_t carried) {
  if (!body) return NULL;
  body->may_omit_outputs = true;
  body->own_outputs = own_outputs;
  body->first_carried = first_carried;
  body->carried_count = carried;
  return body;
}

ln_tensor **ln_state_items(ln_call *call, size_t count) {
  if (!call->state) call->state = ln_tensor_new(LN_SEQUENCE, LN_SHAPE(count));
  return call->state ? ln_tensor_items(call->state) : NULL;
}

ln_tensor *ln_take_result(ln_call *call, size_t index) {
  ln_tensor **slot = &ln_tensor_items(call->results)[index], *result = *slot;
  *slot = NULL;
  return result;
}

ln_tensor *ln_body_output_pattern(ln_tensor *pattern, const ln_body *body, size_t output) {
  ln_type type = body->output_types[output];
  pattern->type = ln_type_in(type, LN_TENSORS) ? type : LN_FLOAT32;
  pattern->stands_for = LN_UNDEFINED;

  pattern->shape = body->output_shapes[output];
  return pattern;
}

ln_tensor *ln_stack_new(ln_device device, const ln_tensor *pattern, size_t axis, size_t count) {
  ln_shape shape = pattern->shape;
  if (!ln_expect_type(pattern, "a scan output", LN_TENSORS)) return NULL;
  if (!ln_shape_insert(&shape, axis, (int64_t)count)) return NULL;
  // Half floats are stacked wide, as later items may be even if the first is not.
  ln_type type = ln_stated_type(pattern);
  bool is_half = ln_type_in(type, LN_HALF_FLOATS);
  ln_tensor *stack = ln_tensor_new_on(device, is_half ? LN_FLOAT32 : type, &shape, NULL);
  if (stack && is_half) stack->stands_for = type;
  return stack;
}
