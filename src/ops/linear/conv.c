// Conv, and com.microsoft's FusedConv, which also adds a tensor and applies an activation. Both are
// one convolution job, with the bias and all that follows as its epilogue.
#include <math.h>

#include "ops/linear/convolution.h"

enum { X, WEIGHTS, BIAS, RESIDUAL };

typedef struct {
  ln_conv_params conv;
  bool activates;
  ln_stage activation;
} fused_conv_params;

static bool configure(ln_config *config, void *memory) {
  static const struct {
    ln_stage stage;
    size_t parameters;
  } activations[] = {{{.kind = LN_STAGE_CLAMP, .alpha = 0, .beta = INFINITY}, 0},
                     {{LN_STAGE_TANH}, 0},
                     {{LN_STAGE_SIGMOID}, 0},
                     {{LN_STAGE_LEAKY_RELU}, 1},
                     {{LN_STAGE_CLAMP}, 2},
                     {{LN_STAGE_HARD_SIGMOID}, 2},
                     {{.kind = LN_STAGE_HARD_SWISH, .alpha = 1.0F / 6, .beta = 0.5F}, 0}};
  fused_conv_params *params = memory;
  params->activates = config->variant && ln_attr_has(config, "activation");
  if (params->activates) {
    int choice = ln_attr_choice(config, "activation",
                                "Relu Tanh Sigmoid LeakyRelu Clip HardSigmoid HardSwish");
    const ln_tensor *given = ln_attr_floats(config, "activation_params");
    size_t needed = activations[choice].parameters;
    if (needed && (!given || given->count != needed))
      return ln_invalid("attribute 'activation_params' should hold %zu numbers", needed);
    params->activation = activations[choice].stage;
    if (needed > 0) params->activation.alpha = (float)ln_float_at(given, 0);
    if (needed > 1) params->activation.beta = (float)ln_float_at(given, 1);
  }
  return ln_conv_configure(config, &params->conv);
}

static bool pack(ln_call *call) { return ln_conv_pack(call, false); }

static bool conv(ln_call *call) {
  const fused_conv_params *params = call->params;
  ln_tensor *bias = call->in[BIAS];
  ln_convolution plan;
  if (!ln_convolution_plan(&plan, &params->conv, &call->in[X]->shape, &call->in[WEIGHTS]->shape) ||
      !ln_expect_count(bias, "the bias", plan.out_channels) ||
      (call->epilogue && !ln_expect_type(call->in[X], "the input", LN_TYPE(FLOAT32)))) {
    return false;
  }
  ln_tensor *result = ln_temporary_ordered(call, call->in[X]->type, &plan.result, plan.order);
  if (!result) return false;

  ln_chain chain;
  chain.count = chain.bound = 0;
  if (bias) ln_chain_add_bias(&chain, bias);
  if (call->variant && call->in[RESIDUAL])
    ln_chain_add(&chain, (ln_stage){LN_STAGE_ADD}, call->in[RESIDUAL]);
  if (params->activates) ln_chain_add(&chain, params->activation, NULL);
  ln_conv_job job = {.sizes = &plan,
                     .input = call->in[X],
                     .weights = call->in[WEIGHTS],
                     .result = result,
                     .chain = &chain,
                     .bias = bias};
  if (!ln_epilogue_bind(call, &chain, result, plan.order)) return false;
  while (result->count && chain.bound && !ln_supports_conv(call, &job)) chain.bound--;
  return (!result->count || ln_run_conv(call, &job)) && ln_epilogue_complete(call, &chain, result);
}

#define CONVOLUTION                                                                                \
  .flags = LN_WIDEN_HALF_FLOATS | LN_TAKES_EPILOGUE | LN_ON_ANY_DEVICE,                            \
  .strided = LN_INPUT(X) | LN_INPUT(WEIGHTS) | LN_INPUT(RESIDUAL), .pack = pack,                   \
  LN_PARAMS(fused_conv_params, configure)

LN_FAMILY(conv,
          LN_OP(Conv, 1, LN_LATEST, "TT|T", conv, .types = LN_FLOATS, CONVOLUTION,
                .id = LN_ID_CONV),
          LN_OP(FusedConv, 1, LN_LATEST, "TT|TT", conv, .types = LN_HALF_FLOATS | LN_TYPE(FLOAT32),
                .variant = 1, .domain = LN_MICROSOFT, CONVOLUTION, .id = LN_ID_FUSED_CONV));
