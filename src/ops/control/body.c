#include "ops/control/body.h"

#include <string.h>

#include "ops/movement/parts.h"

const ln_body *ln_read_body(ln_config *config, const char *name, size_t inputs, size_t outputs) {
  const ln_body *body = ln_attr_body(config, name);
  if (!body || (body->input_count == inputs && body->output_count >= outputs)) return body;
  ln_error_set(LN_INVALID_MODEL, "%s has %zu inputs and %zu outputs, expected %zu and %zu", name,
               body->input_count, body->output_count, inputs, outputs);
  return NULL;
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

static ln_tensor *empty_stack(ln_type type, const ln_shape *item) {
  ln_shape shape = {1, {0}};
  for (size_t i = 0; i < item->rank; i++) {
    if (!ln_shape_push(&shape, (int64_t)item->dims[i])) return NULL;
  }
  return ln_tensor_new(type, &shape);
}

bool ln_stack_push(ln_tensor **stack, const ln_tensor *item) {
  const char *name = "a scan output";
  if (!ln_expect_type(item, name, *stack ? (ln_types)1 << (*stack)->type : LN_TENSORS)) {
    return false;
  }
  if (!*stack) *stack = empty_stack(item->type, &item->shape);
  if (!*stack) return false;
  ln_shape expected = {(*stack)->shape.rank - 1};
  memcpy(expected.dims, (*stack)->shape.dims + 1, expected.rank * sizeof(size_t));
  void *place = ln_expect_shape(item, name, &expected) ? ln_tensor_grow(stack) : NULL;
  if (place) memcpy(place, item->data, ln_tensor_bytes(item));
  return place;
}

ln_tensor *ln_stack_finish(ln_tensor *stack, const ln_body *body, size_t output) {
  if (stack) return ln_tensor_retain(stack);
  ln_type type = body->output_types[output];
  return empty_stack(ln_type_in(type, LN_TENSORS) ? type : LN_FLOAT32,
                     &body->output_shapes[output]);
}
