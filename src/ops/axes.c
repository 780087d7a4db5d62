// Slices and moves single axes by changing a view's strides, without copying.
#include "ops/axes.h"

ln_tensor *ln_slice_axis(ln_call *call, ln_tensor *tensor, size_t axis, size_t first,
                         size_t count) {
  if (!tensor) return NULL;
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(tensor, strides);
  ln_shape shape = tensor->shape;
  shape.dims[axis] = count;
  ptrdiff_t offset = count ? (ptrdiff_t)first * strides[axis] : 0;
  return ln_hold(call, ln_tensor_view(tensor, &shape, strides, offset));
}

ln_tensor *ln_move_axis(ln_call *call, ln_tensor *tensor, size_t rank, size_t from, size_t to) {
  if (!tensor) return NULL;
  ptrdiff_t before[LN_MAX_RANK], after[LN_MAX_RANK];
  ln_tensor_broadcast_strides(tensor, rank, before);
  size_t missing = rank - tensor->shape.rank;
  ln_shape shape = {rank};
  for (size_t i = 0; i < rank; i++) {
    size_t other = i - (i > to), axis = i == to ? from : other + (other >= from);
    shape.dims[i] = axis < missing ? 1 : tensor->shape.dims[axis - missing];
    after[i] = before[axis];
  }
  return ln_hold(call, ln_tensor_view(tensor, &shape, after, 0));
}

ln_tensor *ln_swap_last_axes(ln_call *call, ln_tensor *tensor) {
  size_t rank = tensor ? tensor->shape.rank : 0;
  return rank < 2 ? tensor : ln_move_axis(call, tensor, rank, rank - 1, rank - 2);
}
