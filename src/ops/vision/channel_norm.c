// Normalisations that come down to a scale and a shift for each channel of each image.
#include <math.h>

#include "device/cpu/broadcast.h"
#include "ops/epilogue.h"
#include "ops/transformer/precision.h"
#include "ops/vision/batch_norm.h"
#include "ops/vision/channels.h"

// These are float64. `scale` and `bias` repeat for each image, and the statistics may.
typedef struct {
  const ln_tensor *scale, *bias, *mean, *variance;
} channel_terms;

static ln_tensor *as_float64(ln_call *call, ln_tensor *tensor) {
  return tensor ? ln_as_type(call, tensor, LN_FLOAT64) : NULL;
}

// Element `index` of `count`, where runs of them share one of the tensor's.
static double spread(const ln_tensor *tensor, size_t index, size_t count) {
  return ((const double *)tensor->data)[index / (count / tensor->count)];
}

// Makes output 0 from `x`, which is not empty. It has `images` sets of statistics: 1, or one each.
static bool normalize(ln_call *call, ln_tensor *x, size_t images, const channel_terms *terms,
                      double epsilon) {
  size_t channels = x->shape.dims[1];
  ln_shape shape = {x->shape.rank, {images, channels}};
  for (size_t i = 2; i < shape.rank; i++) shape.dims[i] = 1;
  ln_tensor *factors = ln_temporary(call, LN_FLOAT64, &shape);
  ln_tensor *offsets = ln_temporary(call, LN_FLOAT64, &shape);
  if (!factors || !offsets) return false;
  double *factor = factors->data, *offset = offsets->data;
  size_t count = factors->count;
  for (size_t i = 0; i < count; i++) {
    double deviation = sqrt(spread(terms->variance, i, count) + epsilon);
    factor[i] = spread(terms->scale, i % channels, channels) / deviation;
    offset[i] =
        spread(terms->bias, i % channels, channels) - spread(terms->mean, i, count) * factor[i];
  }
  if (x->type == LN_FLOAT32) {
    static const ln_stage stages[] = {{LN_STAGE_MUL}, {LN_STAGE_ADD}};
    ln_tensor *inputs[] = {x, ln_as_type(call, factors, x->type),
                           ln_as_type(call, offsets, x->type)};
    return !ln_failed() && ln_elementwise_stages(call, inputs, (ln_stages){stages, 2});
  }
  ln_tensor *y = ln_output(call, 0, LN_FLOAT64, &x->shape);
  size_t pixels = ln_shape_product(&x->shape, 2, shape.rank);
  for (size_t i = 0; y && i < y->count; i++) {
    size_t at = i / pixels % count;
    ((double *)y->data)[i] = ((const double *)x->data)[i] * factor[at] + offset[at];
  }
  return y;
}

// Sets the mean and variance of `sets` sets of planes. A set's planes follow one another, or with
// `across_images` are the same channel of each image.
static bool measure(ln_call *call, const ln_tensor *x, size_t sets, bool across_images,
                    channel_terms *terms) {
  ln_tensor *means = ln_channel_moments(call, x, NULL);
  ln_tensor *variances = means ? ln_channel_moments(call, x, means) : NULL;
  terms->mean = ln_temporary(call, LN_FLOAT64, LN_SHAPE(sets));
  terms->variance = ln_temporary(call, LN_FLOAT64, LN_SHAPE(sets));
  if (!variances || !terms->mean || !terms->variance) return false;
  size_t size = means->count / sets, step = across_images ? sets : 1;
  for (size_t set = 0; set < sets; set++) {
    size_t first = across_images ? set : set * size;
    double mean = 0, variance = 0;
    for (size_t i = 0; i < size; i++) mean += ln_float_at(means, first + i * step);
    mean /= (double)size;
    for (size_t i = 0; i < size; i++) {
      double distance = ln_float_at(means, first + i * step) - mean;
      variance += ln_float_at(variances, first + i * step) + distance * distance;
    }
    ((double *)terms->mean->data)[set] = mean;
    ((double *)terms->variance->data)[set] = variance / (double)size;
  }
  return true;
}

// Inputs 1 and on, each of `count` elements, as float64.
static bool read_terms(ln_call *call, size_t inputs, size_t count, channel_terms *terms) {
  static const char *const names[] = {"scale", "the bias", "the mean", "the variance"};
  const ln_tensor **slots[] = {&terms->scale, &terms->bias, &terms->mean, &terms->variance};
  for (size_t i = 0; i < inputs; i++) {
    ln_tensor *input = call->in[i + 1];
    if (!ln_expect_count(input, names[i], count) || !(*slots[i] = as_float64(call, input))) {
      return false;
    }
  }
  return true;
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
static bool output_statistics(ln_call *call, const channel_terms *given,
                              const channel_terms *used) {
  double momentum = ((const ln_batch_norm_params *)call->params)->momentum;
  for (size_t output = 1; output < call->output_count; output++) {
    bool is_mean = output % 2;
    const ln_tensor *like = call->in[is_mean ? 3 : 4];
    ln_tensor *blend = ln_temporary(call, LN_FLOAT64, &like->shape);
    double kept = output < 3 ? momentum : 0;
    for (size_t i = 0; blend && i < blend->count; i++) {
      ((double *)blend->data)[i] =
          ln_float_at(is_mean ? given->mean : given->variance, i) * kept +
          ln_float_at(is_mean ? used->mean : used->variance, i) * (1 - kept);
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
  channel_terms given;
  if (!read_terms(call, 4, x->shape.dims[1], &given)) return false;
  channel_terms used = given;
  if (!x->count) return ln_output_share(call, 0, input) && output_statistics(call, &given, &used);
  if ((params->training || x->type == LN_FLOAT64) && !(x = ln_as_image(call, x))) return false;
  if (params->training && !measure(call, x, x->shape.dims[1], true, &used)) return false;
  if (!output_statistics(call, &given, &used) || !normalize(call, x, 1, &used, params->epsilon)) {
    return false;
  }
  return !flattened || ln_output_take(call, 0, ln_tensor_view(call->out[0], &shape, NULL, 0));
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

static bool group_norm(ln_call *call) {
  const group_norm_params *params = call->params;
  ln_tensor *x = call->in[0];
  if (!ln_expect_rank(x, "X", 2, LN_MAX_RANK)) return false;
  size_t images = x->shape.dims[0], channels = x->shape.dims[1];
  size_t groups = call->variant == GROUPS ? params->groups : channels;
  if (groups && channels % groups) {
    return ln_reject("%zu channels do not divide into %zu groups", channels, groups);
  }
  // Before opset 21 there is one scale for a whole group.
  bool shared = call->opset < 21 && call->in[1]->count != channels;
  channel_terms terms;
  if (!read_terms(call, 2, shared ? groups : channels, &terms)) return false;
  if (!x->count) return ln_output_share(call, 0, x);
  return (x = ln_as_image(call, x)) && measure(call, x, images * groups, false, &terms) &&
         normalize(call, x, images, &terms, params->epsilon);
}

#define GROUP_NORM(name, first, kind)                                                              \
  LN_OP(name, first, LN_LATEST, "xxx", group_norm, .variant = (kind), .flags = LN_WIDEN_HALVES,    \
        .strided = LN_FIRST_INPUT, LN_PARAMS(group_norm_params, configure_group_norm))

LN_FAMILY(channel_norm,
          LN_OP(BatchNormalization, 1, LN_LATEST, "xxxxx", batch_norm, .flags = LN_WIDEN_HALVES,
                .outputs = 5, .strided = LN_FIRST_INPUT,
                LN_PARAMS(ln_batch_norm_params, configure_batch_norm), .id = LN_ID_BATCH_NORM,
                .traits = LN_FOLDS),
          GROUP_NORM(InstanceNormalization, 1, INSTANCES),
          GROUP_NORM(GroupNormalization, 18, GROUPS));
