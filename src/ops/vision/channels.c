// Allocates a channels-last output of zeros, for operators that accumulate samples into it.
#include "ops/vision/channels.h"

#include <string.h>

#include "ops/window.h"

ln_tensor *ln_output_channels_last(ln_call *call, ln_type type, const ln_shape *shape) {
  size_t order[LN_MAX_RANK];
  ln_channels_last_order(shape->rank, order);
  ln_tensor *y = ln_output_take(call, 0, ln_tensor_new_ordered(type, shape, order));
  if (y) memset(y->data, 0, ln_tensor_bytes(y));
  return y;
}
