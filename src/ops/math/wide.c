// Converts a tensor to 64-bit numbers and back, so that a rare operator needs one loop for all
// types.
#include "ops/math/wide.h"

#include "device/cpu/move/kernels/convert.h"

const ln_number *ln_widened(ln_call *call, const ln_tensor *tensor, ln_type wide) {
  if (tensor->type == wide) return tensor->data;
  ln_number *numbers = ln_scratch(call, tensor->count, sizeof *numbers);
  if (numbers) ln_convert(numbers, wide, tensor->data, tensor->type, tensor->count);
  return numbers;
}

bool ln_output_converted(ln_call *call, size_t index, ln_tensor *tensor, ln_type type) {
  return tensor && ln_output_take(call, index, ln_tensor_converted(tensor, type));
}
