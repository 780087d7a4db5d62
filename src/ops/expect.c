// Reads small inputs such as axes and shapes on the host, and checks ranks, shapes and types, with
// error messages that name the input.
#include "device/cpu/move/kernels/convert.h"
#include "ops/op.h"

static const void *element_at(const ln_tensor *tensor, size_t index) {
  return (const char *)tensor->data + index * ln_type_size(tensor->type);
}

int64_t ln_int_at(const ln_tensor *tensor, size_t index) {
  if (tensor->type == LN_INT64) return ((const int64_t *)tensor->data)[index];
  if (tensor->type == LN_INT32) return ((const int32_t *)tensor->data)[index];
  int64_t value;
  ln_convert(&value, LN_INT64, element_at(tensor, index), tensor->type, 1);
  return value;
}

double ln_float_at(const ln_tensor *tensor, size_t index) {
  if (tensor->type == LN_FLOAT32) return ((const float *)tensor->data)[index];
  double value;
  ln_convert(&value, LN_FLOAT64, element_at(tensor, index), tensor->type, 1);
  return value;
}

bool ln_read_int(const ln_tensor *tensor, const char *name, int64_t *value) {
  if (!ln_expect_type(tensor, name, LN_CONVERTIBLE) || !ln_expect_count(tensor, name, 1))
    return false;
  if (tensor) *value = ln_int_at(tensor, 0);
  return true;
}

bool ln_read_float(const ln_tensor *tensor, const char *name, double *value) {
  if (!ln_expect_type(tensor, name, LN_CONVERTIBLE) || !ln_expect_count(tensor, name, 1))
    return false;
  if (tensor) *value = ln_float_at(tensor, 0);
  return true;
}

bool ln_read_shape(const ln_tensor *tensor, const char *name, ln_shape *shape) {
  if (!ln_expect_rank(tensor, name, 0, 1)) return false;
  shape->rank = 0;
  for (size_t i = 0; i < tensor->count; i++) {
    if (!ln_shape_push(shape, ln_int_at(tensor, i))) return false;
  }
  return true;
}

bool ln_resolve_axis(int64_t axis, size_t rank, size_t *resolved) {
  if (axis < -(int64_t)rank || axis >= (int64_t)rank) {
    return ln_reject("axis %lld is out of range for rank %zu", (long long)axis, rank);
  }
  *resolved = (size_t)(axis < 0 ? axis + (int64_t)rank : axis);
  return true;
}

bool ln_read_axes(const ln_tensor *tensor, size_t rank, size_t axes[LN_MAX_RANK], size_t *count) {
  uint32_t seen = 0;
  if (rank > LN_MAX_RANK) {
    return ln_fail(LN_LIMIT, "a tensor's rank is over the limit of %d", LN_MAX_RANK);
  }
  for (*count = 0; tensor && *count < tensor->count; ++*count) {
    size_t axis;
    if (!ln_resolve_axis(ln_int_at(tensor, *count), rank, &axis)) return false;
    if (seen >> axis & 1) return ln_reject("axis %zu is given twice", axis);
    seen |= 1U << axis;
    axes[*count] = axis;
  }
  return true;
}

bool ln_expect_rank(const ln_tensor *tensor, const char *name, size_t lowest, size_t highest) {
  if (!tensor || (tensor->shape.rank >= lowest && tensor->shape.rank <= highest)) return true;
  bool low = tensor->shape.rank < lowest;
  return ln_reject("%s has shape %s, expected rank %zu%s", name, LN_SHOW(&tensor->shape),
                   low ? lowest : highest,
                   lowest == highest ? ""
                   : low             ? " or more"
                                     : " or less");
}

bool ln_expect_shape(const ln_tensor *tensor, const char *name, const ln_shape *shape) {
  return !tensor || ln_shape_equal(&tensor->shape, shape) ||
         ln_reject("%s has shape %s, expected %s", name, LN_SHOW(&tensor->shape), LN_SHOW(shape));
}

bool ln_expect_count(const ln_tensor *tensor, const char *name, size_t count) {
  return !tensor || tensor->count == count ||
         ln_reject("%s has shape %s, expected %zu element%s", name, LN_SHOW(&tensor->shape), count,
                   count == 1 ? "" : "s");
}

bool ln_expect_type(const ln_tensor *tensor, const char *name, ln_types types) {
  if (!tensor || ln_type_in(tensor->type, types)) return true;
  bool single = !(types & (types - 1));
  return ln_reject("%s is %s, %s%s", name, ln_type_name(ln_stated_type(tensor)),
                   single ? "expected " : "which this operator does not take",
                   single ? ln_type_name((ln_type)__builtin_ctz(types)) : "");
}

bool ln_expect_same_type(const ln_tensor *tensor, const char *name, const ln_tensor *other) {
  return ln_expect_type(&(ln_tensor){.type = ln_stated_type(tensor)}, name,
                        (ln_types)1 << ln_stated_type(other));
}
