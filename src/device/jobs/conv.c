// The channels-last (NHWC) order in memory, and copying a tensor into it.
#include "device/jobs/conv.h"

void ln_channels_last_order(size_t rank, size_t *order) {
  order[0] = 0;
  for (size_t i = 1; i < rank; i++) order[i] = i + 1 < rank ? i + 1 : 1;
}

ln_tensor *ln_as_channels_last(ln_call *call, ln_tensor *tensor) {
  if (!tensor) return NULL;
  size_t order[LN_MAX_RANK];
  ln_channels_last_order(tensor->shape.rank, order);
  return ln_as_ordered(call, tensor, order);
}
