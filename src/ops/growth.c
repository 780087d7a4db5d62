// Appends to a KV cache in amortised constant time, as a dynamic array does: a full cache is copied
// into storage with half as many rows again, and later tokens are written into the spare rows.
#include "ops/growth.h"

#include "ops/axes.h"

bool ln_is_growing(const ln_call *call, const ln_tensor *past) {
  // Strings belong to a run, and float32 that stands for a half is rounded before it is kept.
  if (past->type == LN_STRING || past->stands_for) return false;
  return call->reserves_room || past->storage->claim.room;
}

// The byte at which a tensor begins, on its device.
static size_t start_of(const ln_tensor *tensor) {
  return tensor->data ? (size_t)(uintptr_t)tensor->data : tensor->offset;
}

// Whether `added` rows after those of `past` are free. It may be any view that ends with the last
// claimed row along `axis`, such as a transpose or a sliding window. If so, gives the strides of a
// longer view.
static bool has_room(const ln_tensor *past, size_t axis, size_t added, ptrdiff_t *strides) {
  const ln_claim *claim = &past->storage->claim;
  if (!claim->room || claim->longer || past->type != claim->room->type ||
      past->shape.dims[axis] > claim->rows ||
      added > claim->room->shape.dims[claim->axis] - claim->rows) {
    return false;
  }
  ln_tensor_strides(claim->room, strides);
  ptrdiff_t step = strides[claim->axis];
  size_t skipped = (claim->rows - past->shape.dims[axis]) * (size_t)step * ln_type_size(past->type);
  if (skipped && start_of(past) - start_of(claim->room) != skipped) return false;
  ln_tensor_strides(past, strides);
  for (size_t i = 0; i < past->shape.rank; i++) {
    if (past->shape.dims[i] > 1 && (i == axis ? strides[i] != step : !strides[i])) return false;
  }
  strides[axis] = step;
  return true;
}

// Room for half as many rows again, or NULL with no error if that is not to be had.
static ln_tensor *new_room(ln_device device, ln_type type, ln_shape shape, size_t axis) {
  shape.dims[axis] = ln_size_add(shape.dims[axis], ln_ceil_div(shape.dims[axis], 2));
  ln_tensor *room = ln_tensor_new_on(device, type, &shape, NULL);
  if (!room) (void)ln_error_take();
  return room;
}

static ln_tensor *new_longer(const ln_call *call, const ln_tensor *past, const ln_shape *shape,
                             size_t axis) {
  bool spares = call->reserves_room && ln_is_growing(call, past);
  ln_tensor *room = spares ? new_room(call->workspace.device, past->type, *shape, axis) : NULL;
  if (!room) return ln_tensor_new_on(call->workspace.device, past->type, shape, NULL);
  if (!room->count) {
    ln_tensor_release(room);
    return ln_tensor_new(past->type, shape);
  }
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(room, strides);
  ln_tensor *longer = ln_tensor_claim(room, shape, strides, axis);
  ln_tensor_release(room);
  return longer;
}

ln_tensor *ln_lengthen(ln_call *call, ln_tensor *past, size_t axis, size_t added) {
  ln_shape shape = past->shape;
  size_t held = shape.dims[axis];
  shape.dims[axis] = ln_size_add(held, added);
  ptrdiff_t strides[LN_MAX_RANK];
  if (ln_device_of(past) == call->workspace.device) {
    if (!added) return past;
    if (has_room(past, axis, added, strides)) {
      ln_tensor *view = ln_hold(call, ln_tensor_claim(past, &shape, strides, axis));
      // The claim includes the rows that a sliding window has left behind.
      if (view) view->storage->claim.rows = past->storage->claim.rows + added;
      return view;
    }
  }
  ln_tensor *longer = ln_hold(call, new_longer(call, past, &shape, axis));
  if (longer) longer->stands_for = past->stands_for;
  ln_tensor *front = ln_slice_axis(call, longer, axis, 0, held);
  return front && ln_tensor_copy(front, past) ? longer : NULL;
}

// The GPU cannot read and write one buffer in one dispatch.
static bool fill(ln_call *call, ln_tensor *rows, const ln_tensor *part) {
  if (rows->data || rows->storage->buffer != part->storage->buffer)
    return ln_tensor_copy(rows, part);
  ln_tensor *copy = ln_temporary(call, part->type, &part->shape);
  return copy && ln_tensor_copy(copy, part) && ln_tensor_copy(rows, copy);
}

ln_tensor *ln_append(ln_call *call, ln_tensor *past, ln_tensor *const *parts, size_t count,
                     size_t axis) {
  size_t added = 0, done = past->shape.dims[axis];
  for (size_t i = 0; i < count; i++) added = ln_size_add(added, parts[i]->shape.dims[axis]);
  ln_tensor *longer = ln_lengthen(call, past, axis, added);
  for (size_t i = 0; i < count; done += parts[i++]->shape.dims[axis]) {
    ln_tensor *rows = ln_slice_axis(call, longer, axis, done, parts[i]->shape.dims[axis]);
    if (!rows || !fill(call, rows, parts[i])) return NULL;
  }
  return longer;
}
