// Moves a half-precision value (float16 or bfloat16) between its two forms: its own type, and
// float32 that is marked with that type.
#include "ops/half_precision.h"

bool ln_restate(ln_tensor **slot, ln_type type) {
  ln_tensor *tensor = *slot;
  if (ln_stated_type(tensor) == type) return true;
  if (tensor->references > 1) {
    ptrdiff_t strides[LN_MAX_RANK];
    ln_tensor_strides(tensor, strides);
    if (!ln_tensor_replace(slot, ln_tensor_view(tensor, &tensor->shape, strides, 0))) return false;
  }
  (*slot)->stands_for = type == LN_FLOAT32 ? LN_UNDEFINED : type;
  return true;
}

bool ln_widen(ln_tensor **slot) {
  ln_type type = (*slot)->type;
  if (!ln_type_in(type, LN_HALF_FLOATS) || (*slot)->layout == LN_PACKED) return true;
  return ln_tensor_replace(slot, ln_tensor_converted(*slot, LN_FLOAT32)) && ln_restate(slot, type);
}

bool ln_narrow(ln_tensor **slot) {
  ln_tensor *tensor = *slot;
  if (tensor->stands_for)
    return ln_tensor_replace(slot, ln_tensor_converted(tensor, tensor->stands_for));
  if (tensor->type != LN_SEQUENCE || !tensor->count ||
      !ln_type_in(ln_stated_type(ln_tensor_items(tensor)[0]), LN_HALF_FLOATS)) {
    return true;
  }
  // Others may hold the sequence, and are to go on seeing what was not rounded.
  ln_tensor *copy = ln_tensor_new(LN_SEQUENCE, &tensor->shape);
  for (size_t i = 0; copy && i < copy->count; i++) {
    ln_tensor_items(copy)[i] = ln_tensor_retain(ln_tensor_items(tensor)[i]);
  }
  if (!ln_tensor_replace(slot, copy)) return false;
  for (size_t i = 0; i < copy->count; i++) {
    if (!ln_narrow(&ln_tensor_items(copy)[i])) return false;
  }
  return true;
}

ln_type ln_first_float_type(const ln_call *call) {
  for (size_t i = 0; i < call->input_count; i++) {
    if (call->in[i] && ln_type_in(call->in[i]->type, LN_FLOATS)) return ln_stated_type(call->in[i]);
  }
  return LN_FLOAT32;
}
