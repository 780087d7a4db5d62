// Operators that read a shape (Shape, Size) or fill one (Expand, ConstantOfShape, Range, OneHot,
// EyeLike). Expand copies nothing: it is a view with strides of 0.
#include <math.h>

#include "device/cpu/move/kernels/convert.h"
#include "ops/movement/parts.h"

typedef struct {
  int64_t start, end;
} axis_range;

static bool configure_shape(ln_config *config, void *range) {
  *(axis_range *)range = (axis_range){.start = ln_attr_int(config, "start", 0),
                                      .end = ln_attr_int(config, "end", LN_MAX_RANK)};
  return true;
}

static size_t clamp_axis(int64_t axis, size_t rank) {
  return ln_clamp_size(axis < 0 ? axis + (int64_t)rank : axis, rank);
}

static bool shape_of(ln_call *call) {
  const axis_range *range = call->params;
  const ln_shape *input = &call->in[0]->shape;
  size_t start = clamp_axis(range->start, input->rank);
  size_t count = ln_max(start, clamp_axis(range->end, input->rank)) - start;
  ln_tensor *output = ln_output(call, 0, LN_INT64, LN_SHAPE(count));
  if (!output) return false;
  for (size_t i = 0; i < count; i++) ((int64_t *)output->data)[i] = (int64_t)input->dims[start + i];
  return true;
}

static bool size_of(ln_call *call) {
  ln_tensor *output = ln_output(call, 0, LN_INT64, &ln_scalar_shape);
  if (output) *(int64_t *)output->data = (int64_t)call->in[0]->count;
  return output;
}

static bool expand(ln_call *call) {
  ln_tensor *input = call->in[0];
  ln_shape shape;
  if (!ln_read_shape(call->in[1], "shape", &shape)) return false;
  if (!ln_shape_broadcast(&shape, &input->shape)) return false;
  if (ln_shape_equal(&shape, &input->shape)) return ln_output_share(call, 0, input);
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_broadcast_strides(input, shape.rank, strides);
  return ln_output_take(call, 0, ln_tensor_view(input, &shape, strides, 0));
}

static bool configure_constant_of_shape(ln_config *config, void *params) {
  ln_tensor *value = *(ln_tensor **)params = ln_attr_tensor(config, "value");
  return !value || value->count == 1 ||
         ln_invalid("attribute 'value' has shape %s, expected 1 element", LN_SHOW(&value->shape));
}

static bool constant_of_shape(ln_call *call) {
  ln_tensor *value = *(ln_tensor **)call->params;
  ln_shape shape;
  if (!ln_read_shape(call->in[0], "input", &shape)) return false;
  if (call->workspace.device == LN_GPU) {
    // Shaders read one repeated element as well as many, which would take a dispatch to write.
    static const ptrdiff_t repeat[LN_MAX_RANK];
    ln_tensor *one =
        ln_hold(call, ln_tensor_new(value ? value->type : LN_FLOAT32, &ln_scalar_shape));
    if (one) ln_tensor_fill(one, value ? value->data : NULL);
    return one && ln_output_take(call, 0, ln_tensor_view(one, &shape, repeat, 0));
  }
  ln_tensor *output = ln_output(call, 0, value ? value->type : LN_FLOAT32, &shape);
  if (output) ln_tensor_fill(output, value ? value->data : NULL);
  return output;
}

static ln_tensor *output_list(ln_call *call, uint64_t count) {
  ln_shape shape = {0};
  if (!ln_shape_push(&shape, count < INT64_MAX ? (int64_t)count : INT64_MAX)) return NULL;
  return ln_output(call, 0, call->in[0]->type, &shape);
}

static bool integer_range(ln_call *call) {
  int64_t start = ln_int_at(call->in[0], 0), limit = ln_int_at(call->in[1], 0);
  int64_t delta = call->in[2] ? ln_int_at(call->in[2], 0) : 1;
  uint64_t span = (uint64_t)limit - (uint64_t)start, step = (uint64_t)delta, count = 0;
  if (delta > 0 && limit > start) count = (span - 1) / step + 1;
  if (delta < 0 && limit < start) count = (-span - 1) / -step + 1;
  ln_tensor *output = output_list(call, count);
  if (!output) return false;
  for (size_t i = 0; i < count; i++) {
    int64_t value = (int64_t)((uint64_t)start + i * step);
    switch (output->type) {
      case LN_INT16: ((int16_t *)output->data)[i] = (int16_t)value; break;
      case LN_INT32: ((int32_t *)output->data)[i] = (int32_t)value; break;
      default: ((int64_t *)output->data)[i] = value;
    }
  }
  return true;
}

static bool range(ln_call *call) {
  double start, limit, delta = 1;
  if (!ln_read_float(call->in[0], "start", &start) ||
      !ln_read_float(call->in[1], "limit", &limit) ||
      !ln_read_float(call->in[2], "delta", &delta)) {
    return false;
  }
  if (delta == 0) return ln_reject("delta is 0");
  if (!ln_type_in(call->in[0]->type, LN_FLOATS)) return integer_range(call);
  bool single = call->in[0]->type == LN_FLOAT32;
  double count = ceil((single ? (float)(limit - start) : limit - start) / delta);
  if (isnan(count)) return ln_reject("start, limit and delta give no number of elements");
  ln_tensor *output = output_list(call, count < 0 ? 0 : (uint64_t)fmin(count, 0x1p63));
  if (!output) return false;
  float *floats = output->data;
  double *doubles = output->data, steps = 0;
  for (size_t i = 0, end = output->count; i < end; i++) {
    double value = start + steps++ * delta;
    if (single) {
      floats[i] = (float)value;
    } else {
      doubles[i] = value;
    }
  }
  return true;
}

typedef struct {
  int64_t diagonal;
  ln_type type;
} eye_params;

static bool configure_eye_like(ln_config *config, void *params) {
  *(eye_params *)params =
      (eye_params){.diagonal = ln_attr_int(config, "k", 0),
                   .type = ln_attr_type(config, "dtype", LN_UNDEFINED, LN_CONVERTIBLE)};
  return true;
}

static bool eye_like(ln_call *call) {
  const eye_params *params = call->params;
  const ln_tensor *input = call->in[0];
  if (!ln_expect_rank(input, "input", 2, 2)) return false;
  ln_tensor *output =
      ln_output_zeros(call, params->type ? params->type : input->type, &input->shape);
  if (!output) return false;
  size_t columns = input->shape.dims[1];
  for (size_t row = 0; columns && row < input->shape.dims[0]; row++) {
    uint64_t column = row + (uint64_t)params->diagonal;
    if (column >= columns) continue;
    void *element = ln_element(output, row * columns + (size_t)column);
    ln_convert(element, output->type, &(uint8_t){1}, LN_UINT8, 1);
  }
  return true;
}

static bool configure_one_hot(ln_config *config, void *axis) {
  *(int64_t *)axis = ln_attr_int(config, "axis", -1);
  return true;
}

static bool one_hot(ln_call *call) {
  ln_tensor *indices = call->in[0], *values = call->in[2];
  ln_shape shape = indices->shape;
  int64_t depth;
  size_t axis;
  if (!ln_read_int(call->in[1], "depth", &depth) || !ln_expect_count(values, "values", 2) ||
      !ln_resolve_axis(*(int64_t *)call->params, shape.rank + 1, &axis) ||
      !ln_shape_insert(&shape, axis, depth)) {
    return false;
  }
  ln_one_hot_job job = {.indices = indices,
                        .values = values,
                        .output = ln_output(call, 0, values->type, &shape),
                        .axis = axis};
  return job.output && (!job.output->count || ln_run_one_hot(call, &job));
}

LN_FAMILY(shapes,
          LN_OP(Shape, 1, LN_LATEST, "a", shape_of, .flags = LN_READS_SHAPE_ONLY,
                .as_found = LN_FIRST_INPUT, .strided = LN_FIRST_INPUT,
                LN_PARAMS(axis_range, configure_shape), .id = LN_ID_SHAPE, .traits = LN_FOLDS),
          LN_OP(Size, 1, LN_LATEST, "a", size_of, .flags = LN_READS_SHAPE_ONLY,
                .as_found = LN_FIRST_INPUT, .strided = LN_FIRST_INPUT, .id = LN_ID_SIZE,
                .traits = LN_FOLDS),
          LN_OP(Expand, 8, LN_LATEST, "al", expand, .flags = LN_MOVES | LN_ON_ANY_DEVICE,
                .on_host = LN_INPUT(1), .strided = LN_FIRST_INPUT, .id = LN_ID_EXPAND,
                .traits = LN_FOLDS),
          LN_OP(ConstantOfShape, 9, LN_LATEST, "l", constant_of_shape, .flags = LN_ON_ANY_DEVICE,
                .on_host = LN_FIRST_INPUT, LN_PARAMS(ln_tensor *, configure_constant_of_shape),
                .traits = LN_FOLDS),
          LN_OP(Range, 11, LN_LATEST, "TTT", range,
                .types = LN_FLOATS | LN_INDICES | LN_TYPE(INT16), .flags = LN_WIDEN_HALF_FLOATS,
                .traits = LN_FOLDS),
          LN_OP(Range, 1, LN_LATEST, "TT|T", range, .domain = LN_MICROSOFT,
                .types = LN_FLOATS | LN_INDICES | LN_TYPE(INT16), .flags = LN_WIDEN_HALF_FLOATS,
                .traits = LN_FOLDS),
          LN_OP(OneHot, 9, LN_LATEST, "nna", one_hot, .flags = LN_ON_ANY_DEVICE,
                .on_host = LN_INPUT(1), LN_PARAMS(int64_t, configure_one_hot), .traits = LN_FOLDS),
          LN_OP(EyeLike, 9, LN_LATEST, "n", eye_like, .strided = LN_FIRST_INPUT,
                LN_PARAMS(eye_params, configure_eye_like), .traits = LN_FOLDS));
