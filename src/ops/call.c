// An operator's outputs and temporaries.
#include "ops/op.h"

ln_device ln_call_device(const ln_call *call) { return call->device; }
void ln_name_kernel(ln_call *call, const char *name) { call->kernel = name; }

ln_tensor *ln_hold(ln_call *call, ln_tensor *tensor) {
  ln_tensor **slot = tensor ? LN_PUSH(call->temporaries, ln_tensor *) : NULL;
  if (slot) return *slot = tensor;
  ln_tensor_release(tensor);
  return NULL;
}

ln_tensor *ln_temporary(ln_call *call, ln_type type, const ln_shape *shape) {
  return ln_temporary_ordered(call, type, shape, NULL);
}

ln_tensor *ln_temporary_ordered(ln_call *call, ln_type type, const ln_shape *shape,
                                const size_t *order) {
  return ln_hold(call, ln_tensor_new_on(call->device, type, shape, order));
}

void *ln_scratch(ln_call *call, size_t count, size_t size) {
  const ln_tensor bytes = {.type = LN_UINT8};
  ln_tensor *holder = ln_hold(call, ln_tensor_new_packed(&bytes, ln_size_mul(count, size)));
  return holder ? holder->data : NULL;
}

ln_tensor *ln_output_take(ln_call *call, size_t index, ln_tensor *tensor) {
  if (index >= call->output_count) return ln_hold(call, tensor);
  ln_tensor_release(call->out[index]);
  return call->out[index] = tensor;
}

ln_tensor *ln_output(ln_call *call, size_t index, ln_type type, const ln_shape *shape) {
  return ln_output_take(call, index, ln_tensor_new_on(call->device, type, shape, NULL));
}

ln_tensor *ln_output_share(ln_call *call, size_t index, ln_tensor *tensor) {
  return tensor ? ln_output_take(call, index, ln_tensor_retain(tensor)) : NULL;
}

ln_tensor *ln_output_in_place(ln_call *call, size_t index, ln_tensor *input) {
  if (call->device == LN_CPU && ln_tensor_is_unshared(input))
    return ln_output_share(call, index, input);
  if (input->layout == LN_DENSE) return ln_output(call, index, input->type, &input->shape);
  size_t order[LN_MAX_RANK];
  ln_tensor_order(input, order);
  return ln_output_take(call, index,
                        ln_tensor_new_on(call->device, input->type, &input->shape, order));
}

ln_tensor *ln_as_dense(ln_call *call, ln_tensor *tensor) {
  return tensor->layout == LN_STRIDED ? ln_hold(call, ln_tensor_dense(tensor)) : tensor;
}

ln_tensor *ln_as_ordered(ln_call *call, ln_tensor *tensor, const size_t *order) {
  if (ln_tensor_has_order(tensor, order)) return tensor;
  ln_tensor *ordered = ln_temporary_ordered(call, tensor->type, &tensor->shape, order);
  return ordered && ln_tensor_copy(ordered, tensor) ? ordered : NULL;
}

ln_tensor *ln_as_gapless(ln_call *call, ln_tensor *tensor) {
  size_t order[LN_MAX_RANK];
  if (tensor->layout != LN_STRIDED || ln_tensor_order(tensor, order)) return tensor;
  // The order of a broadcast or reversed view says nothing about how it will be used.
  for (size_t i = 0; i < tensor->shape.rank; i++) {
    if (tensor->strides[i] <= 0 && tensor->shape.dims[i] > 1) return ln_as_dense(call, tensor);
  }
  return ln_as_ordered(call, tensor, order);
}

ln_tensor *ln_as_type(ln_call *call, ln_tensor *tensor, ln_type type) {
  if (tensor->type == type) return ln_as_dense(call, tensor);
  return ln_hold(call, ln_tensor_converted(tensor, type));
}

bool ln_enter(ln_call *call, const ln_body *body, ln_tensor *arguments) {
  call->next_body = body;
  call->arguments = arguments;
  return arguments != NULL;
}

bool ln_decline(ln_call *call) { return call->declined = true; }
