// Identity, Reshape, Flatten, Squeeze, Unsqueeze and Transpose. Each returns a view with another
// shape and strides. Only a Reshape that no strides can express copies.
#include "ops/movement/views.h"

// Finds strides for `shape`, if each run of axes that it regroups is contiguous in `tensor`.
static bool restride(const ln_tensor *tensor, const ln_shape *shape, ptrdiff_t *strides) {
  size_t source = tensor->shape.rank, unused = 1;
  int64_t stride = 1;
  for (size_t axis = shape->rank; axis--;) {
    size_t dim = shape->dims[axis];
    while (unused % dim) {
      size_t joined = tensor->shape.dims[--source];
      if (joined == 1) continue;
      if (unused == 1) stride = tensor->strides[source];
      if (tensor->strides[source] != stride * (int64_t)unused) return false;
      unused *= joined;
    }
    strides[axis] = (ptrdiff_t)stride;
    stride *= (int64_t)dim;
    unused /= dim;
  }
  return true;
}

ln_tensor *ln_tensor_reshaped(ln_tensor *tensor, const ln_shape *shape) {
  if (tensor->layout == LN_DENSE) return ln_tensor_view(tensor, shape, NULL, 0);
  ptrdiff_t strides[LN_MAX_RANK];
  if (restride(tensor, shape, strides)) return ln_tensor_view(tensor, shape, strides, 0);
  ln_tensor *dense = ln_tensor_dense(tensor);
  if (dense) dense->shape = *shape;
  return dense;
}

static bool output_reshaped(ln_call *call, const ln_shape *shape) {
  return ln_output_take(call, 0, ln_tensor_reshaped(call->in[0], shape));
}

static bool identity(ln_call *call) { return ln_output_share(call, 0, call->in[0]); }

bool ln_reshape_target(const ln_shape *input, const ln_tensor *requested, bool allow_zero,
                       ln_shape *shape) {
  if (!ln_expect_rank(requested, "shape", 0, 1)) return false;
  const int64_t *dims = requested->data;
  size_t *inferred = NULL;
  shape->rank = 0;
  for (size_t i = 0; i < requested->count; i++) {
    int64_t dim = dims[i];
    if (dim == 0 && !allow_zero) {
      if (i >= input->rank) {
        return ln_reject("shape copies dimension %zu, which %s lacks", i, LN_SHOW(input));
      }
      dim = (int64_t)input->dims[i];
    }
    if (dim == -1 && inferred) return ln_reject("shape has more than one -1");
    if (!ln_shape_push(shape, dim == -1 ? 1 : dim)) return false;
    if (dim == -1) inferred = &shape->dims[i];
  }
  size_t count = ln_shape_product(input, 0, input->rank);
  size_t known = ln_shape_product(shape, 0, shape->rank);
  if (!inferred) {
    return known == count || ln_reject("cannot reshape %s to %s", LN_SHOW(input), LN_SHOW(shape));
  }
  if (!known && !allow_zero) {
    // Zeros that were copied stand on both sides, so the other dims still settle the -1.
    count = known = 1;
    for (size_t i = 0; i < ln_max(input->rank, shape->rank); i++) {
      if (i < shape->rank && !shape->dims[i]) continue;
      if (i < input->rank) count *= input->dims[i];
      if (i < shape->rank) known = ln_size_mul(known, shape->dims[i]);
    }
  }
  if (!known || count % known) {
    return ln_reject("cannot reshape %s to %s with dimension %td inferred", LN_SHOW(input),
                     LN_SHOW(shape), inferred - shape->dims);
  }
  *inferred = count / known;
  return true;
}

static bool configure_reshape(ln_config *config, void *allow_zero) {
  *(bool *)allow_zero = ln_attr_int(config, "allowzero", 0) != 0;
  return true;
}

static bool reshape(ln_call *call) {
  ln_shape shape;
  return ln_reshape_target(&call->in[0]->shape, call->in[1], *(bool *)call->params, &shape) &&
         output_reshaped(call, &shape);
}

static bool configure_flatten(ln_config *config, void *axis) {
  *(int64_t *)axis = ln_attr_int(config, "axis", 1);
  return true;
}

static bool flatten(ln_call *call) {
  const ln_shape *input = &call->in[0]->shape;
  int64_t given = *(int64_t *)call->params;
  size_t axis = input->rank;
  if (given != (int64_t)input->rank && !ln_resolve_axis(given, input->rank, &axis)) return false;
  return output_reshaped(
      call, LN_SHAPE(ln_shape_product(input, 0, axis), ln_shape_product(input, axis, input->rank)));
}

static bool read_axis_bits(const ln_tensor *list, size_t rank, uint32_t *bits) {
  size_t axes[LN_MAX_RANK], count;
  if (!ln_read_axes(list, rank, axes, &count)) return false;
  for (*bits = 0; count--;) *bits |= 1U << axes[count];
  return true;
}

static bool squeeze(ln_call *call) {
  const ln_shape *input = &call->in[0]->shape;
  uint32_t listed;
  if (!read_axis_bits(call->in[1], input->rank, &listed)) return false;
  // Before opset 13 the axes were an attribute, and an empty one counts as absent.
  bool has_axes = call->in[1] && (listed || call->opset >= 13);
  ln_shape shape;
  shape.rank = 0;
  for (size_t i = 0; i < input->rank; i++) {
    bool removed = has_axes ? listed >> i & 1 : input->dims[i] == 1;
    if (removed && input->dims[i] != 1) {
      return ln_reject("cannot squeeze axis %zu of %s, which is not 1", i, LN_SHOW(input));
    }
    if (!removed) shape.dims[shape.rank++] = input->dims[i];
  }
  return output_reshaped(call, &shape);
}

static bool unsqueeze(ln_call *call) {
  const ln_shape *input = &call->in[0]->shape;
  ln_shape shape;
  shape.rank = input->rank + call->in[1]->count;
  uint32_t added;
  if (!read_axis_bits(call->in[1], shape.rank, &added)) return false;
  for (size_t i = 0, next = 0; i < shape.rank; i++) {
    shape.dims[i] = added >> i & 1 ? 1 : input->dims[next++];
  }
  return output_reshaped(call, &shape);
}

static bool configure_transpose(ln_config *config, void *permutation) {
  *(ln_tensor **)permutation = ln_attr_ints(config, "perm");
  return true;
}

static bool transpose(ln_call *call) {
  ln_tensor *input = call->in[0];
  const ln_tensor *permutation = *(ln_tensor **)call->params;
  size_t rank = input->shape.rank, axes[LN_MAX_RANK], count;
  if (!ln_expect_count(permutation, "perm", rank)) return false;
  if (!ln_read_axes(permutation, rank, axes, &count)) return false;
  ptrdiff_t before[LN_MAX_RANK], after[LN_MAX_RANK];
  ln_tensor_strides(input, before);
  ln_shape shape;
  shape.rank = rank;
  for (size_t i = 0; i < rank; i++) {
    size_t axis = i < count ? axes[i] : rank - 1 - i;
    shape.dims[i] = input->shape.dims[axis];
    after[i] = before[axis];
  }
  return ln_output_take(call, 0, ln_tensor_view(input, &shape, after, 0));
}

#define VIEW                                                                                       \
  .flags = LN_MOVES | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT, .on_host = ~LN_FIRST_INPUT

LN_FAMILY(views, LN_OP(Identity, 1, LN_LATEST, "*", identity, VIEW, .id = LN_ID_IDENTITY),
          LN_OP(Reshape, 1, LN_LATEST, "al", reshape, VIEW, .promoted = "shape",
                LN_PARAMS(bool, configure_reshape), .id = LN_ID_RESHAPE,
                .traits = LN_FOLDS | LN_CHOOSES),
          LN_OP(Flatten, 1, LN_LATEST, "a", flatten, VIEW, LN_PARAMS(int64_t, configure_flatten),
                .traits = LN_FOLDS | LN_CHOOSES),
          LN_OP(Squeeze, 1, LN_LATEST, "a|l", squeeze, VIEW, .promoted = "axes",
                .traits = LN_FOLDS | LN_CHOOSES),
          LN_OP(Unsqueeze, 1, LN_LATEST, "al", unsqueeze, VIEW, .promoted = "axes",
                .traits = LN_FOLDS | LN_CHOOSES),
          LN_OP(Transpose, 1, LN_LATEST, "a", transpose, VIEW,
                LN_PARAMS(ln_tensor *, configure_transpose), .id = LN_ID_TRANSPOSE,
                .traits = LN_FOLDS | LN_CHOOSES));
