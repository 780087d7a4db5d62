// Functions of one input that are not stages, such as Log, Sin, Floor and Elu. Each is one map job,
// whose kind is the row's variant.
#include "ops/math/operands.h"

static bool apply(ln_call *call) {
  const float *parameters = call->variant >= LN_MAP_SELU ? call->params : NULL;
  ln_map_job job = {
      .kind = call->variant, .inputs = call->in, .input_count = 1, .parameters = parameters};
  return ln_output_share(call, 0, ln_apply_unary(call, &job));
}

static bool bitwise_not(ln_call *call) {
  return ln_output_map(call,
                       &(ln_map_job){.kind = call->variant, .inputs = call->in, .input_count = 1});
}

static bool configure_alpha(ln_config *config, void *params) {
  float *parameters = params;
  bool has_beta =
      config->variant == LN_MAP_SCALED_TANH || config->variant == LN_MAP_SCALED_SOFTPLUS;
  parameters[0] = ln_attr_float(config, "alpha", 1);
  parameters[1] = has_beta ? ln_attr_float(config, "beta", 1) : 1;
  return true;
}

static bool configure_selu(ln_config *config, void *params) {
  float *parameters = params;
  parameters[0] = ln_attr_float(config, "alpha", config->opset < 6 ? 1.6732F : 1.67326319F);
  parameters[1] = ln_attr_float(config, "gamma", config->opset < 6 ? 1.0507F : 1.05070102F);
  return true;
}

static bool configure_shrink(ln_config *config, void *params) {
  float *parameters = params;
  parameters[0] = ln_attr_float(config, "lambd", 0.5F);
  parameters[1] = ln_attr_float(config, "bias", 0);
  return true;
}

#define ON(allowed, kind)                                                                          \
  .types = (allowed), .variant = LN_MAP_##kind, .strided = LN_FIRST_INPUT,                         \
  .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .traits = LN_FOLDS | LN_MAPS
#define WITH(attributes) LN_PARAMS(float[2], configure_##attributes)

// clang-format off
LN_FAMILY(functions,
  LN_OP(Floor, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, FLOOR), .id = LN_ID_FLOOR),
  LN_OP(Ceil, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, CEIL)),
  LN_OP(Round, 11, LN_LATEST, "T", apply, ON(LN_FLOATS, ROUND)),
  LN_OP(Log, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, LOG)),
  LN_OP(Log1p, 29, LN_LATEST, "T", apply, ON(LN_FLOATS, LOG1P)),
  LN_OP(Expm1, 29, LN_LATEST, "T", apply, ON(LN_FLOATS, EXPM1)),
  LN_OP(Sin, 7, LN_LATEST, "T", apply, ON(LN_FLOATS, SIN)),
  LN_OP(Cos, 7, LN_LATEST, "T", apply, ON(LN_FLOATS, COS)),
  LN_OP(Tan, 7, LN_LATEST, "T", apply, ON(LN_FLOATS, TAN)),
  LN_OP(Asin, 7, LN_LATEST, "T", apply, ON(LN_FLOATS, ASIN)),
  LN_OP(Acos, 7, LN_LATEST, "T", apply, ON(LN_FLOATS, ACOS)),
  LN_OP(Atan, 7, LN_LATEST, "T", apply, ON(LN_FLOATS, ATAN)),
  LN_OP(Sinh, 9, LN_LATEST, "T", apply, ON(LN_FLOATS, SINH)),
  LN_OP(Cosh, 9, LN_LATEST, "T", apply, ON(LN_FLOATS, COSH)),
  LN_OP(Asinh, 9, LN_LATEST, "T", apply, ON(LN_FLOATS, ASINH)),
  LN_OP(Acosh, 9, LN_LATEST, "T", apply, ON(LN_FLOATS, ACOSH)),
  LN_OP(Atanh, 9, LN_LATEST, "T", apply, ON(LN_FLOATS, ATANH)),
  LN_OP(Sign, 9, LN_LATEST, "T", apply, ON(LN_NUMBERS, SIGN)),
  LN_OP(Reciprocal, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, RECIPROCAL), .id = LN_ID_RECIPROCAL),
  LN_OP(Softsign, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, SOFTSIGN)),
  LN_OP(Softplus, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, SOFTPLUS)),
  LN_OP(Mish, 18, LN_LATEST, "T", apply, ON(LN_FLOATS, MISH)),
  LN_OP(Elu, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, SELU), WITH(alpha)),
  LN_OP(Selu, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, SELU), WITH(selu)),
  LN_OP(Celu, 12, LN_LATEST, "T", apply, ON(LN_FLOATS, CELU), WITH(alpha)),
  LN_OP(ThresholdedRelu, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, THRESHOLDED), WITH(alpha)),
  LN_OP(ScaledTanh, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, SCALED_TANH), WITH(alpha)),
  LN_OP(ParametricSoftplus, 1, LN_LATEST, "T", apply, ON(LN_FLOATS, SCALED_SOFTPLUS),
        WITH(alpha)),
  LN_OP(Shrink, 9, LN_LATEST, "T", apply, ON(LN_NUMBERS, SHRINK), WITH(shrink)),
  LN_OP(BitwiseNot, 18, LN_LATEST, "T", bitwise_not, ON(LN_INTEGERS, INVERT)));
