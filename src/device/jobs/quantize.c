// The range of each quantised integer type.
#include "device/jobs/quantize.h"

ln_quantization ln_quantization_of(ln_type type) {
  int32_t count = 1 << ln_type_bits(type);
  int32_t low = ln_type_in(type, LN_SIGNED | LN_TYPE(INT4) | LN_TYPE(INT2)) ? -count / 2 : 0;
  return (ln_quantization){.scale = 1, .zero_point = 0, .low = low, .high = low + count - 1};
}
