// Applies the elementwise stages that a pass has fused onto a matmul or a convolution. Those whose
// operands the kernel can read run inside it, and the rest run as a job of their own afterwards.
// This file also has Elementwise, the fused operator for such stages with no kernel before them.
#include "ops/epilogue.h"

#include "ops/half_precision.h"
#include "ops/movement/views.h"

// Half floats and float32 are all held as float32 here, but a model may not mix them.
static ln_types other_float_types(const ln_call *call) {
  ln_types types = call->epilogue ? call->epilogue->types : 0;
  for (size_t i = 0; i < call->operand_count; i++) {
    types |= 1U << ln_stated_type(call->in[call->input_count + i]);
  }
  return types ? types & LN_FLOATS & ~(1U << ln_first_float_type(call)) : 0;
}

bool ln_epilogue_bind(ln_call *call, ln_chain *chain, const ln_tensor *result,
                      const size_t *order) {
  ln_types others = other_float_types(call);
  if (others) {
    return ln_expect_type(&(ln_tensor){.type = (ln_type)__builtin_ctz(others)},
                          "an operand fused into it", 1U << ln_first_float_type(call));
  }
  ln_tensor **operands =
      call->in + call->input_count + (call->epilogue && call->epilogue->adds_integers);
  for (size_t i = 0; call->epilogue && i < call->epilogue->count; i++) {
    ln_stage stage = call->epilogue->stages[i];
    ln_tensor *operand = ln_stage_has_operand(stage.kind) ? *operands++ : NULL;
    if (!ln_expect_type(operand, "an operand fused into it", LN_TYPE(FLOAT32))) return false;
    ln_chain_add(chain, stage, operand);
  }
  if (result) ln_chain_bind(chain, &result->shape, order);
  return true;
}

bool ln_elementwise_stages(ln_call *call, ln_tensor *const *inputs, ln_stages stages) {
  return ln_output_share(call, 0, ln_apply_stages(call, inputs, stages));
}

bool ln_raise_output_rank(ln_call *call, size_t least_rank) {
  const ln_shape *shape = &call->out[0]->shape;
  if (shape->rank >= least_rank) return true;
  ln_shape raised = {least_rank};
  for (size_t i = 0; i < raised.rank; i++) raised.dims[i] = 1;
  return ln_shape_broadcast(&raised, shape) &&
         ln_output_take(call, 0, ln_tensor_reshaped(call->out[0], &raised));
}

bool ln_epilogue_complete(ln_call *call, const ln_chain *chain, ln_tensor *result) {

  for (size_t next = chain->bound; next < chain->count;) {
    ln_tensor *inputs[LN_MAX_OPERANDS] = {result};
    ln_stages part = {chain->stages + next, 0};
    for (size_t count = 1; next < chain->count && count < LN_MAX_OPERANDS; next++, part.count++) {
      if (chain->operands[next]) inputs[count++] = chain->operands[next];
    }
    if (!(result = ln_apply_stages(call, inputs, part))) return false;
  }
  ln_output_share(call, 0, result);
  return !call->epilogue || ln_raise_output_rank(call, call->epilogue->least_rank);
}

// A chain of elementwise operators with nothing before it.
static bool elementwise_chain(ln_call *call) {
  for (size_t i = 0; i <= call->operand_count; i++) {
    if (call->in[i]->type != LN_FLOAT32) return ln_decline(call);
  }
  if (other_float_types(call)) return ln_decline(call);
  ln_name_kernel(call, "stages");
  ln_chain chain;
  chain.count = chain.bound = 0;
  return ln_epilogue_bind(call, &chain, NULL, NULL) &&
         ln_epilogue_complete(call, &chain, call->in[0]);
}

LN_FAMILY(epilogue, LN_OP(Elementwise, 1, LN_LATEST, "*", elementwise_chain,
                          .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .domain = LN_FUSED,
                          .strided = LN_FIRST_INPUT, .id = LN_ID_ELEMENTWISE));
