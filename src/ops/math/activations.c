#include <math.h>

#include "device/cpu/elementwise/stages.h"
#include "device/cpu/move/convert.h"
#include "ops/math/wide.h"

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
      (ln_stage){LN_STAGE_AFFINE, ln_attr_float(config, config->variant ? "scale" : "alpha", 1),
                 config->variant ? -0.0F : ln_attr_float(config, "beta", 0)};
  return true;
}

static double clamp(double x, double low, double high) {
  double raised = x < low ? low : x;
  return raised > high ? high : raised;
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static double evaluate(const ln_stage *stage, double x) {
  double alpha = stage->alpha, beta = stage->beta;
  switch (stage->kind) {
    case LN_STAGE_AFFINE: return alpha * x + beta;
    case LN_STAGE_CLAMP: return clamp(x, alpha, beta);
    case LN_STAGE_LEAKY_RELU: return x < 0 ? alpha * x : x;
    case LN_STAGE_HARD_SIGMOID: return clamp(alpha * x + beta, 0, 1);
    case LN_STAGE_HARD_SWISH: return x * clamp(x / 6 + 0.5, 0, 1);
    case LN_STAGE_SIGMOID: return sigmoid(x);
    case LN_STAGE_SWISH: return x * sigmoid(alpha * x);
    case LN_STAGE_TANH: return tanh(x);
    case LN_STAGE_GELU: return x / 2 * (1 + erf(x * sqrt(0.5)));
    case LN_STAGE_GELU_TANH: return x * sigmoid(1.5957691216057308 * x * (1 + 0.044715 * x * x));
    case LN_STAGE_ERF: return erf(x);
    case LN_STAGE_EXP: return exp(x);
    case LN_STAGE_SQRT: return sqrt(x);
    default: return fabs(x);
  }
}

// The integers here are those of Neg, Abs and Relu.
static void activate_numbers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                             size_t count) {
  (void)b;
  const ln_stage *stage = map->context;
  for (size_t i = 0; i < count; i++) {
    if (map->wide == LN_FLOAT64) {
      a[i].f = evaluate(stage, a[i].f);
    } else if (stage->kind == LN_STAGE_AFFINE || (map->wide == LN_INT64 && a[i].i < 0)) {
      a[i].u = stage->kind == LN_STAGE_CLAMP ? 0 : -a[i].u;
    }
  }
}

static bool run_stages(ln_call *call, const ln_stage *stages, size_t count) {
  call->kernel = "simd";
  return ln_elementwise_stages(call, call->in, (ln_stages){stages, count});
}

static bool activate(ln_call *call) {
  const ln_stage *stage = call->params;
  ln_tensor *x = call->in[0];
  if (x->type == LN_FLOAT32) return run_stages(call, stage, 1);
  ln_type wide = stage->kind == LN_STAGE_ERF ? LN_FLOAT64 : LN_UNDEFINED;
  return ln_map_wide(call, &(ln_wide_map){activate_numbers, stage, {x}, x->type, wide});
}

static void activate_sums(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  for (size_t i = 0; i < count; i++) a[i].f = evaluate(map->context, a[i].f + b[i].f);
}

static bool activate_biased(ln_call *call) {
  if (!call->in[1]) return activate(call);
  const ln_stage stages[] = {{LN_STAGE_ADD}, *(const ln_stage *)call->params};
  if (call->in[0]->type == LN_FLOAT32) return run_stages(call, stages, 2);
  return ln_map_wide(
      call, &(ln_wide_map){activate_sums, call->params, {call->in[0], call->in[1]}, LN_FLOAT64});
}

static void gate_numbers(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  for (size_t i = 0; i < count; i++) a[i].f = evaluate(map->context, a[i].f) * b[i].f;
}

static bool gate(ln_call *call) {
  if (!ln_expect_shape(call->in[1], "B", &call->in[0]->shape)) return false;
  const ln_stage stages[] = {*(const ln_stage *)call->params, {LN_STAGE_MUL}};
  if (call->in[0]->type == LN_FLOAT32) return run_stages(call, stages, 2);
  return ln_map_wide(
      call, &(ln_wide_map){gate_numbers, call->params, {call->in[0], call->in[1]}, LN_FLOAT64});
}

typedef struct {
  bool given[2];
  ln_number values[2]; // the lowest, then the highest
} clip_bounds;

static void clip_numbers(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  (void)b;
  const clip_bounds *bounds = map->context;
  for (size_t side = 0; side < 2; side++) {
    ln_number bound = bounds->values[side];
    for (size_t i = 0; bounds->given[side] && i < count; i++) {
      if (ln_number_order(a[i], bound, map->wide) == (side ? LN_GREATER : LN_LESS)) a[i] = bound;
    }
  }
}

static bool clip(ln_call *call) {
  ln_tensor *x = call->in[0];
  ln_type wide = ln_wide_type(x->type);
  clip_bounds bounds = {.values = {{-INFINITY}, {INFINITY}}};
  for (size_t side = 0; side < 2; side++) {
    const ln_tensor *bound = call->in[1 + side];
    if (!ln_expect_count(bound, side ? "max" : "min", 1)) return false;
    if (bound) ln_convert(&bounds.values[side], wide, bound->data, bound->type, 1);
    bounds.given[side] = bound != NULL;
  }
  if (x->type != LN_FLOAT32) {
    return ln_map_wide(call, &(ln_wide_map){clip_numbers, &bounds, {x}, x->type});
  }
  ln_stage stage = {LN_STAGE_CLAMP, (float)bounds.values[0].f, (float)bounds.values[1].f};
  return run_stages(call, &stage, 1);
}

#define ANY_STAGE(kind, allowed)                                                                   \
  .variant = LN_STAGE_##kind, .types = (allowed), .strided = LN_ALL_INPUTS,                        \
  .flags = LN_WIDEN_HALVES | LN_ON_ANY_DEVICE, LN_PARAMS(ln_stage, configure_stage)
#define STAGE_OF(kind, allowed) ANY_STAGE(kind, allowed), .traits = LN_FOLDS | LN_IS_STAGE | LN_MAPS
#define STAGE(kind) STAGE_OF(kind, LN_FLOATS)
#define BIASED(kind) ANY_STAGE(kind, LN_FLOATS), .traits = LN_FOLDS | LN_IS_STAGE
#define AFFINE(only_scales)                                                                        \
  .variant = (only_scales), .types = LN_FLOATS, .strided = LN_ALL_INPUTS,                          \
  .flags = LN_WIDEN_HALVES, LN_PARAMS(ln_stage, configure_affine),                                 \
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
        .flags = LN_WIDEN_HALVES, .promoted = "min max",
        .id = LN_ID_CLIP, .traits = LN_FOLDS | LN_MAPS),
  LN_OP(Gelu, 1, LN_LATEST, "T", activate, STAGE(GELU), .domain = LN_MICROSOFT),
  LN_OP(QuickGelu, 1, LN_LATEST, "T", activate, STAGE(SWISH), .domain = LN_MICROSOFT),
  LN_OP(BiasGelu, 1, LN_LATEST, "TT", activate_biased, BIASED(GELU), .domain = LN_MICROSOFT),
  LN_OP(FastGelu, 1, LN_LATEST, "T|T", activate_biased, BIASED(GELU_TANH),
        .domain = LN_MICROSOFT));
