// Runs a standard operator inside another one: it looks the operator up in the table, configures it
// from the outer node's attributes, and calls it on a copy of the outer call.
#include "ops/borrow.h"

#include "ops/registry.h"

bool ln_borrow(const ln_config *config, const char *name, int opset, ln_borrowed *borrowed) {
  const ln_op *op = ln_op_find(LN_ONNX, name, opset);
  if (!op) return ln_fail(LN_UNSUPPORTED, "it needs %s, opset %d", name, opset);
  *borrowed = (ln_borrowed){
      .op = op, .params = ln_arena_alloc(config->arena, op->params_size, 1), .opset = opset};
  ln_config inner = *config;
  inner.opset = opset;
  inner.variant = op->variant;
  return borrowed->params && (!op->configure || op->configure(&inner, borrowed->params));
}

bool ln_borrowed_run(const ln_borrowed *borrowed, ln_call *call, ln_tensor **inputs, size_t count) {
  if (!(borrowed->op->flags & LN_ON_ANY_DEVICE) && !ln_require_cpu(call)) return false;
  for (size_t i = 0; i < count; i++) {
    bool may_be_strided = borrowed->op->strided >> ln_min(i, 31) & 1;
    if (!inputs[i] || !(may_be_strided || (inputs[i] = ln_as_dense(call, inputs[i])))) return false;
  }
  ln_call inner = *call;
  inner.in = inputs;
  inner.input_count = count;
  inner.params = borrowed->params;
  inner.opset = borrowed->opset;
  inner.variant = borrowed->op->variant;
  inner.epilogue = NULL;
  inner.operand_count = 0;
  return borrowed->op->run(&inner);
}
