// Allocates the results of elementwise jobs, and binds the operands of an epilogue: describes each
// as a matrix with strides, which a kernel can read beside the tile that it has just computed.
#include "device/jobs/stages.h"

size_t ln_stages_operand_count(ln_stages stages) {
  size_t count = 0;
  for (size_t i = 0; i < stages.count; i++) count += ln_stage_has_operand(stages.stages[i].kind);
  return count;
}

// Of the inputs that are as large as the output, a strided one decides its order in memory: that
// keeps a convolution's result channels-last.
static void choose_order(ln_tensor *const *inputs, size_t count, const ln_shape *shape,
                         size_t *order) {
  for (size_t i = 0; i < count; i++) {
    const ln_tensor *input = inputs[i];
    if (input->layout != LN_STRIDED || !ln_shape_equal(&input->shape, shape)) continue;
    bool forward = true;
    for (size_t d = 0; d < shape->rank; d++)
      forward &= shape->dims[d] == 1 || input->strides[d] > 0;
    ln_tensor_order(input, order);
    if (forward) return;
  }
  for (size_t d = 0; d < shape->rank; d++) order[d] = d;
}

ln_tensor *ln_broadcast_result(ln_call *call, ln_tensor *const *inputs, size_t count, ln_type type,
                               size_t reusable) {
  ln_shape shape = inputs[0]->shape;
  for (size_t i = 1; i < count; i++) {
    if (!ln_shape_broadcast(&shape, &inputs[i]->shape)) return NULL;
  }
  size_t order[LN_MAX_RANK];
  choose_order(inputs, count, &shape, order);
  for (size_t i = 0; i < reusable; i++) {
    ln_tensor *input = inputs[i];
    bool suits = ln_may_overwrite(call, input) && input->type == type;
    for (size_t other = 0; other < count; other++) suits &= other == i || inputs[other] != input;
    if (suits && ln_shape_equal(&input->shape, &shape) && ln_tensor_has_order(input, order))
      return input;
  }
  return ln_temporary_ordered(call, type, &shape, order);
}

ln_tensor *ln_apply_stages(ln_call *call, ln_tensor *const *inputs, ln_stages stages) {
  // A later stage's operand would be overwritten before it is read.
  size_t reusable = ln_stage_has_operand(stages.stages[0].kind) ? 2 : 1;
  ln_tensor *result =
      ln_broadcast_result(call, inputs, 1 + ln_stages_operand_count(stages), LN_FLOAT32, reusable);
  const ln_stages_job job = {.inputs = inputs, .stages = stages, .result = result};
  return result && (!result->count || ln_run_stages(call, &job)) ? result : NULL;
}

void ln_chain_add(ln_chain *chain, ln_stage stage, ln_tensor *operand) {
  chain->stages[chain->count] = stage;
  chain->operands[chain->count++] = operand;
}

void ln_chain_add_bias(ln_chain *chain, ln_tensor *bias) {
  ln_chain_add(
      chain, (ln_stage){LN_STAGE_ADD, .operand = {.data = bias->data, .row_stride = 0, .step = 1}},
      bias);
  chain->bound = chain->count;
}

static bool as_matrix(const ln_tensor *tensor, const ln_shape *shape, const size_t *order,
                      ln_operand *operand) {
  if (!ln_shape_broadcasts_to(&tensor->shape, shape)) return false;
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_broadcast_strides(tensor, shape->rank, strides);
  *operand = (ln_operand){tensor->data};
  int64_t rows = 1;
  for (size_t i = shape->rank; i--;) {
    size_t axis = order ? order[i] : i;
    if (i + 1 == shape->rank) {
      operand->step = shape->dims[axis] > 1 ? (size_t)strides[axis] : 1;
    } else if (shape->dims[axis] > 1) {
      if (rows == 1) operand->row_stride = strides[axis];
      if (strides[axis] != rows * operand->row_stride) return false;
      rows *= (int64_t)shape->dims[axis];
    }
  }
  return operand->step <= 1;
}

void ln_chain_bind(ln_chain *chain, const ln_shape *result, const size_t *order) {
  for (; chain->bound < chain->count; chain->bound++) {
    const ln_tensor *operand = chain->operands[chain->bound];
    if (operand && !as_matrix(operand, result, order, &chain->stages[chain->bound].operand)) break;
  }
}
