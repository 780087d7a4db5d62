// Gives one output a type other than the first input's. A half-precision output stays in float32,
// and is only marked.
#include "ops/transformer/precision.h"

#include "ops/half_precision.h"

bool ln_convert_output(ln_call *call, size_t index, ln_type type) {
  ln_tensor *output = index < call->output_count ? call->out[index] : NULL;
  if (!output) return true;
  call->keep_type |= 1U << index;
  ln_type held = output->type != type && ln_type_in(type, LN_HALF_FLOATS) ? LN_FLOAT32 : type;
  return (output->type == held || ln_output_take(call, index, ln_tensor_converted(output, held))) &&
         ln_restate(&call->out[index], type);
}
