// Boxes: rectangular parts of a tensor, to copy to or from. Operators and devices both use them.
#ifndef LN_DEVICE_BOX_H
#define LN_DEVICE_BOX_H

#include "device/device.h"

// A box is a strided view that lives on the stack and holds no reference. It starts as the whole
// tensor, and is then narrowed to a range along one axis at a time.
void ln_box_whole(ln_tensor *box, const ln_tensor *tensor);
void ln_box_narrow(ln_tensor *box, size_t axis, size_t start, size_t length);

// These two are for tensors of the host.
static inline void *ln_element(const ln_tensor *tensor, size_t index) {
  return (char *)tensor->data + index * ln_type_size(tensor->type);
}
// Sets all of `target` to the element at `value`, or to zero if that is NULL.
void ln_tensor_fill(ln_tensor *target, const void *value);

#endif
