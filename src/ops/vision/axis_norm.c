// The rarer normalisations, along chosen axes or neighbouring channels.
#include <math.h>

#include "device/jobs/norm.h"
#include "ops/op.h"

typedef struct {
  size_t size;
  float alpha, beta, bias;
} response_params;

static bool configure_response(ln_config *config, void *params) {
  *(response_params *)params = (response_params){
      ln_attr_size(config, "size", 1, 1, LN_MAX_ELEMENTS), ln_attr_float(config, "alpha", 1e-4F),
      ln_attr_float(config, "beta", 0.75F), ln_attr_float(config, "bias", 1)};
  return ln_attr_require(config, "size");
}

static bool local_response(ln_call *call) {
  const response_params *params = call->params;
  const ln_tensor *input = call->in[0];
  if (!ln_expect_rank(input, "X", 2, LN_MAX_RANK)) return false;
  ln_tensor *y = ln_output(call, 0, LN_FLOAT64, &input->shape);
  size_t channels = input->shape.dims[1], size = params->size;
  size_t pixels = ln_shape_product(&input->shape, 2, input->shape.rank);
  for (size_t i = 0; y && i < y->count; i++) {
    size_t channel = i / pixels % channels, before = ln_min(channel, (size - 1) / 2);
    size_t count = before + 1 + ln_min(channels - 1 - channel, size / 2);
    const double *x = (const double *)input->data + i, *first = x - before * pixels;
    double squares = 0;
    for (size_t c = 0; c < count; c++) squares += first[c * pixels] * first[c * pixels];
    double base = params->bias + params->alpha / (double)size * squares;
    ((double *)y->data)[i] =
        *x / (params->beta == 0.75F ? sqrt(base * sqrt(base)) : pow(base, params->beta));
  }
  return y;
}

typedef struct {
  int64_t axis;
  size_t p;
} lp_params;

static bool configure_lp(ln_config *config, void *params) {
  *(lp_params *)params =
      (lp_params){ln_attr_int(config, "axis", -1), ln_attr_size(config, "p", 2, 1, 2)};
  return true;
}

static bool lp_normalization(ln_call *call) {
  const lp_params *params = call->params;
  ln_unit_norm_job job = {call->in[0], .is_euclidean = params->p == 2};
  if (!ln_resolve_axis(params->axis, job.x->shape.rank, &job.axis)) return false;
  if (!job.x->count) return ln_output_share(call, 0, job.x);
  bool done = ln_run_unit_norm(call, &job);
  return ln_output_take(call, 0, job.result) && done;
}

typedef struct {
  const ln_tensor *axes;
  bool across_channels, only_centres; // before opset 9
  float epsilon;
} mean_variance_params;

static bool configure_mean_variance(ln_config *config, void *params) {
  *(mean_variance_params *)params = (mean_variance_params){
      ln_attr_ints(config, "axes"), ln_attr_int(config, "across_channels", 0),
      !ln_attr_int(config, "normalize_variance", 1), ln_attr_float(config, "epsilon", 1e-9F)};
  return true;
}

static bool mean_variance(ln_call *call) {
  const mean_variance_params *params = call->params;
  const ln_shape *shape = &call->in[0]->shape;
  // By default, those of an image's four axes that the input has.
  int64_t image_axes[4];
  ln_tensor default_axes = {.type = LN_INT64, .data = image_axes};
  for (size_t i = 0; i < ln_min(shape->rank, 4); i++) {
    if (i != 1 || params->across_channels) image_axes[default_axes.count++] = (int64_t)i;
  }
  size_t axes[LN_MAX_RANK], count;
  if (!ln_read_axes(params->axes ? params->axes : &default_axes, shape->rank, axes, &count))
    return false;

  // With the listed axes innermost, each set of numbers is one run.
  size_t order[LN_MAX_RANK], placed = 0, length = count ? 1 : call->in[0]->count;
  uint32_t reduced = 0;
  for (size_t i = 0; i < count; i++) {
    reduced |= 1U << (order[shape->rank - count + i] = axes[i]);
    length *= shape->dims[axes[i]];
  }
  for (size_t i = 0; i < shape->rank; i++) {
    if (!(reduced >> i & 1)) order[placed++] = i;
  }
  ln_tensor *y = ln_output_take(call, 0, ln_tensor_new_ordered(LN_FLOAT64, shape, order));
  if (!y) return false;
  ln_tensor_copy(y, call->in[0]);
  for (size_t first = 0; first < y->count; first += length) {
    double *x = (double *)y->data + first, sum = 0, squares = 0;
    for (size_t i = 0; i < length; i++) sum += x[i];
    for (size_t i = 0; i < length; i++) {
      x[i] -= sum / (double)length;
      squares += x[i] * x[i];
    }
    double deviation = params->only_centres ? 1 : sqrt(squares / (double)length) + params->epsilon;
    for (size_t i = 0; i < length; i++) x[i] /= deviation;
  }
  return true;
}

#define NORM(name, first, function, params, configure)                                             \
  LN_OP(name, first, LN_LATEST, "x", function, .flags = LN_WIDEN_FLOATS,                           \
        LN_PARAMS(params, configure))

LN_FAMILY(axis_norm, NORM(LRN, 1, local_response, response_params, configure_response),
          LN_OP(LpNormalization, 1, LN_LATEST, "x", lp_normalization, .strided = LN_FIRST_INPUT,
                .flags = LN_WIDEN_HALVES | LN_ON_ANY_DEVICE, LN_PARAMS(lp_params, configure_lp)),
          NORM(MeanVarianceNormalization, 1, mean_variance, mean_variance_params,
               configure_mean_variance));
