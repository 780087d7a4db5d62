#include "ops/movement/parts.h"

#include <string.h>

bool ln_configure_axis(ln_config *config, void *axis) {
  *(int64_t *)axis = ln_attr_int(config, "axis", 0);
  return true;
}

bool ln_resolve_index(int64_t index, size_t size, size_t *resolved) {
  uint64_t position = (uint64_t)index + (index < 0 ? size : 0);
  *resolved = (size_t)position;
  return position < size ||
         ln_reject("index %lld is out of range for a length of %zu", (long long)index, size);
}

ln_tensor *ln_output_zeros(ln_call *call, ln_type type, const ln_shape *shape) {
  ln_tensor *output = ln_output(call, 0, type, shape);
  if (output) memset(output->data, 0, ln_tensor_bytes(output));
  return output;
}

ln_tensor *ln_tensor_new_like(const ln_tensor *pattern, const ln_shape *shape) {
  // The order of a broadcast or reversed view says nothing about how it will be used.
  bool follows = pattern->layout == LN_STRIDED;
  for (size_t i = 0; follows && i < shape->rank; i++) follows = pattern->strides[i] > 0;
  if (!follows) return ln_tensor_new(pattern->type, shape);
  size_t order[LN_MAX_RANK];
  ln_tensor_order(pattern, order);
  return ln_tensor_new_ordered(pattern->type, shape, order);
}

void ln_box_whole(ln_tensor *box, const ln_tensor *tensor) {
  box->type = tensor->type;
  box->layout = LN_STRIDED;
  box->data = tensor->data;
  box->shape = tensor->shape;
  ln_tensor_strides(tensor, box->strides);
}

void ln_box_narrow(ln_tensor *box, size_t axis, size_t start, size_t length) {
  if (length && ln_shape_product(&box->shape, 0, box->shape.rank)) {
    ptrdiff_t offset = (ptrdiff_t)start * box->strides[axis];
    box->data = (char *)box->data + offset * (ptrdiff_t)ln_type_size(box->type);
  }
  box->shape.dims[axis] = length;
}

ln_tensor *ln_tensor_range(ln_tensor *tensor, size_t axis, size_t start, size_t length) {
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(tensor, strides);
  ln_shape shape = tensor->shape;
  shape.dims[axis] = length;
  return ln_tensor_view(tensor, &shape, strides, length ? (ptrdiff_t)start * strides[axis] : 0);
}

ln_tensor *ln_tensor_pick(ln_tensor *tensor, size_t axis, size_t position) {
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(tensor, strides);
  ptrdiff_t offset = (ptrdiff_t)position * strides[axis];
  ln_shape shape;
  shape.rank = tensor->shape.rank - 1;
  for (size_t i = 0; i < shape.rank; i++) {
    shape.dims[i] = tensor->shape.dims[i + (i >= axis)];
    strides[i] = strides[i + (i >= axis)];
  }
  return ln_tensor_view(tensor, &shape, strides, offset);
}

// Whether the shapes agree but for `free_axis`, which may be beyond the rank.
static bool shapes_join(const ln_shape *a, const ln_shape *b, size_t free_axis) {
  bool same = a->rank == b->rank;
  for (size_t i = 0; same && i < a->rank; i++) same = i == free_axis || a->dims[i] == b->dims[i];
  return same;
}

static ln_tensor *join(ln_tensor *const *parts, size_t count, size_t axis) {
  const ln_tensor *largest = parts[0];
  for (size_t i = 1; i < count; i++) {
    if (parts[i]->count > largest->count && parts[i]->shape.rank > axis) largest = parts[i];
  }
  ln_shape shape = largest->shape;
  shape.dims[axis] = 0;
  bool dense = true;
  for (size_t i = 0; i < count; i++) {
    const ln_tensor *part = parts[i];
    if (!ln_expect_type(part, "a part", (ln_types)1 << largest->type)) return NULL;
    if (shapes_join(&part->shape, &largest->shape, axis)) {
      shape.dims[axis] = ln_size_add(shape.dims[axis], part->shape.dims[axis]);
    } else if (part->count || part->shape.rank != 1) { // PyTorch lets [0] join any shape
      ln_error_set(LN_RUN_FAILED, "cannot join shapes %s and %s along axis %zu",
                   LN_SHOW(&largest->shape), LN_SHOW(&part->shape), axis);
      return NULL;
    }
    dense &= part->layout == LN_DENSE;
  }
  ln_tensor *whole = ln_tensor_new_like(largest, &shape);
  if (!whole) return NULL;
  bool end_to_end = dense && ln_shape_product(&shape, 0, axis) == 1;
  for (size_t i = 0, done = 0; i < count; i++) {
    const ln_tensor *part = parts[i];
    if (!part->count) continue;
    if (end_to_end) {
      memcpy((char *)whole->data + done, part->data, ln_tensor_bytes(part));
      done += ln_tensor_bytes(part);
    } else {
      ln_tensor box;
      ln_box_whole(&box, whole);
      ln_box_narrow(&box, axis, done, part->shape.dims[axis]);
      ln_tensor_copy(&box, part);
      done += part->shape.dims[axis];
    }
  }
  return whole;
}

static ln_tensor *stack(ln_tensor *const *parts, size_t count, size_t axis) {
  const ln_shape *first = &parts[0]->shape;
  ln_shape shape = {0};
  for (size_t i = 0; i <= first->rank; i++) {
    size_t dim = i == axis ? count : first->dims[i - (i > axis)];
    if (!ln_shape_push(&shape, (int64_t)dim)) return NULL;
  }
  ln_tensor *whole = ln_tensor_new(parts[0]->type, &shape);
  for (size_t i = 0; whole && i < count; i++) {
    bool fits = ln_expect_type(parts[i], "a part", (ln_types)1 << whole->type) &&
                ln_expect_shape(parts[i], "a part", first);
    ln_tensor *place = fits ? ln_tensor_pick(whole, axis, i) : NULL;
    if (!place) {
      ln_tensor_release(whole);
      return NULL;
    }
    ln_tensor_copy(place, parts[i]);
    ln_tensor_release(place);
  }
  return whole;
}

ln_tensor *ln_concatenate(ln_tensor *const *parts, size_t count, int64_t axis, bool new_axis) {
  size_t first = 0, resolved; // the first part that can be trusted for the rank
  while (!new_axis && first + 1 < count && !parts[first]->count && parts[first]->shape.rank == 1) {
    first++;
  }
  if (!ln_resolve_axis(axis, parts[first]->shape.rank + new_axis, &resolved)) return NULL;
  if (new_axis) return stack(parts, count, resolved);
  return count == 1 ? ln_tensor_retain(parts[0]) : join(parts + first, count - first, resolved);
}

void *ln_tensor_grow(ln_tensor **tensor) {
  ln_tensor *old = *tensor, *grown = old;
  size_t length = old->shape.dims[0], bytes = ln_tensor_bytes(old);
  size_t row = ln_shape_product(&old->shape, 1, old->shape.rank);
  size_t needed = ln_size_add(bytes, ln_size_mul(row, ln_type_size(old->type)));
  if (needed > old->capacity || !row || !ln_tensor_is_unshared(old)) {
    ln_shape roomy = old->shape;
    roomy.dims[0] += 1 + (row ? length / 2 : 0);
    grown = ln_tensor_new(old->type, &roomy);
    if (!grown) return NULL;
    memcpy(grown->data, old->data, bytes);
    for (size_t i = 0; old->type == LN_SEQUENCE && i < length; i++) {
      ln_tensor_retain(ln_tensor_items(old)[i]);
    }
    ln_tensor_release(old);
    *tensor = grown;
  }
  grown->shape.dims[0] = length + 1;
  grown->count = (length + 1) * row;
  return (char *)grown->data + bytes;
}
