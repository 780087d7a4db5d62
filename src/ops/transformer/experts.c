// com.microsoft's MoE and QMoE: a mixture of experts, with float or quantised weights. It checks
// the layers against each other, and runs top-k routing and the experts' feed-forward networks as
// one job.
#include <math.h>
#include <string.h>

#include "ops/transformer/expert_layers.h"
#include "ops/transformer/heads.h"
#include "ops/transformer/precision.h"

enum { FLOATS, QUANTIZED }; // the variants
enum { FC1, FC2, FC3, LAYER_COUNT };
enum { INPUT, SCORES, FIRST_LAYER, FIRST_ZEROS = 11, ROUTER_WEIGHTS = 14, FIRST_UNSUPPORTED };
enum { INT8_ACCURACY = 4 };

typedef struct {
  ln_experts_job settings;
  ln_expert_inputs layers[LAYER_COUNT];
  ln_stage activation[2], factor_stages[2];
} experts_params;

static bool configure_activation(const ln_config *config, experts_params *params) {
  enum { RELU, RELU2, GELU, SILU, IDENTITY, SWIGLU, GEGLU };
  int kind =
      ln_attr_choice(config, "activation_type", "relu relu2 gelu silu identity swiglu geglu");
  ln_experts_job *settings = &params->settings;
  ln_stage *stages = params->activation;
  if (kind == SWIGLU) {
    float limit = ln_attr_float(config, "swiglu_limit", INFINITY);
    bool limits_last = ln_attr_size(config, "swiglu_limit_after_activation", 0, 0, 1);
    stages[limits_last] = (ln_stage){.kind = LN_STAGE_CLAMP, .alpha = -INFINITY, .beta = limit};
    stages[!limits_last] =
        (ln_stage){.kind = LN_STAGE_SWISH, .alpha = ln_attr_float(config, "activation_alpha", 1)};
    params->factor_stages[0] = (ln_stage){.kind = LN_STAGE_CLAMP, .alpha = -limit, .beta = limit};
    params->factor_stages[1] = (ln_stage){
        .kind = LN_STAGE_AFFINE, .alpha = 1, .beta = ln_attr_float(config, "activation_beta", 0)};
    settings->factor_stages.count = 2;
  } else if (kind == RELU || kind == RELU2) {
    stages[0] = (ln_stage){.kind = LN_STAGE_CLAMP, .alpha = 0, .beta = INFINITY};
    stages[1] = (ln_stage){LN_STAGE_SQUARE};
  } else {
    stages[0] = (ln_stage){.kind = kind == SILU ? LN_STAGE_SWISH : LN_STAGE_GELU_TANH, .alpha = 1};
  }
  settings->activation.count = kind == SWIGLU || kind == RELU2 ? 2 : kind != IDENTITY;
  if (kind == SWIGLU || kind == GEGLU) {
    size_t fusion = ln_attr_size(config, "swiglu_fusion", 0, 0, 2);
    settings->gating = !fusion       ? LN_GATED_SEPARATE
                       : fusion == 1 ? LN_GATED_INTERLEAVED
                                     : LN_GATED_CONCATENATED;
  }
  return true;
}

static bool configure_quantization(const ln_config *config, experts_params *params) {
  const char *type = ln_attr_string(config, "quant_type", "int");
  if (strcmp(type, "int") != 0) {
    return ln_fail(LN_UNSUPPORTED, "quant_type '%s' is not supported", type);
  }
  if (ln_attr_int(config, "weights_prepacked", 0) > 0) {
    return ln_refuse_attribute(config, "weights_prepacked", 0);
  }
  params->settings.may_quantize = ln_attr_int(config, "accuracy_level", 0) == INT8_ACCURACY;
  size_t common_bits = ln_attr_size(config, "expert_weight_bits", 4, 2, 8);
  int64_t block_size = ln_attr_int(config, "block_size", 0);
  char name[] = "fc1_expert_weight_bits";
  for (size_t i = 0; i < LAYER_COUNT; i++, name[2]++) {
    size_t bits = ln_attr_size(config, name, common_bits, 2, 8), first = FIRST_LAYER + 3 * i;
    if (bits > 4 && bits < 8) return ln_invalid("weights cannot have %zu bits", bits);
    params->layers[i] = (ln_expert_inputs){
        .bits = bits,
        .block_size = block_size > 0 ? ln_attr_size(config, "block_size", 0, 1, 1 << 24) : 0,
        .weights = first,
        .scales = first + 1,
        .bias = first + 2,
        .zeros = FIRST_ZEROS + i};
  }
  return true;
}

static bool configure_experts(ln_config *config, void *data) {
  experts_params *params = data;
  ln_experts_job *settings = &params->settings;
  settings->top_k = ln_attr_size(config, "k", 1, 1, INT32_MAX);
  settings->normalizes = ln_attr_int(config, "normalize_routing_weights", 0) == 1;
  if (ln_attr_int(config, "use_sparse_mixer", 0) == 1) settings->routing = LN_ROUTE_SPARSE_MIXER;
  for (size_t i = 0; i < LAYER_COUNT; i++) {
    params->layers[i] =
        (ln_expert_inputs){.weights = FIRST_LAYER + 2 * i, .bias = FIRST_LAYER + 2 * i + 1};
  }
  return ln_refuse_inputs(config, FIRST_UNSUPPORTED) && configure_activation(config, params) &&
         (config->variant == FLOATS || configure_quantization(config, params));
}

static bool pack_experts(ln_call *call) {
  const experts_params *params = call->params;
  for (size_t i = 0; i < LAYER_COUNT; i++) {
    if (!ln_pack_expert_layer(call, params->layers + i)) return false;
  }
  return true;
}

// Older models state [experts, inputs, outputs] for weights that lie as [experts, outputs, inputs].
static bool have_swapped_dims(const ln_tensor *first, const ln_tensor *last, size_t size) {
  if (!last || first->shape.rank != 3 || last->shape.rank != 3) return false;
  const size_t *in = first->shape.dims, *out = last->shape.dims;
  return in[1] == size && out[2] == size && (in[2] != size || out[1] != size);
}

static bool read_layers(ln_call *call, ln_experts_job *job, size_t size) {
  const ln_expert_inputs *inputs = ((const experts_params *)call->params)->layers;
  bool is_fused = job->gating == LN_GATED_INTERLEAVED || job->gating == LN_GATED_CONCATENATED;
  if (call->in[inputs[FC3].weights] || call->in[inputs[FC3].bias]) {
    if (is_fused) return ln_reject("swiglu_fusion takes no fc3");
    job->gating = LN_GATED_SEPARATE;
  }
  bool dims_swapped =
      call->variant == FLOATS &&
      have_swapped_dims(call->in[inputs[FC1].weights], call->in[inputs[FC2].weights], size);
  // fc2 comes first, as it settles the inner size.
  const size_t order[] = {FC2, FC1, FC3};
  ln_expert_layer *layers[] = {&job->fc2, &job->fc1, &job->fc3};
  for (size_t i = 0; i < (job->gating == LN_GATED_SEPARATE ? 3 : 2); i++) {
    if (ln_read_expert_layer(call, inputs + order[i], job->experts, dims_swapped, layers[i])) {
      const ln_expert_layer *layer = layers[i];
      size_t inner = job->fc2.k;
      size_t k = i ? size : inner, n = i ? inner << is_fused : size;
      if (layer->k == k && layer->n == n) continue;
      ln_error_set(LN_RUN_FAILED, "it maps %zu numbers to %zu, expected %zu to %zu", layer->k,
                   layer->n, k, n);
    }
    ln_error_prefix("fc%zu", order[i] + 1);
    return false;
  }
  return true;
}

static bool read_routing(ln_call *call, ln_experts_job *job) {
  ln_tensor *scores = call->in[SCORES];
  if (!ln_expect_rank(scores, "router_probs", 2, 2)) return false;
  job->experts = scores->shape.dims[1];
  if (!ln_expect_shape(scores, "router_probs", LN_SHAPE(job->tokens, job->experts))) return false;
  if (job->top_k > job->experts) {
    return ln_reject("k is %zu, but there are %zu experts", job->top_k, job->experts);
  }
  job->scores = scores;
  if (call->variant == FLOATS) return true;
  ln_tensor *weights = call->in[ROUTER_WEIGHTS];
  if (weights) {
    job->routing = LN_ROUTE_GIVEN;
    job->weights = weights;
  }
  // onnxruntime's QMoE on a CPU takes the softmax of the chosen scores alone.
  job->normalizes |= job->routing == LN_ROUTE_SOFTMAX;
  return ln_expect_shape(weights, "router_weights", &scores->shape);
}

static bool mix_experts(ln_call *call) {
  const experts_params *params = call->params;
  ln_tensor *x = call->in[INPUT];
  if (!ln_expect_rank(x, "input", 2, 3)) return false;
  ln_experts_job job = params->settings;
  job.activation.stages = params->activation;
  job.factor_stages.stages = params->factor_stages;
  job.tokens = ln_shape_product(&x->shape, 0, x->shape.rank - 1);
  if (!read_routing(call, &job) || !read_layers(call, &job, x->shape.dims[x->shape.rank - 1]))
    return false;
  ln_tensor *y = ln_output(call, 0, LN_FLOAT32, &x->shape);
  if (!y) return false;
  job.x = x;
  job.y = y;
  return !y->count || ln_run_experts(call, &job);
}

// Each layer has weights, then scales if they are quantised, then a bias.
#define QUANTIZED_LAYER(layer, weights)                                                            \
  [FIRST_LAYER + 3 * (layer)] = (weights), LN_OPTIONAL('x'), LN_OPTIONAL('T')
// The scales of 8-bit and 4-bit floats come last, and are refused.
LN_SIGNATURE(
    quantized_inputs, [INPUT] = 'T', [SCORES] = 'T', QUANTIZED_LAYER(FC1, 'U'),
    QUANTIZED_LAYER(FC2, LN_OPTIONAL('U')),
    QUANTIZED_LAYER(FC3, LN_OPTIONAL('U')), [FIRST_ZEROS] = LN_OPTIONAL('U'), LN_OPTIONAL('U'),
    LN_OPTIONAL('U'), [ROUTER_WEIGHTS] = LN_OPTIONAL('T'), [FIRST_UNSUPPORTED] = LN_OPTIONAL('a'),
    LN_OPTIONAL('a'), LN_OPTIONAL('a'), LN_OPTIONAL('a'), LN_OPTIONAL('a'), LN_OPTIONAL('a'));

#define EXPERTS(name, signature, kind)                                                             \
  LN_OP(name, 1, LN_LATEST, signature, mix_experts, .domain = LN_MICROSOFT, .variant = (kind),     \
        .types = LN_NARROW_FLOATS, .second_types = LN_TYPE(UINT8), .pack = pack_experts,           \
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,                                          \
        .as_found = ~(LN_INPUT(INPUT) | LN_INPUT(SCORES) | LN_INPUT(ROUTER_WEIGHTS)),              \
        LN_PARAMS(experts_params, configure_experts))

LN_FAMILY(experts, EXPERTS(MoE, "TTT|TTTTT", FLOATS), EXPERTS(QMoE, quantized_inputs, QUANTIZED));
