// Narrows and fills strided views that live on the stack, so that copying to part of a tensor
// allocates nothing.
#include "device/box.h"

#include "device/cpu/move/kernels/copy.h"

void ln_box_whole(ln_tensor *box, const ln_tensor *tensor) {
  box->type = tensor->type;
  box->layout = LN_STRIDED;
  box->storage = tensor->storage;
  box->data = tensor->data;
  box->offset = tensor->offset;
  box->shape = tensor->shape;
  ln_tensor_strides(tensor, box->strides);
}

void ln_box_narrow(ln_tensor *box, size_t axis, size_t start, size_t length) {
  if (length && ln_shape_product(&box->shape, 0, box->shape.rank)) {
    ln_tensor_advance(box, (ptrdiff_t)start * box->strides[axis]);
  }
  box->shape.dims[axis] = length;
}

void ln_tensor_fill(ln_tensor *target, const void *value) {
  static const uint64_t zero[2];
  static const ptrdiff_t repeat[LN_MAX_RANK];
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(target, strides);
  ln_copy_strided(target->data, strides, value ? value : zero, repeat, &target->shape,
                  ln_type_size(target->type));
}
