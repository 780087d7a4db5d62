// Activations and the other functions of one input that are stages, such as Relu, Sigmoid, Gelu and
// Clip. On float32 each is a stages job, which passes can fuse. Other types take the map job.
#include <math.h>

#include "ops/math/operands.h"

// A row's variant is its kind of stage, and its params are the stage.
static bool configure_stage(ln_config *config, void *params) {
  ln_stage *stage = params;
  stage->kind = config->variant;
  switch (stage->kind) {
    case LN_STAGE_AFFINE: // Neg: adding -0 keeps the sign of a zero
      stage->alpha = -1;
      stage->beta = -0.0F;
      break;
    case LN_STAGE_CLAMP: stage->beta = INFINITY; break; // Relu
    case LN_STAGE_LEAKY_RELU: stage->alpha = ln_attr_float(config, "alpha", 0.01F); break;
    case LN_STAGE_HARD_SIGMOID:
      stage->alpha = ln_attr_float(config, "alpha", 0.2F);
      stage->beta = ln_attr_float(config, "beta", 0.5F);
      break;
    case LN_STAGE_HARD_SWISH:
      stage->alpha = 1.0F / 6;
      stage->beta = 0.5F;
      break;
    case LN_STAGE_SWISH: // QuickGelu's domain has only opset 1
      stage->alpha = ln_attr_float(config, "alpha", config->opset == 1 ? 1.702F : 1);
      break;
    case LN_STAGE_GELU:
      if (ln_attr_choice(config, "approximate", "none tanh")) stage->kind = LN_STAGE_GELU_TANH;
      break;
    default: break;
  }
  return true;
}

// Affine and Scale, which left the standard.
static bool configure_affine(ln_config *config, void *stage) {
  *(ln_stage *)stage =
      (ln_stage){.kind = LN_STAGE_AFFINE,
                 .alpha = ln_attr_float(config, config->variant ? "scale" : "alpha", 1),
                 .beta = config->variant ? -0.0F : ln_attr_float(config, "beta", 0)};
  return true;
}

static bool run_stages(ln_call *call, const ln_stage *list, size_t count) {
  const ln_stages stages = {list, count};
  if (call->in[0]->type != LN_FLOAT32) {
    size_t input_count = 1 + ln_stages_operand_count(stages);
    return ln_output_map(call, &(ln_map_job){.kind = LN_MAP_STAGES,
                                             .inputs = call->in,
                                             .input_count = input_count,
                                             .stages = &stages});
  }
  ln_name_kernel(call, "simd");
  return ln_elementwise_stages(call, call->in, stages);
}

// The lowest and the highest value of a wide type.
static void set_unbounded(ln_number bounds[2], ln_type wide) {
  bounds[0].u = wide == LN_INT64 ? (uint64_t)INT64_MIN : 0;
  bounds[1].u = ~bounds[0].u;
  if (wide == LN_FLOAT64) bounds[0].f = -INFINITY, bounds[1].f = INFINITY;
}

static bool output_clipped(ln_call *call, const ln_number bounds[2]) {
  if (call->in[0]->type != LN_FLOAT32)
    return ln_output_map(
        call,
        &(ln_map_job){.kind = LN_MAP_CLIP, .inputs = call->in, .input_count = 1, .bounds = bounds});
  return run_stages(
      call,
      &(ln_stage){.kind = LN_STAGE_CLAMP, .alpha = (float)bounds[0].f, .beta = (float)bounds[1].f},
      1);
}

static bool activate(ln_call *call) {
  const ln_stage *stage = call->params;
  ln_type type = call->in[0]->type;
  if (ln_type_in(type, LN_FLOATS) || stage->kind == LN_STAGE_ERF) return run_stages(call, stage, 1);
  // The integers of Neg, Abs and Relu.
  if (stage->kind != LN_STAGE_CLAMP) {
    ln_map_kind kind = stage->kind == LN_STAGE_ABS ? LN_MAP_ABS : LN_MAP_NEGATE;
    return ln_output_map(call, &(ln_map_job){.kind = kind, .inputs = call->in, .input_count = 1});
  }
  ln_number bounds[2];
  set_unbounded(bounds, ln_wide_type(type));
  bounds[0].u = 0;
  return output_clipped(call, bounds);
}

static bool activate_biased(ln_call *call) {
  if (!call->in[1]) return activate(call);
  return run_stages(call, (ln_stage[]){{LN_STAGE_ADD}, *(const ln_stage *)call->params}, 2);
}

static bool gate(ln_call *call) {
  return ln_expect_shape(call->in[1], "B", &call->in[0]->shape) &&
         run_stages(call, (ln_stage[]){*(const ln_stage *)call->params, {LN_STAGE_MUL}}, 2);
}

static bool clip(ln_call *call) {
  ln_type wide = ln_wide_type(call->in[0]->type);
  ln_number bounds[2];
  set_unbounded(bounds, wide);
  for (size_t side = 0; side < 2; side++) {
    ln_tensor *bound = call->in[1 + side];
    if (!ln_expect_count(bound, side ? "max" : "min", 1)) return false;
    if (!bound) continue;
    if (wide == LN_FLOAT64) {
      bounds[side].f = ln_float_at(bound, 0);
      continue;
    }
    if (wide == LN_UINT64 && !(bound = ln_as_type(call, bound, wide))) return false;
    bounds[side].i = ln_int_at(bound, 0);
  }
  return output_clipped(call, bounds);
}

#define ANY_STAGE(kind, allowed)                                                                   \
  .variant = LN_STAGE_##kind, .types = (allowed), .strided = LN_ALL_INPUTS,                        \
  .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, LN_PARAMS(ln_stage, configure_stage)
#define STAGE_OF(kind, allowed) ANY_STAGE(kind, allowed), .traits = LN_FOLDS | LN_IS_STAGE | LN_MAPS
#define STAGE(kind) STAGE_OF(kind, LN_FLOATS)
#define BIASED(kind) ANY_STAGE(kind, LN_FLOATS), .traits = LN_FOLDS | LN_IS_STAGE
#define AFFINE(only_scales)                                                                        \
  .variant = (only_scales), .types = LN_FLOATS, .strided = LN_ALL_INPUTS,                          \
  .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, LN_PARAMS(ln_stage, configure_affine),         \
  .traits = LN_FOLDS | LN_IS_STAGE | LN_MAPS

// clang-format off
LN_FAMILY(activations,
  LN_OP(Neg, 1, LN_LATEST, "T", activate, STAGE_OF(AFFINE, LN_FLOATS | LN_SIGNED)),
  LN_OP(Abs, 1, LN_LATEST, "T", activate, STAGE_OF(ABS, LN_NUMBERS)),
  LN_OP(Relu, 1, LN_LATEST, "T", activate, STAGE_OF(CLAMP, LN_NUMBERS), .id = LN_ID_RELU),
  LN_OP(Erf, 9, LN_LATEST, "T", activate, STAGE_OF(ERF, LN_NUMBERS)),
  LN_OP(LeakyRelu, 1, LN_LATEST, "T", activate, STAGE(LEAKY_RELU)),
  LN_OP(HardSigmoid, 1, LN_LATEST, "T", activate, STAGE(HARD_SIGMOID)),
  LN_OP(HardSwish, 14, LN_LATEST, "T", activate, STAGE(HARD_SWISH)),
  LN_OP(Sigmoid, 1, LN_LATEST, "T", activate, STAGE(SIGMOID)),
  LN_OP(Swish, 24, LN_LATEST, "T", activate, STAGE(SWISH)),
  LN_OP(Tanh, 1, LN_LATEST, "T", activate, STAGE(TANH)),
  LN_OP(Gelu, 20, LN_LATEST, "T", activate, STAGE(GELU)),
  LN_OP(SwiGLU, 28, LN_LATEST, "TT", gate, ANY_STAGE(SWISH, LN_FLOATS), .traits = LN_FOLDS),
  LN_OP(GeGLU, 29, LN_LATEST, "TT", gate, ANY_STAGE(GELU, LN_FLOATS), .traits = LN_FOLDS),
  LN_OP(Exp, 1, LN_LATEST, "T", activate, STAGE(EXP)),
  LN_OP(Sqrt, 1, LN_LATEST, "T", activate, STAGE(SQRT), .id = LN_ID_SQRT),
  LN_OP(Affine, 1, LN_LATEST, "T", activate, AFFINE(false)),
  LN_OP(Scale, 1, LN_LATEST, "T", activate, AFFINE(true)),
  LN_OP(Clip, 1, LN_LATEST, "T|nn", clip, .types = LN_NUMBERS, .strided = LN_FIRST_INPUT,
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .on_host = ~LN_FIRST_INPUT,
        .promoted = "min max", .id = LN_ID_CLIP, .traits = LN_FOLDS | LN_MAPS),
  LN_OP(Gelu, 1, LN_LATEST, "T", activate, STAGE(GELU), .domain = LN_MICROSOFT),
  LN_OP(QuickGelu, 1, LN_LATEST, "T", activate, STAGE(SWISH), .domain = LN_MICROSOFT),
  LN_OP(BiasGelu, 1, LN_LATEST, "TT", activate_biased, BIASED(GELU), .domain = LN_MICROSOFT),
  LN_OP(FastGelu, 1, LN_LATEST, "T|T", activate_biased, BIASED(GELU_TANH),
        .domain = LN_MICROSOFT));
