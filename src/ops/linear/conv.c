// Conv, and com.microsoft's FusedConv, which adds a tensor and applies an activation.
#include <math.h>

#include "device/cpu/gemm/gemm.h"
#include "device/cpu/gemm/gemm_wide.h"
#include "device/cpu/move/copy.h"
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
  } activations[] = {{{LN_STAGE_CLAMP, 0, INFINITY}, 0},
                     {{LN_STAGE_TANH}, 0},
                     {{LN_STAGE_SIGMOID}, 0},
                     {{LN_STAGE_LEAKY_RELU}, 1},
                     {{LN_STAGE_CLAMP}, 2},
                     {{LN_STAGE_HARD_SIGMOID}, 2},
                     {{LN_STAGE_HARD_SWISH, 1.0F / 6, 0.5F}, 0}};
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

static bool is_depthwise(const ln_shape *weights, size_t groups) {
  return LN_LINKED(groups) && weights->rank <= 4 && weights->dims[0] == groups &&
         weights->dims[1] == 1 && groups >= 4;
}

// In floats.
static size_t packed_size(const ln_shape *weights, size_t groups) {
  size_t k = ln_shape_product(weights, 1, weights->rank);
  return ln_size_mul(
      is_depthwise(weights, groups) ? k : ln_gemm_packed_size(k, weights->dims[0] / groups),
      groups);
}

// Whether the weights' values let the depthwise kernel or Winograd's method give the plain result.
static bool *allows_shortcut(const ln_tensor *packed, size_t groups) {
  return (bool *)((float *)packed->data + packed_size(&packed->shape, groups));
}

static bool is_finite(const ln_tensor *floats) {
  bool finite = true;
  for (size_t i = 0; i < floats->count; i++)
    finite &= isfinite(((const float *)floats->data)[i]) != 0;
  return finite;
}

// A new reference: [taps, channels] if depthwise, and otherwise each group's packed B in turn.
// Winograd rounds differently, so only weights that are `prepared` by the optimiser may use it.
static ln_tensor *pack_weights(ln_call *call, ln_tensor *weights, size_t groups, bool prepared) {
  size_t n = weights->shape.dims[0] / groups,
         k = ln_shape_product(&weights->shape, 1, weights->shape.rank);
  bool depthwise = is_depthwise(&weights->shape, groups);
  ln_tensor *matrix = ln_as_type(call, weights, LN_FLOAT32);
  if (!matrix || !(matrix = ln_as_channels_last(call, matrix))) return NULL;
  size_t size = packed_size(&weights->shape, groups), channels = weights->shape.dims[1];
  ln_tensor *packed =
      ln_tensor_new_packed(weights, ln_size_mul(ln_size_add(size, 1), sizeof(float)));
  if (!packed) return NULL;
  // The depthwise kernel skips the padding, which times an infinite weight is NaN.
  *allows_shortcut(packed, groups) =
      depthwise ? is_finite(matrix)
                : LN_LINKED(planes) && prepared && groups == 1 && k && weights->shape.rank <= 4 &&
                      ln_winograd_suits(matrix->data, n, k / channels, channels);
  if (depthwise)
    ln_transpose_x32(packed->data, (ptrdiff_t)groups, matrix->data, (ptrdiff_t)k, groups, k);
  for (size_t group = 0; !depthwise && group < groups; group++) {
    ln_gemm_pack((float *)packed->data + group * (size / groups),
                 (const float *)matrix->data + group * n * k, k, n, 1, (ptrdiff_t)k);
  }
  return packed;
}

static bool pack(ln_call *call) {
  size_t groups = ((const ln_conv_params *)call->params)->groups;
  ln_tensor *weights = call->in[WEIGHTS];
  if (!ln_conv_weights_fit(weights, groups) || weights->type == LN_FLOAT64) return true;
  return ln_output_take(call, 1, pack_weights(call, weights, groups, true));
}

static bool multiply_groups(const ln_convolution *conv, const ln_tensor *input,
                            const float *weights, const ln_chain *chain, float *result) {
  const ln_patches patches = ln_patches_of(conv);
  for (size_t group = 0; group < conv->groups; group++) {
    ln_stage room[LN_MAX_STAGES];
    ln_gemm gemm = {
        .m = conv->pixels,
        .n = conv->n,
        .k = conv->k,
        .a = (const float *)input->data + group * patches.channels,
        .a_stride = conv->in_channels,
        .patches = conv->is_pointwise ? NULL : &patches,
        .b = weights + group * ln_gemm_packed_size(conv->k, conv->n),
        .c = result + group * conv->n,
        .c_stride = conv->out_channels,
        .epilogue = ln_chain_stages(chain, 0, group * conv->n, room),
    };
    if (!ln_gemm_run(&gemm)) return false;
  }
  return true;
}

static float *depthwise_as_panels(ln_call *call, const ln_convolution *conv, const float *weights) {
  size_t size = ln_gemm_packed_size(conv->k, 1);
  float *panels = ln_scratch(call, ln_size_mul(size, conv->groups), sizeof *panels);
  for (size_t group = 0; panels && group < conv->groups; group++)
    ln_gemm_pack(panels + group * size, weights + group, conv->k, 1, (ptrdiff_t)conv->groups, 1);
  return panels;
}

static bool convolve_floats(ln_call *call, const ln_convolution *conv, const ln_chain *chain,
                            const ln_tensor *result) {
  ln_tensor *weights = call->in[WEIGHTS], *input = ln_as_channels_last(call, call->in[X]);
  if (!input) return false;
  if (weights->layout != LN_PACKED &&
      !(weights = ln_hold(call, pack_weights(call, weights, conv->groups, false))))
    return false;
  ln_conv_2d plane = ln_conv_plane(&conv->window, input, weights, result, chain);
  bool depthwise = is_depthwise(&weights->shape, conv->groups);
  bool shortcut = *allows_shortcut(weights, conv->groups);
  if (depthwise && shortcut) {
    call->kernel = "depthwise";
    ln_depthwise_run(&plane);
    return true;
  }
  if (LN_LINKED(planes) && shortcut && ln_winograd_pays(&plane)) {
    call->kernel = "winograd";
    return ln_winograd_run(&plane);
  }
  call->kernel = conv->is_pointwise ? "gemm" : "gemm on patches";
  const float *panels = depthwise ? depthwise_as_panels(call, conv, weights->data) : weights->data;
  return panels && multiply_groups(conv, input, panels, chain, result->data);
}

static bool convolve_doubles(ln_call *call, const ln_convolution *conv, double *result) {
  const ln_tensor *weights = ln_as_channels_last(call, call->in[WEIGHTS]), *bias = call->in[BIAS];
  double *patch = ln_scratch(call, conv->k, sizeof *patch);
  const ln_tensor *input = ln_as_channels_last(call, call->in[X]);
  const ln_patches patches = ln_patches_of(conv);
  if (!weights || !patch || !input) return false;
  for (size_t pixel = 0; pixel < conv->pixels; pixel++, result += conv->out_channels) {
    for (size_t group = 0; group < conv->groups; group++) {
      ln_patches_gather(&patches, (const double *)input->data + group * patches.channels,
                        sizeof *patch, 0, pixel, 1, patch, 0);
      ln_wide_gemm_run(&(ln_wide_gemm){LN_FLOAT64, 1, conv->n, conv->k, patch,
                                       (const double *)weights->data + group * conv->n * conv->k, 0,
                                       1, (ptrdiff_t)conv->k, result + group * conv->n});
    }
    for (size_t i = 0; bias && i < conv->out_channels; i++) result[i] += ln_float_at(bias, i);
  }
  return true;
}

static bool conv(ln_call *call) {
  const fused_conv_params *params = call->params;
  ln_tensor *bias = call->in[BIAS];
  ln_convolution plan;
  if (!ln_convolution_plan(&plan, &params->conv, &call->in[X]->shape, &call->in[WEIGHTS]->shape) ||
      !ln_expect_count(bias, "the bias", plan.out_channels) ||
      (call->epilogue && !ln_expect_type(call->in[X], "the input", LN_TYPE(FLOAT32)))) {
    return false;
  }
  ln_tensor *result =
      ln_hold(call, ln_tensor_new_ordered(call->in[X]->type, &plan.result, plan.order));
  if (!result) return false;
  if (result->type == LN_FLOAT64) {
    return (!result->count || convolve_doubles(call, &plan, result->data)) &&
           ln_output_share(call, 0, result);
  }

  ln_chain chain;
  chain.count = chain.bound = 0;
  if (bias) ln_chain_add_bias(&chain, bias);
  if (call->variant && call->in[RESIDUAL])
    ln_chain_add(&chain, (ln_stage){LN_STAGE_ADD}, call->in[RESIDUAL]);
  if (params->activates) ln_chain_add(&chain, params->activation, NULL);
  return ln_epilogue_bind(call, &chain, result, plan.order) &&
         (!result->count || convolve_floats(call, &plan, &chain, result)) &&
         ln_epilogue_complete(call, &chain, result);
}

#define CONVOLUTION                                                                                \
  .flags = LN_WIDEN_HALVES | LN_TAKES_EPILOGUE, .strided = LN_INPUT(X) | LN_INPUT(RESIDUAL),       \
  .pack = pack, LN_PARAMS(fused_conv_params, configure)

LN_FAMILY(conv,
          LN_OP(Conv, 1, LN_LATEST, "TT|T", conv, .types = LN_FLOATS, CONVOLUTION,
                .id = LN_ID_CONV),
          LN_OP(FusedConv, 1, LN_LATEST, "TT|TT", conv, .types = LN_HALVES | LN_TYPE(FLOAT32),
                .variant = 1, .domain = LN_MICROSOFT, CONVOLUTION, .id = LN_ID_FUSED_CONV));
