// Allocates an operator's temporary tensors, and copies its inputs into the layout or type that a
// job needs. Each temporary is a reference in the call's list, which is released when the operator
// returns. So no error path has anything to free.
#include "device/call.h"

ln_tensor *ln_hold(ln_call *call, ln_tensor *tensor) {
  ln_tensor **slot = tensor ? LN_PUSH(ln_workspace_of(call)->temporaries, ln_tensor *) : NULL;
  if (slot) return *slot = tensor;
  ln_tensor_release(tensor);
  return NULL;
}

ln_tensor *ln_temporary(ln_call *call, ln_type type, const ln_shape *shape) {
  return ln_temporary_ordered(call, type, shape, NULL);
}

ln_tensor *ln_temporary_ordered(ln_call *call, ln_type type, const ln_shape *shape,
                                const size_t *order) {
  return ln_hold(call, ln_tensor_new_on(ln_call_device(call), type, shape, order));
}

void *ln_scratch(ln_call *call, size_t count, size_t size) {
  const ln_tensor bytes = {.type = LN_UINT8};
  ln_tensor *holder = ln_hold(call, ln_tensor_new_packed(&bytes, ln_size_mul(count, size)));
  return holder ? holder->data : NULL;
}

void ln_order_like(const ln_tensor *tensor, size_t *order) {
  ln_tensor_order(tensor, order);
  // The order of a broadcast or reversed view says nothing about how it will be used.
  bool is_meaningful = true;
  for (size_t i = 0; tensor->layout == LN_STRIDED && i < tensor->shape.rank; i++)
    is_meaningful &= tensor->strides[i] > 0 || tensor->shape.dims[i] <= 1;
  for (size_t i = 0; !is_meaningful && i < tensor->shape.rank; i++) order[i] = i;
}

ln_tensor *ln_temporary_like(ln_call *call, const ln_tensor *pattern, ln_type type,
                             const ln_shape *shape) {
  if (pattern->layout != LN_STRIDED) return ln_temporary(call, type, shape);
  size_t order[LN_MAX_RANK];
  ln_order_like(pattern, order);
  return ln_temporary_ordered(call, type, shape, order);
}

bool ln_may_overwrite(const ln_call *call, const ln_tensor *tensor) {
  // A shader cannot bind one buffer for both reading and writing.
  return ln_call_device(call) == LN_CPU && ln_tensor_is_unshared(tensor);
}

ln_tensor *ln_result_like(ln_call *call, ln_tensor *x) {
  size_t order[LN_MAX_RANK];
  if (ln_may_overwrite(call, x) && (x->layout == LN_DENSE || ln_tensor_order(x, order))) return x;
  return ln_temporary_like(call, x, x->type, &x->shape);
}

ln_tensor *ln_dense_result_like(ln_call *call, ln_tensor *x) {
  return x->layout == LN_DENSE ? ln_result_like(call, x) : ln_temporary(call, x->type, &x->shape);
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
  if (tensor->layout != LN_STRIDED) return tensor;
  size_t order[LN_MAX_RANK];
  ln_order_like(tensor, order);
  return ln_as_ordered(call, tensor, order);
}

ln_tensor *ln_as_type(ln_call *call, ln_tensor *tensor, ln_type type) {
  if (tensor->type == type) return ln_as_dense(call, tensor);
  return ln_hold(call, ln_tensor_converted(tensor, type));
}

ln_tensor *ln_as_laid_out_for(ln_call *call, ln_tensor *x, ln_tensor *result) {
  if (x->layout == LN_DENSE && result->layout == LN_DENSE) return x;
  size_t order[LN_MAX_RANK];
  ln_tensor_order(result, order);
  if (x->type != result->type || ln_tensor_has_order(x, order))
    return ln_as_ordered(call, x, order);
  return ln_tensor_copy(result, x) ? result : NULL;
}

bool ln_store(ln_call *call, ln_tensor *result, ln_tensor *values) {
  if (values && values->type != result->type) values = ln_as_type(call, values, result->type);
  return values && (values == result || ln_tensor_copy(result, values));
}
