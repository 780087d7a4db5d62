// Batch, instance and group normalisation. Each comes down to a scale and a shift for each channel
// of each image, which the channel_norm job works out and applies.
#include "device/jobs/norm.h"
#include "ops/axes.h"
#include "ops/epilogue.h"
#include "ops/movement/views.h"
#include "ops/transformer/precision.h"
#include "ops/vision/batch_norm.h"

// Inputs 1 and on each have `count` elements.
static bool expect_terms(const ln_call *call, size_t count) {
  static const char *const names[] = {"scale", "the bias", "the mean", "the variance"};
  for (size_t i = 1; i < call->input_count; i++) {
    if (!ln_expect_count(call->in[i], names[i - 1], count)) return false;
  }
  return true;
}

// Allocates the result, as a temporary, and runs the job.
static bool normalize(ln_call *call, ln_channel_norm_job *job) {
  job->result = ln_result_like(call, job->x);
  return job->result && ln_run_channel_norm(call, job);
}

// ---- BatchNormalization

static bool configure_batch_norm(ln_config *config, void *data) {
  ln_batch_norm_params *params = data;
  params->epsilon = ln_attr_float(config, "epsilon", 1e-5F);
  params->momentum = ln_attr_float(config, "momentum", 0.9F);
  params->per_element = config->opset < 9 && !ln_attr_int(config, "spatial", 1);
  params->training = config->opset < 14
                         ? config->output_count > 1 && !ln_attr_int(config, "is_test", 0)
                         : ln_attr_int(config, "training_mode", 0) != 0;
  return true;
}

// Outputs 1 and 2 are the running statistics, and 3 and 4 those of this batch.
static bool output_statistics(ln_call *call, const ln_channel_norm_job *used) {
  double momentum = ((const ln_batch_norm_params *)call->params)->momentum;
  for (size_t output = 1; output < call->output_count; output++) {
    bool is_mean = output % 2;
    const ln_tensor *like = call->in[is_mean ? 3 : 4];
    const ln_tensor *current = is_mean ? used->measured_mean : used->measured_variance;
    if (!current) current = like;
    ln_tensor *blend = ln_temporary(call, LN_FLOAT64, &like->shape);
    double kept = output < 3 ? momentum : 0;
    for (size_t i = 0; blend && i < blend->count; i++) {
      ((double *)blend->data)[i] =
          ln_float_at(like, i) * kept + ln_float_at(current, i) * (1 - kept);
    }
    if (!ln_output_share(call, output, blend) ||
        !ln_convert_output(call, output, ln_stated_type(like)))
      return false;
  }
  return true;
}

static bool batch_norm(ln_call *call) {
  const ln_batch_norm_params *params = call->params;
  ln_tensor *input = call->in[0], *x = input;
  ln_shape shape = input->shape;
  if (!ln_expect_rank(x, "X", 1, LN_MAX_RANK)) return false;
  bool flattened = shape.rank == 1 || params->per_element;
  if (flattened) {
    const ln_shape *rows = LN_SHAPE(shape.dims[0], ln_shape_product(&shape, 1, shape.rank));
    if (!(x = ln_as_dense(call, x)) || !(x = ln_hold(call, ln_tensor_view(x, rows, NULL, 0)))) {
      return false;
    }
  }
  if (!expect_terms(call, x->shape.dims[1])) return false;
  if (call->output_count > 1 && !ln_require_cpu(call)) return false;
  ln_channel_norm_job job = {.x = x,
                             .scale = call->in[1],
                             .shift = call->in[2],
                             .mean = call->in[3],
                             .variance = call->in[4],
                             .epsilon = params->epsilon};
  if (!x->count) return ln_output_share(call, 0, input) && output_statistics(call, &job);
  if (params->training) {
    job.mean = job.variance = NULL;
    job.measured_mean = ln_temporary(call, LN_FLOAT64, LN_SHAPE(x->shape.dims[1]));
    job.measured_variance = ln_temporary(call, LN_FLOAT64, LN_SHAPE(x->shape.dims[1]));
  }
  if (ln_failed() || !normalize(call, &job) || !output_statistics(call, &job)) return false;
  return flattened ? ln_output_take(call, 0, ln_tensor_view(job.result, &shape, NULL, 0))
                   : ln_output_share(call, 0, job.result);
}

// ---- InstanceNormalization and GroupNormalization

enum { INSTANCES, GROUPS };

typedef struct {
  float epsilon;
  size_t groups;
} group_norm_params;

static bool configure_group_norm(ln_config *config, void *data) {
  group_norm_params *params = data;
  params->epsilon = ln_attr_float(config, "epsilon", 1e-5F);
  params->groups = ln_attr_size(config, "num_groups", 0, 1, LN_MAX_ELEMENTS);
  return config->variant == INSTANCES || ln_attr_require(config, "num_groups");
}

static bool expect_groups(size_t channels, size_t groups) {
  return !groups || channels % groups == 0 ||
         ln_reject("%zu channels do not divide into %zu groups", channels, groups);
}

static bool group_norm(ln_call *call) {
  const group_norm_params *params = call->params;
  ln_tensor *x = call->in[0];
  if (!ln_expect_rank(x, "X", 2, LN_MAX_RANK)) return false;
  size_t channels = x->shape.dims[1];
  size_t groups = call->variant == GROUPS ? params->groups : channels;
  if (!expect_groups(channels, groups)) return false;
  // Before opset 21 there is one scale for a whole group.
  bool shared = call->opset < 21 && call->in[1]->count != channels;
  if (!expect_terms(call, shared ? groups : channels)) return false;
  if (!x->count) return ln_output_share(call, 0, x);
  ln_channel_norm_job job = {.x = x,
                             .scale = call->in[1],
                             .shift = call->in[2],
                             .groups = groups,
                             .epsilon = params->epsilon};
  return normalize(call, &job) && ln_output_share(call, 0, job.result);
}

// ---- com.microsoft's GroupNorm and SkipGroupNorm, of optimised diffusion models

typedef struct {
  float epsilon;
  size_t groups;
  bool channels_last, applies_silu;
} fused_group_norm_params;

static bool configure_fused_group_norm(ln_config *config, void *params) {
  *(fused_group_norm_params *)params =
      (fused_group_norm_params){.epsilon = ln_attr_float(config, "epsilon", 1e-5F),
                                .groups = ln_attr_size(config, "groups", 1, 1, LN_MAX_ELEMENTS),
                                .channels_last = ln_attr_size(config, "channels_last", 1, 0, 1),
                                .applies_silu = ln_attr_size(config, "activation", 0, 0, 1)};
  return ln_attr_require(config, "groups") && ln_attr_require(config, "activation");
}

// A temporary x + skip + bias. The skip is like x, or has one number for each channel of an image.
static ln_tensor *add_skip(ln_call *call, ln_tensor *x, size_t channel_axis) {
  ln_tensor *skip = call->in[3], *bias = call->in[4];
  size_t images = x->shape.dims[0], channels = x->shape.dims[channel_axis];
  ln_shape shape = *LN_SHAPE(1, 1, 1, 1);
  shape.dims[channel_axis] = channels;
  if (!ln_expect_shape(bias, "bias", LN_SHAPE(channels))) return NULL;
  if (bias) bias = ln_hold(call, ln_tensor_reshaped(bias, &shape));
  shape.dims[0] = images;
  if (ln_shape_equal(&skip->shape, LN_SHAPE(images, channels))) {
    skip = ln_hold(call, ln_tensor_reshaped(skip, &shape));
  } else if (!ln_shape_equal(&skip->shape, &shape)) {
    ln_expect_shape(skip, "skip", &x->shape);
  }
  static const ln_stage adds[] = {{.kind = LN_STAGE_ADD}, {.kind = LN_STAGE_ADD}};
  return ln_failed() ? NULL
                     : ln_apply_stages(call, (ln_tensor *[]){x, skip, bias},
                                       (ln_stages){adds, bias ? 2 : 1});
}

static bool fused_group_norm(ln_call *call) {
  const fused_group_norm_params *params = call->params;
  ln_tensor *x = call->in[0], *gamma = call->in[1], *beta = call->in[2];
  if (!ln_expect_rank(x, "X", 4, 4)) return false;
  size_t axis = params->channels_last ? 3 : 1, channels = x->shape.dims[axis];
  if (!expect_groups(channels, params->groups) || !ln_expect_count(gamma, "gamma", channels) ||
      !ln_expect_count(beta, "beta", channels)) {
    return false;
  }
  if (call->input_count > 3 && !(x = ln_output_share(call, 1, add_skip(call, x, axis))))
    return false;
  if (!x->count) return ln_output_share(call, 0, x);
  ln_channel_norm_job job = {.x = ln_move_axis(call, x, 4, axis, 1),
                             .scale = gamma,
                             .shift = beta,
                             .groups = params->groups,
                             .epsilon = params->epsilon};
  if (!job.x || !normalize(call, &job)) return false;
  const ln_stage silu = {.kind = LN_STAGE_SWISH, .alpha = 1};
  ln_tensor *y =
      params->applies_silu ? ln_apply_stages(call, &job.result, LN_STAGES(silu)) : job.result;
  return ln_output_share(call, 0, ln_move_axis(call, y, 4, 1, axis));
}

#define FUSED_GROUP_NORM(name, signature, output_count)                                            \
  LN_OP(name, 1, LN_LATEST, signature, fused_group_norm, .domain = LN_MICROSOFT,                   \
        .outputs = (output_count), .types = LN_NARROW_FLOATS, .second_types = LN_NARROW_FLOATS,    \
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT | LN_INPUT(3), \
        LN_PARAMS(fused_group_norm_params, configure_fused_group_norm))
#define GROUP_NORM(name, first, kind)                                                              \
  LN_OP(name, first, LN_LATEST, "xxx", group_norm, .variant = (kind),                              \
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT,               \
        LN_PARAMS(group_norm_params, configure_group_norm))

LN_FAMILY(channel_norm,
          LN_OP(BatchNormalization, 1, LN_LATEST, "xxxxx", batch_norm,
                .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .outputs = 5,
                .strided = LN_FIRST_INPUT, LN_PARAMS(ln_batch_norm_params, configure_batch_norm),
                .id = LN_ID_BATCH_NORM, .traits = LN_FOLDS),
          GROUP_NORM(InstanceNormalization, 1, INSTANCES),
          GROUP_NORM(GroupNormalization, 18, GROUPS), FUSED_GROUP_NORM(GroupNorm, "TUU", 1),
          FUSED_GROUP_NORM(SkipGroupNorm, "TUUT|T", 2));
