// Strided copies on the GPU, which may convert too.
#include <stdlib.h>

#include "device/box.h"
#include "device/gpu/dispatch.h"

enum { WORKGROUP_SIZE = 64 };

static bool supports_tile(const ln_tensor *target, const ln_tensor *source) {
  bool converts = target->type != source->type;
  return !(converts && ln_type_in(target->type, LN_SUBBYTE_INTEGERS)) &&
         ln_gpu_can_walk((const ln_tensor *[]){target, source}, 2, converts ? 0 : LN_AS_BITS);
}

static bool copy_tile(const ln_tensor *target, const ln_tensor *source) {
  bool converts = target->type != source->type;
  ln_walk walk;
  if (!ln_walk_plan(&walk, (const ln_tensor *[]){target, source}, 2)) return false;
  unsigned how = converts ? 0 : LN_AS_BITS;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "copy");
  ln_dispatch_constant(&dispatch, "CONVERTS", converts);
  ln_dispatch_walk(&dispatch, &walk);
  ln_dispatch_bind_strided(&dispatch, "y", target, how | ln_walk_writes(&walk), walk.strides[0]);
  ln_dispatch_bind_strided(&dispatch, "x", source, how | LN_VECTORS, walk.strides[1]);
  return ln_dispatch_run(&dispatch, ln_ceil_div(walk.quads, WORKGROUP_SIZE));
}

static bool fits_binding(const ln_tensor *tensor) {
  ln_reach range = ln_binding_range(tensor);
  return range.end - range.begin <= (int64_t)ln_gpu.binding_bytes;
}

// The axis along which a box reaches furthest in memory.
static size_t longest_axis(const ln_tensor *box) {
  size_t longest = 0;
  int64_t most = 0;
  for (size_t axis = 0; axis < box->shape.rank; axis++) {
    int64_t extent = (int64_t)(box->shape.dims[axis] - 1) * llabs(box->strides[axis]);
    if (extent > most) most = extent, longest = axis;
  }
  return longest;
}

typedef bool tile_visitor(const ln_tensor *target, const ln_tensor *source);

// Cuts two tensors of one shape in half, again and again, until each tile can be bound.
static bool each_tile(const ln_tensor *target, const ln_tensor *source, tile_visitor *visit) {
  if (fits_binding(target) && fits_binding(source)) return visit(target, source);
  ln_tensor to, from;
  ln_box_whole(&to, target);
  ln_box_whole(&from, source);
  from.shape = to.shape;
  ln_tensor_broadcast_strides(source, from.shape.rank, from.strides);
  size_t axis = longest_axis(fits_binding(target) ? &from : &to), length = to.shape.dims[axis];
  // A cut at a multiple of four keeps vectors aligned.
  size_t cut = length < 8 ? length / 2 : length / 8 * 4;
  to.shape.dims[axis] = from.shape.dims[axis] = cut;
  if (!each_tile(&to, &from, visit)) return false;
  ln_box_narrow(&to, axis, cut, length - cut);
  ln_box_narrow(&from, axis, cut, length - cut);
  return each_tile(&to, &from, visit);
}

bool ln_gpu_supports_copy(const ln_tensor *target, const ln_tensor *source) {
  return ln_device_of(target) == LN_GPU && each_tile(target, source, supports_tile);
}

bool ln_gpu_copy(ln_tensor *target, const ln_tensor *source) {
  return each_tile(target, source, copy_tile);
}

ln_tensor *ln_copy_in_order(ln_tensor *weight, const size_t *order) {
  ln_device device = ln_device_of(weight);
  // A view, and not the weight itself, because the result is marked as packed.
  if (device == LN_GPU &&
      (order ? ln_tensor_has_order(weight, order) : weight->layout == LN_DENSE)) {
    ptrdiff_t strides[LN_MAX_RANK];
    ln_tensor_strides(weight, strides);
    return ln_tensor_view(weight, &weight->shape, strides, 0);
  }
  ln_tensor *copy = ln_tensor_new_on(device, weight->type, &weight->shape, order);
  if (copy && ln_tensor_copy(copy, weight)) return copy;
  ln_tensor_release(copy);
  return NULL;
}
