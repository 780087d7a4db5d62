// Slice and Split, which return strided views and copy nothing, and Concat. Concat appends in place
// when its first input is a KV cache with spare capacity; see ops/growth.h.
#include "ops/growth.h"
#include "ops/movement/parts.h"

static int64_t clamp_position(int64_t position, int64_t dim, int64_t lowest, int64_t highest) {
  if (position < 0) position += dim;
  if (position < lowest) position = lowest;
  return position > highest ? highest : position;
}

static bool slice(ln_call *call) {
  ln_tensor *input = call->in[0];
  const ln_tensor *starts = call->in[1], *ends = call->in[2], *steps = call->in[4];
  size_t count = starts->count, axes[LN_MAX_RANK], listed;
  if (!ln_expect_count(ends, "ends", count) || !ln_expect_count(call->in[3], "axes", count) ||
      !ln_expect_count(steps, "steps", count) ||
      !ln_expect_rank(input, "data", count, LN_MAX_RANK) ||
      !ln_read_axes(call->in[3], input->shape.rank, axes, &listed)) {
    return false;
  }
  ln_shape shape = input->shape;
  ptrdiff_t strides[LN_MAX_RANK], offset = 0;
  ln_tensor_strides(input, strides);
  for (size_t i = 0; i < count; i++) {
    size_t axis = i < listed ? axes[i] : i;
    int64_t dim = (int64_t)shape.dims[axis], step = steps ? ln_int_at(steps, i) : 1;
    if (!step) return ln_reject("the step for axis %zu is 0", axis);
    int64_t last = dim - (step < 0);
    int64_t start = clamp_position(ln_int_at(starts, i), dim, 0, last);
    int64_t end = clamp_position(ln_int_at(ends, i), dim, -(step < 0), last);
    int64_t span = step < 0 ? start - end : end - start;
    uint64_t pace = step < 0 ? -(uint64_t)step : (uint64_t)step;
    size_t length = span > 0 ? (size_t)((uint64_t)(span - 1) / pace) + 1 : 0;
    if (length) offset += (ptrdiff_t)start * strides[axis];
    if (length > 1) strides[axis] *= (ptrdiff_t)step;
    shape.dims[axis] = length;
  }
  return ln_output_take(call, 0, ln_tensor_view(input, &shape, strides, offset));
}

// Sets `count` views of the given `lengths`, or else each `chunk` long while the axis lasts.
static bool cut(ln_tensor **parts, size_t count, ln_tensor *input, size_t axis,
                const ln_tensor *lengths, size_t chunk) {
  size_t dim = input->shape.dims[axis], start = 0;
  for (size_t i = 0; i < count; i++) {
    int64_t length = lengths ? ln_int_at(lengths, i) : (int64_t)ln_min(chunk, dim - start);
    if (length < 0) return ln_reject("split has the negative length %lld", (long long)length);
    if (length > (int64_t)(dim - start)) {
      return ln_reject("split adds up to more than the axis's length of %zu", dim);
    }
    parts[i] = ln_tensor_range(input, axis, start, (size_t)length);
    if (!parts[i]) return false;
    start += (size_t)length;
  }
  return start == dim ||
         ln_reject("split adds up to %zu, expected the axis's length of %zu", start, dim);
}

static bool configure_split(ln_config *config, void *axis) {
  size_t count = config->output_count;
  ln_attr_size(config, "num_outputs", count, count, count);
  return (count || ln_invalid("there are no outputs")) && ln_configure_axis(config, axis);
}

static bool split(ln_call *call) {
  ln_tensor *input = call->in[0];
  const ln_tensor *lengths = call->in[1] && call->in[1]->count ? call->in[1] : NULL;
  size_t count = call->output_count, axis;
  if (!ln_resolve_axis(*(int64_t *)call->params, input->shape.rank, &axis)) return false;
  if (!ln_expect_count(lengths, "split", count)) return false;
  size_t dim = input->shape.dims[axis];
  if (!lengths && call->opset < 18 && dim % count) {
    return ln_reject("cannot split a length of %zu into %zu equal parts", dim, count);
  }
  return cut(call->out, count, input, axis, lengths, ln_ceil_div(dim, count));
}

typedef struct {
  int64_t axis;
  bool keep_axis;
} sequence_split;

static bool configure_split_to_sequence(ln_config *config, void *params) {
  sequence_split *how = params;
  how->keep_axis = ln_attr_int(config, "keepdims", 1) != 0;
  return ln_configure_axis(config, &how->axis);
}

static bool split_to_sequence(ln_call *call) {
  const sequence_split *how = call->params;
  ln_tensor *input = call->in[0];
  const ln_tensor *given = call->in[1], *lengths = given && given->shape.rank ? given : NULL;
  size_t axis;
  if (!ln_resolve_axis(how->axis, input->shape.rank, &axis)) return false;
  if (!ln_expect_rank(given, "split", 0, 1)) return false;
  int64_t asked = given && !lengths ? ln_int_at(given, 0) : 1;
  if (asked < 1) return ln_reject("split is %lld, expected 1 or more", (long long)asked);
  size_t chunk = asked < INT32_MAX ? (size_t)asked : INT32_MAX;
  size_t count = lengths ? lengths->count : ln_ceil_div(input->shape.dims[axis], chunk);
  ln_tensor *sequence = ln_output(call, 0, LN_SEQUENCE, LN_SHAPE(count));
  if (!sequence) return false;
  ln_tensor **items = ln_tensor_items(sequence);
  if (!cut(items, count, input, axis, lengths, chunk)) return false;
  for (size_t i = 0; i < count; i++) {
    ln_tensor *view = items[i], *item = items[i] = ln_tensor_dense(view);
    ln_tensor_release(view);
    if (!item) return false;
    if (given || how->keep_axis) continue;
    item->shape.rank--;
    for (size_t d = axis; d < item->shape.rank; d++) item->shape.dims[d] = item->shape.dims[d + 1];
  }
  return true;
}

static bool configure_concat(ln_config *config, void *axis) {
  *(int64_t *)axis = ln_attr_int(config, "axis", 1);
  return config->opset < 4 || ln_attr_require(config, "axis");
}

// Whether the first part is a cache that grows along `axis`, and the others fit it exactly.
static bool appends_to_cache(const ln_call *call, size_t axis) {
  const ln_shape *past = &call->in[0]->shape;
  bool fits = axis < past->rank && ln_is_growing(call, call->in[0]);
  for (size_t i = 1; fits && i < call->input_count; i++) {
    const ln_shape *part = &call->in[i]->shape;
    fits = part->rank == past->rank;
    for (size_t d = 0; fits && d < past->rank; d++)
      fits = d == axis || part->dims[d] == past->dims[d];
  }
  return fits;
}

static bool concat(ln_call *call) {
  int64_t axis = *(int64_t *)call->params;
  ln_tensor *past = call->in[0];
  int64_t along = axis < 0 ? axis + (int64_t)past->shape.rank : axis;
  if (along >= 0 && along < LN_MAX_RANK && appends_to_cache(call, (size_t)along)) {
    ln_tensor *longer = ln_append(call, past, call->in + 1, call->input_count - 1, (size_t)along);
    return ln_output_share(call, 0, longer);
  }
  return ln_output_take(
      call, 0, ln_concatenate_on(call->workspace.device, call->in, call->input_count, axis, false));
}

LN_FAMILY(slice,
          LN_OP(Slice, 1, LN_LATEST, "aii|ii", slice, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .on_host = ~LN_FIRST_INPUT, .strided = LN_FIRST_INPUT,
                .promoted = "starts ends axes", .traits = LN_FOLDS | LN_CHOOSES),
          LN_OP(DynamicSlice, 1, LN_LATEST, "aii|ii", slice, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .on_host = ~LN_FIRST_INPUT, .strided = LN_FIRST_INPUT,
                .traits = LN_FOLDS | LN_CHOOSES),
          LN_OP(Split, 1, LN_LATEST, "a|n", split, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .on_host = ~LN_FIRST_INPUT, .outputs = LN_ANY_NUMBER, .strided = LN_FIRST_INPUT,
                .promoted = "split", LN_PARAMS(int64_t, configure_split), .traits = LN_FOLDS),
          LN_OP(SplitToSequence, 11, LN_LATEST, "a|i", split_to_sequence,
                .as_found = LN_FIRST_INPUT, .strided = LN_FIRST_INPUT,
                LN_PARAMS(sequence_split, configure_split_to_sequence)),
          LN_OP(Concat, 1, LN_LATEST, "T+", concat, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .types = LN_TENSORS, .strided = LN_ALL_INPUTS, LN_PARAMS(int64_t, configure_concat),
                .id = LN_ID_CONCAT, .traits = LN_FOLDS));
