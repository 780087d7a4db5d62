// The Random operators, Bernoulli, Multinomial and Dropout. Each node has a Mersenne Twister of its
// own, which carries on from run to run.
#include <math.h>
#include <string.h>

#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/random/kernels/mersenne_twister.h"
#include "ops/math/wide.h"

enum { UNIFORM, NORMAL, BERNOULLI, MULTINOMIAL, DROPOUT };

typedef struct {
  ln_twister twister;
  ln_type type; // LN_UNDEFINED for the input's
  const ln_tensor *shape;
  double offset, scale;
  size_t samples;
} random_params;

static uint32_t choose_seed(const ln_config *config) {
  static uint32_t unseeded_nodes;
  ln_number seed;
  if (!ln_attr_has(config, "seed")) {
    seed.f = ln_host_now();
    seed.u += (uint64_t)++unseeded_nodes * 0x9E3779B9;
  } else if (config->variant == DROPOUT) {
    return (uint32_t)ln_attr_int(config, "seed", 0);
  } else {
    seed.f = ln_attr_float(config, "seed", 0);
    if (seed.f >= 0 && seed.f <= UINT32_MAX && seed.f == floor(seed.f)) return (uint32_t)seed.f;
  }
  return (uint32_t)(seed.u ^ seed.u >> 32);
}

static bool configure(ln_config *config, void *untyped) {
  random_params *params = untyped;
  ln_twister_seed(&params->twister, choose_seed(config));
  if (config->variant == MULTINOMIAL) {
    params->type = ln_attr_type(config, "dtype", LN_INT32, LN_INDICES);
    params->samples = ln_attr_size(config, "sample_size", 1, 0, LN_MAX_ELEMENTS);
    return true;
  }
  bool normal = config->variant == NORMAL;
  params->type =
      ln_attr_type(config, "dtype", config->input_count ? LN_UNDEFINED : LN_FLOAT32,
                   config->variant == BERNOULLI ? LN_NUMBERS | LN_TYPE(BOOL) : LN_FLOATS);
  params->offset = ln_attr_float(config, normal ? "mean" : "low", 0);
  params->scale = normal ? ln_attr_float(config, "scale", 1)
                         : ln_attr_float(config, "high", 1) - params->offset;
  params->shape = ln_attr_ints(config, "shape");
  return config->input_count || ln_attr_require(config, "shape");
}

static double next_uniform(random_params *params) {
  double value;
  ln_random_uniform(&params->twister, &value, 1);
  return value;
}

static bool sample(ln_call *call) {
  random_params *params = call->params;
  const ln_tensor *like = call->input_count ? call->in[0] : NULL;
  ln_shape shape;
  if (like) {
    shape = like->shape;
    if (!params->type && !ln_expect_type(like, "without dtype, the input", LN_FLOATS)) return false;
  } else if (!ln_read_shape(params->shape, "shape", &shape)) {
    return false;
  }
  ln_tensor *output = ln_output(call, 0, like && !params->type ? like->type : params->type, &shape);
  if (!output) return false;
  enum { CHUNK = 128 };
  double values[CHUNK], chances[CHUNK];
  for (size_t first = 0; first < output->count; first += CHUNK) {
    size_t count = ln_min(CHUNK, output->count - first);
    (call->variant == NORMAL ? ln_random_normal : ln_random_uniform)(&params->twister, values,
                                                                     count);
    void *to = (char *)output->data + first * ln_type_size(output->type);
    if (like && call->variant == BERNOULLI) {
      uint8_t hits[CHUNK];
      ln_convert(chances, LN_FLOAT64, (const char *)like->data + first * ln_type_size(like->type),
                 like->type, count);
      for (size_t i = 0; i < count; i++) hits[i] = values[i] < chances[i];
      ln_convert(to, output->type, hits, LN_BOOL, count);
    } else {
      for (size_t i = 0; i < count; i++) values[i] = params->offset + params->scale * values[i];
      ln_convert(to, output->type, values, LN_FLOAT64, count);
    }
  }
  return true;
}

// The first of `count` rising bounds that is above `value`, or else the last.
static size_t first_above(const double *bounds, size_t count, double value) {
  size_t low = 0, high = count - 1;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (bounds[middle] > value) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

static bool multinomial(ln_call *call) {
  random_params *params = call->params;
  const ln_tensor *input = call->in[0];
  if (!ln_expect_rank(input, "the input", 2, 2)) return false;
  size_t rows = input->shape.dims[0], classes = input->shape.dims[1];
  ln_tensor *drawn = ln_temporary(call, LN_INT64, LN_SHAPE(rows, params->samples));
  double *bounds = ln_scratch(call, rows ? classes : 0, sizeof *bounds);
  if (!drawn || !bounds) return false;
  int64_t *next = drawn->data;
  for (size_t row = 0; drawn->count && row < rows; row++) {
    const double *logits = (const double *)input->data + row * classes;
    double largest = -INFINITY, total = 0;
    for (size_t i = 0; i < classes; i++) largest = logits[i] > largest ? logits[i] : largest;
    for (size_t i = 0; i < classes; i++) bounds[i] = total += exp(logits[i] - largest);
    if (!(total >= 1))
      return ln_reject("row %zu gives no class a finite log-probability, or holds NaN", row);
    for (size_t i = 0; i < params->samples; i++) {
      *next++ = (int64_t)first_above(bounds, classes, total * next_uniform(params));
    }
  }
  return ln_output_converted(call, 0, drawn, params->type);
}

// Before opset 12 there is no way to ask for training, and the mask is of the data's type until 10.
static bool dropout(ln_call *call) {
  ln_tensor *input = call->in[0];
  int64_t training = 0;
  double ratio = 0.5;
  if (!ln_read_int(call->in[2], "training_mode", &training)) return false;
  if (!training && !ln_wants(call, 1)) return ln_output_share(call, 0, input);
  if (!ln_require_cpu(call)) return false;
  ln_tensor *mask = ln_temporary(call, LN_BOOL, &input->shape);
  if (!mask) return false;
  uint8_t *kept = memset(mask->data, 1, mask->count);
  if (!ln_output_converted(call, 1, mask, call->opset < 10 ? input->type : LN_BOOL)) return false;
  if (!training) return ln_output_share(call, 0, input);

  if (!ln_read_float(call->in[1], "ratio", &ratio)) return false;
  if (!(ratio >= 0 && ratio < 1)) return ln_reject("ratio must be at least 0 and less than 1");
  const ln_tensor *wide = ln_as_type(call, input, LN_FLOAT64);
  ln_tensor *result = ln_temporary(call, LN_FLOAT64, &input->shape);
  if (!wide || !result) return false;
  for (size_t i = 0; i < input->count; i++) {
    kept[i] = next_uniform(call->params) >= ratio;
    ((double *)result->data)[i] = kept[i] * ((const double *)wide->data)[i] / (1 - ratio);
  }
  return ln_output_converted(call, 0, result, input->type);
}

#define DRAWS(kind, more_flags)                                                                    \
  .variant = (kind), .flags = LN_STATEFUL | (more_flags), LN_PARAMS(random_params, configure)

// clang-format off
LN_FAMILY(random,
  LN_OP(RandomUniform, 1, LN_LATEST, "", sample, DRAWS(UNIFORM, 0)),
  LN_OP(RandomNormal, 1, LN_LATEST, "", sample, DRAWS(NORMAL, 0)),
  LN_OP(RandomUniformLike, 1, LN_LATEST, "a", sample, .strided = LN_FIRST_INPUT, DRAWS(UNIFORM, 0)),
  LN_OP(RandomNormalLike, 1, LN_LATEST, "a", sample, .strided = LN_FIRST_INPUT, DRAWS(NORMAL, 0)),
  LN_OP(Bernoulli, 15, LN_LATEST, "x", sample, DRAWS(BERNOULLI, 0)),
  LN_OP(Multinomial, 7, LN_LATEST, "x", multinomial, DRAWS(MULTINOMIAL, LN_WIDEN_FLOATS)),
  LN_OP(Dropout, 1, LN_LATEST, "T|nb", dropout, .outputs = 2, .types = LN_FLOATS | LN_FLOAT8S,
        .strided = LN_FIRST_INPUT, .on_host = ~LN_FIRST_INPUT, DRAWS(DROPOUT, LN_MOVES | LN_ON_ANY_DEVICE), .id = LN_ID_DROPOUT));
