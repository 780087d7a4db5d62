#include "ops/epilogue.h"

#include "ops/halves.h"
#include "ops/movement/views.h"

void ln_finish_add(ln_finish *finish, ln_stage stage, ln_tensor *operand) {
  finish->stages[finish->count] = stage;
  finish->operands[finish->count++] = operand;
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

// Halves and float32 are all held as float32 here, but a model may not mix them.
static ln_types other_float_types(const ln_call *call) {
  ln_types types = call->epilogue ? call->epilogue->types : 0;
  for (size_t i = 0; i < call->operand_count; i++) {
    types |= 1U << ln_stated_type(call->in[call->input_count + i]);
  }
  return types ? types & LN_FLOATS & ~(1U << ln_first_float_type(call)) : 0;
}

bool ln_finish_bind(ln_call *call, ln_finish *finish, const ln_tensor *result,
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
    ln_finish_add(finish, stage, operand);
  }
  for (; result && finish->bound < finish->count; finish->bound++) {
    const ln_tensor *operand = finish->operands[finish->bound];
    if (operand &&
        !as_matrix(operand, &result->shape, order, &finish->stages[finish->bound].operand))
      break;
  }
  return true;
}

ln_stages ln_finish_stages(const ln_finish *finish, size_t row, size_t column,
                           ln_stage room[LN_MAX_STAGES]) {
  ln_stages bound = {finish->stages, finish->bound};
  return row || column ? ln_stages_at(bound, row, column, room) : bound;
}

bool ln_raise_output_rank(ln_call *call, size_t least_rank) {
  const ln_shape *shape = &call->out[0]->shape;
  if (shape->rank >= least_rank) return true;
  ln_shape raised = {least_rank};
  for (size_t i = 0; i < raised.rank; i++) raised.dims[i] = 1;
  return ln_shape_broadcast(&raised, shape) &&
         ln_output_take(call, 0, ln_tensor_reshaped(call->out[0], &raised));
}

bool ln_finish_complete(ln_call *call, const ln_finish *finish, ln_tensor *result) {
  if (finish->bound == finish->count) ln_output_share(call, 0, result);
  for (size_t next = finish->bound; next < finish->count;) {
    ln_tensor *inputs[LN_MAX_OPERANDS] = {result};
    ln_stages part = {finish->stages + next, 0};
    for (size_t count = 1; next < finish->count && count < LN_MAX_OPERANDS; next++, part.count++) {
      if (finish->operands[next]) inputs[count++] = finish->operands[next];
    }
    if (!ln_elementwise_stages(call, inputs, part)) return false;
    if (next < finish->count && !(result = ln_hold(call, ln_tensor_retain(call->out[0]))))
      return false;
  }
  return !call->epilogue || ln_raise_output_rank(call, call->epilogue->least_rank);
}

// A chain of elementwise operators with nothing before it.
static bool elementwise_chain(ln_call *call) {
  for (size_t i = 0; i <= call->operand_count; i++) {
    if (call->in[i]->type != LN_FLOAT32) return ln_decline(call);
  }
  if (other_float_types(call)) return ln_decline(call);
  call->kernel = "stages";
  ln_finish finish;
  finish.count = finish.bound = 0;
  return ln_finish_bind(call, &finish, NULL, NULL) &&
         ln_finish_complete(call, &finish, call->in[0]);
}

LN_FAMILY(epilogue,
          LN_OP(Elementwise, 1, LN_LATEST, "*", elementwise_chain, .flags = LN_WIDEN_HALVES,
                .domain = LN_FUSED, .strided = LN_FIRST_INPUT, .id = LN_ID_ELEMENTWISE));
