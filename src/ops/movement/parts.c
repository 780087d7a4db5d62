// Takes tensors apart along an axis as strided views, and concatenates or stacks them by copying.
#include "ops/movement/parts.h"

#include <string.h>

bool ln_configure_axis(ln_config *config, void *axis) {
  *(int64_t *)axis = ln_attr_int(config, "axis", 0);
  return true;
}

bool ln_read_length(const ln_tensor *lengths, size_t index, size_t longest, size_t *length) {
  int64_t given = lengths ? ln_int_at(lengths, index) : (int64_t)longest;
  *length = (size_t)given;
  return (given >= 0 && given <= (int64_t)longest) ||
         ln_reject("sequence_lens holds %lld, expected 0 to %zu", (long long)given, longest);
}

bool ln_shape_insert(ln_shape *shape, size_t axis, int64_t dim) {
  if (!ln_shape_push(shape, dim)) return false;
  for (size_t i = shape->rank - 1; i > axis; i--) shape->dims[i] = shape->dims[i - 1];
  shape->dims[axis] = (size_t)dim;
  return true;
}

void ln_copy_element(ln_tensor *target, size_t to, const ln_tensor *source, size_t from) {
  memcpy(ln_element(target, to), ln_element(source, from), ln_type_size(source->type));
}

ln_tensor *ln_output_zeros(ln_call *call, ln_type type, const ln_shape *shape) {
  ln_tensor *output = ln_output(call, 0, type, shape);
  if (output) memset(output->data, 0, ln_tensor_bytes(output));
  return output;
}

ln_tensor *ln_tensor_new_like(ln_device device, const ln_tensor *pattern, const ln_shape *shape) {
  // The order of a broadcast or reversed view says nothing about how it will be used.
  bool follows = pattern->layout == LN_STRIDED;
  for (size_t i = 0; follows && i < shape->rank; i++) follows = pattern->strides[i] > 0;
  if (!follows) return ln_tensor_new_on(device, pattern->type, shape, NULL);
  size_t order[LN_MAX_RANK];
  ln_tensor_order(pattern, order);
  return ln_tensor_new_on(device, pattern->type, shape, order);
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

// PyTorch lets [0] join any shape, and onnxruntime lets callers give an empty cache any batch size.
static bool adds_nothing(const ln_tensor *part, const ln_tensor *largest, size_t axis) {
  if (part->shape.rank == 1) return !part->count;
  return largest->count && part->shape.rank == largest->shape.rank && !part->shape.dims[axis];
}

static ln_tensor *join(ln_device device, ln_tensor *const *parts, size_t count, size_t axis) {
  const ln_tensor *largest = parts[0];
  for (size_t i = 1; i < count; i++) {
    if (parts[i]->count > largest->count && parts[i]->shape.rank > axis) largest = parts[i];
  }
  ln_shape shape = largest->shape;
  shape.dims[axis] = 0;
  for (size_t i = 0; i < count; i++) {
    const ln_tensor *part = parts[i];
    if (!ln_expect_same_type(part, "a part", largest)) return NULL;
    if (shapes_join(&part->shape, &largest->shape, axis)) {
      shape.dims[axis] = ln_size_add(shape.dims[axis], part->shape.dims[axis]);
    } else if (!adds_nothing(part, largest, axis)) {
      ln_error_set(LN_RUN_FAILED, "cannot join shapes %s and %s along axis %zu",
                   LN_SHOW(&largest->shape), LN_SHOW(&part->shape), axis);
      return NULL;
    }
  }
  ln_tensor *whole = ln_tensor_new_like(device, largest, &shape);
  if (whole && ln_tensor_join(whole, parts, count, axis)) return whole;
  ln_tensor_release(whole);
  return NULL;
}

bool ln_tensor_place(ln_tensor *whole, size_t axis, size_t position, ln_tensor *item) {
  ln_tensor *place = ln_tensor_pick(whole, axis, position);
  bool fits = place && ln_expect_same_type(item, "an item", whole) &&
              ln_expect_shape(item, "an item", &place->shape);
  ln_tensor *converted = !fits                       ? NULL
                         : item->type == whole->type ? ln_tensor_retain(item)
                                                     : ln_tensor_converted(item, whole->type);
  if (converted) ln_tensor_copy(place, converted);
  ln_tensor_release(converted);
  ln_tensor_release(place);
  return !ln_failed();
}

static ln_tensor *stack(ln_tensor *const *parts, size_t count, size_t axis) {
  ln_shape shape = parts[0]->shape;
  if (!ln_shape_insert(&shape, axis, (int64_t)count)) return NULL;
  ln_tensor *whole = ln_tensor_new(parts[0]->type, &shape);
  if (whole) whole->stands_for = parts[0]->stands_for;
  for (size_t i = 0; whole && i < count; i++) {
    if (ln_tensor_place(whole, axis, i, parts[i])) continue;
    ln_tensor_release(whole);
    return NULL;
  }
  return whole;
}

ln_tensor *ln_concatenate_on(ln_device device, ln_tensor *const *parts, size_t count, int64_t axis,
                             bool new_axis) {
  size_t first = 0, resolved; // the first part that can be trusted for the rank
  while (!new_axis && first + 1 < count && !parts[first]->count && parts[first]->shape.rank == 1) {
    first++;
  }
  if (!ln_resolve_axis(axis, parts[first]->shape.rank + new_axis, &resolved)) return NULL;
  if (new_axis) return stack(parts, count, resolved);
  return count == 1 ? ln_tensor_retain(parts[0])
                    : join(device, parts + first, count - first, resolved);
}
