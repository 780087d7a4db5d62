#include "ops/transformer/precision.h"

bool ln_convert_output(ln_call *call, size_t index, ln_type type) {
  ln_tensor *output = index < call->output_count ? call->out[index] : NULL;
  return !output || output->type == type ||
         ln_output_take(call, index, ln_tensor_converted(output, type));
}
