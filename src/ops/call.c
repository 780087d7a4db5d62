// Sets an operator's outputs, and records its requests to the evaluator: to enter a subgraph, or to
// run the nodes that a fused operator replaced.
#include "ops/op.h"

ln_tensor *ln_output_take(ln_call *call, size_t index, ln_tensor *tensor) {
  if (index >= call->output_count) return ln_hold(call, tensor);
  ln_tensor_release(call->out[index]);
  return call->out[index] = tensor;
}

ln_tensor *ln_output(ln_call *call, size_t index, ln_type type, const ln_shape *shape) {
  return ln_output_take(call, index, ln_tensor_new_on(call->workspace.device, type, shape, NULL));
}

ln_tensor *ln_output_share(ln_call *call, size_t index, ln_tensor *tensor) {
  return tensor ? ln_output_take(call, index, ln_tensor_retain(tensor)) : NULL;
}

ln_tensor *ln_output_in_place(ln_call *call, size_t index, ln_tensor *input) {
  return ln_output_share(call, index, ln_result_like(call, input));
}

bool ln_enter(ln_call *call, const ln_body *body, ln_tensor *arguments) {
  call->next_body = body;
  call->arguments = arguments;
  return arguments != NULL;
}

bool ln_decline(ln_call *call) { return call->declined = true; }
