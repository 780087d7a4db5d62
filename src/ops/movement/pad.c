// Pad, and the operators that are cases of it: Tile wraps around, and CenterCropPad adds zeros.
#include "ops/movement/parts.h"

// Negative amounts crop, and do so before anything is added.
typedef struct {
  ln_pad_mode mode;
  const ln_tensor *value; // one element of the input's type; NULL for zero
  int64_t before[LN_MAX_RANK], after[LN_MAX_RANK];
} padding;

static bool output_padded(ln_call *call, const padding *how) {
  ln_tensor *input = call->in[0], kept;
  ln_shape shape = {0};
  size_t rank = input->shape.rank, starts[LN_MAX_RANK];
  bool adds = false;
  ln_box_whole(&kept, input);
  for (size_t axis = 0; axis < rank; axis++) {
    int64_t before = how->before[axis], after = how->after[axis];
    size_t dim = input->shape.dims[axis];
    if (!ln_shape_push(&shape, (int64_t)dim + before + after)) return false;
    size_t first = ln_clamp_size(-before, dim);
    ln_box_narrow(&kept, axis, first, dim - first - ln_clamp_size(-after, dim - first));
    starts[axis] = ln_clamp_size(before, shape.dims[axis]);
    adds |= before > 0 || after > 0;
  }
  if (!adds && ln_shape_equal(&shape, &input->shape)) return ln_output_share(call, 0, input);
  ln_tensor *output =
      ln_output_take(call, 0, ln_tensor_new_like(call->workspace.device, input, &shape));
  if (!output || !output->count) return output;
  if (how->mode != LN_PAD_CONSTANT && !ln_shape_product(&kept.shape, 0, rank)) {
    return ln_reject("only constant mode can pad the empty shape %s", LN_SHOW(&kept.shape));
  }
  static const uint64_t zero[2];
  const void *value = how->value ? how->value->data : zero;
  return ln_run_pad(
      call,
      &(ln_pad_job){
          .mode = how->mode, .input = &kept, .output = output, .starts = starts, .value = value});
}

// Small enough that sums and products with dims cannot overflow.
static bool read_amount(const ln_tensor *list, size_t index, const char *name, int64_t *amount) {
  *amount = ln_int_at(list, index);
  return (*amount >= -INT32_MAX && *amount <= INT32_MAX) ||
         ln_fail(LN_LIMIT, "%s holds %lld, which is over the limit of %d", name, (long long)*amount,
                 INT32_MAX);
}

// The listed axes, or else all of them.
static bool read_axes_or_all(const ln_tensor *list, size_t rank, size_t *axes, size_t *count) {
  if (list) return ln_read_axes(list, rank, axes, count);
  for (*count = 0; *count < rank; ++*count) axes[*count] = *count;
  return true;
}

static bool configure_pad(ln_config *config, void *mode) {
  *(ln_pad_mode *)mode = (ln_pad_mode)ln_attr_choice(config, "mode", "constant reflect edge wrap");
  return true;
}

static bool pad(ln_call *call) {
  const ln_tensor *input = call->in[0], *pads = call->in[1];
  ln_tensor *value = call->in[2];
  padding how = {*(ln_pad_mode *)call->params};
  size_t axes[LN_MAX_RANK], count;
  if (!read_axes_or_all(call->in[3], input->shape.rank, axes, &count)) return false;
  if (!ln_expect_count(pads, "pads", 2 * count)) return false;
  for (size_t i = 0; i < count; i++) {
    if (!read_amount(pads, i, "pads", &how.before[axes[i]]) ||
        !read_amount(pads, count + i, "pads", &how.after[axes[i]])) {
      return false;
    }
  }
  if (how.mode == LN_PAD_CONSTANT && value && value->count) {
    // Before opset 11 the value is a float attribute, whatever the data's type.
    bool converts = call->opset < 11 && ln_type_in(input->type, LN_CONVERTIBLE);
    ln_types types = converts ? LN_CONVERTIBLE : (ln_types)1 << input->type;
    if (!ln_expect_count(value, "constant_value", 1)) return false;
    if (!ln_expect_type(value, "constant_value", types)) return false;
    how.value = ln_as_type(call, value, input->type);
    if (!how.value) return false;
  }
  return output_padded(call, &how);
}

static bool tile(ln_call *call) {
  const ln_shape *input = &call->in[0]->shape;
  const ln_tensor *repeats = call->in[1];
  padding how = {LN_PAD_WRAP};
  size_t first = 0, count = input->rank;
  if (call->opset < 6) {
    int64_t axis;
    count = 1;
    if (!ln_read_int(call->in[2], "axis", &axis)) return false;
    if (!ln_resolve_axis(axis, input->rank, &first)) return false;
  }
  if (!ln_expect_count(repeats, "repeats", count)) return false;
  for (size_t i = 0; i < count; i++) {
    int64_t times;
    if (!read_amount(repeats, i, "repeats", &times)) return false;
    if (times < 0) return ln_reject("repeats holds the negative number %lld", (long long)times);
    how.after[first + i] = (times - 1) * (int64_t)input->dims[first + i];
  }
  return output_padded(call, &how);
}

static bool configure_center_crop_pad(ln_config *config, void *axes) {
  *(ln_tensor **)axes = ln_attr_ints(config, "axes");
  return true;
}

static bool center_crop_pad(ln_call *call) {
  const ln_shape *input = &call->in[0]->shape;
  padding how = {LN_PAD_CONSTANT};
  ln_shape target;
  size_t axes[LN_MAX_RANK], count;
  if (!read_axes_or_all(*(ln_tensor **)call->params, input->rank, axes, &count) ||
      !ln_expect_count(call->in[1], "shape", count) ||
      !ln_read_shape(call->in[1], "shape", &target)) {
    return false;
  }
  for (size_t i = 0; i < count; i++) {
    int64_t change = (int64_t)target.dims[i] - (int64_t)input->dims[axes[i]];
    how.before[axes[i]] = change / 2;
    how.after[axes[i]] = change - change / 2;
  }
  return output_padded(call, &how);
}

#define PADS                                                                                       \
  .flags = LN_MOVES | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT, .on_host = ~LN_FIRST_INPUT

LN_FAMILY(pad,
          LN_OP(Pad, 1, 1, "al|ai", pad, PADS, .promoted = "paddings value",
                LN_PARAMS(ln_pad_mode, configure_pad), .id = LN_ID_PAD, .traits = LN_FOLDS),
          LN_OP(Pad, 2, LN_LATEST, "al|ai", pad, PADS, .promoted = "pads value",
                LN_PARAMS(ln_pad_mode, configure_pad), .id = LN_ID_PAD, .traits = LN_FOLDS),
          LN_OP(Tile, 1, 5, "ann", tile, PADS, .traits = LN_FOLDS),
          LN_OP(Tile, 6, LN_LATEST, "al", tile, PADS, .traits = LN_FOLDS),
          LN_OP(CenterCropPad, 18, LN_LATEST, "ai", center_crop_pad, PADS,
                LN_PARAMS(ln_tensor *, configure_center_crop_pad)));
