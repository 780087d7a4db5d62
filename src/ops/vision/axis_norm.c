// The rarer normalisations. LRN and LpNormalization are a job each, and MeanVarianceNormalization
// is a plain loop.
#include <math.h>

#include "device/jobs/norm.h"
#include "device/jobs/window.h"
#include "ops/op.h"

typedef struct {
  size_t size;
  float alpha, beta, bias;
} response_params;

static bool configure_response(ln_config *config, void *params) {
  *(response_params *)params =
      (response_params){.size = ln_attr_size(config, "size", 1, 1, LN_MAX_ELEMENTS),
                        .alpha = ln_attr_float(config, "alpha", 1e-4F),
                        .beta = ln_attr_float(config, "beta", 0.75F),
                        .bias = ln_attr_float(config, "bias", 1)};
  return ln_attr_require(config, "size");
}

static bool local_response(ln_call *call) {
  const response_params *params = call->params;
  ln_response_norm_job job = {.x = call->in[0],
                              .before = (params->size - 1) / 2,
                              .after = params->size / 2,
                              .bias = params->bias,
                              .scale = params->alpha / (double)params->size,
                              .power = params->beta};
  if (!ln_expect_rank(job.x, "X", 2, LN_MAX_RANK)) return false;
  if (!job.x->count) return ln_output_share(call, 0, job.x);
  size_t order[LN_MAX_RANK];
  ln_channels_last_order(job.x->shape.rank, order);
  job.result = ln_tensor_has_order(job.x, order)
                   ? ln_result_like(call, job.x)
                   : ln_temporary_ordered(call, job.x->type, &job.x->shape, order);
  return ln_output_share(call, 0, job.result) && ln_run_response_norm(call, &job);
}

typedef struct {
  int64_t axis;
  size_t p;
} lp_params;

static bool configure_lp(ln_config *config, void *params) {
  *(lp_params *)params =
      (lp_params){.axis = ln_attr_int(config, "axis", -1), .p = ln_attr_size(config, "p", 2, 1, 2)};
  return true;
}

static bool lp_normalization(ln_call *call) {
  const lp_params *params = call->params;
  ln_lp_norm_job job = {.x = call->in[0], .is_euclidean = params->p == 2};
  if (!ln_resolve_axis(params->axis, job.x->shape.rank, &job.axis)) return false;
  if (!job.x->count) return ln_output_share(call, 0, job.x);
  return (job.result = ln_output_in_place(call, 0, job.x)) && ln_run_lp_norm(call, &job);
}

typedef struct {
  const ln_tensor *axes;
  bool across_channels, only_centres; // before opset 9
  float epsilon;
} mean_variance_params;

static bool configure_mean_variance(ln_config *config, void *params) {
  *(mean_variance_params *)params =
      (mean_variance_params){.axes = ln_attr_ints(config, "axes"),
                             .across_channels = ln_attr_int(config, "across_channels", 0),
                             .only_centres = !ln_attr_int(config, "normalize_variance", 1),
                             .epsilon = ln_attr_float(config, "epsilon", 1e-9F)};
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

#define ANY_LAYOUT(more_flags)                                                                     \
  .strided = LN_FIRST_INPUT, .flags = LN_WIDEN_HALF_FLOATS | (more_flags)

LN_FAMILY(axis_norm,
          LN_OP(LRN, 1, LN_LATEST, "x", local_response, ANY_LAYOUT(0),
                LN_PARAMS(response_params, configure_response)),
          LN_OP(LpNormalization, 1, LN_LATEST, "x", lp_normalization, ANY_LAYOUT(LN_ON_ANY_DEVICE),
                LN_PARAMS(lp_params, configure_lp)),
          LN_OP(MeanVarianceNormalization, 1, LN_LATEST, "x", mean_variance,
                .flags = LN_WIDEN_FLOATS,
                LN_PARAMS(mean_variance_params, configure_mean_variance)));
