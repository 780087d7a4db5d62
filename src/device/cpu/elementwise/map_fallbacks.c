// Plain loops for operations that have vector kernels only in float32: activation functions in
// float64, and clipping, negation and magnitudes of other types.
#include <math.h>

#include "device/cpu/elementwise/map.h"

static double clamp(double x, double low, double high) {
  double raised = x < low ? low : x;
  return raised > high ? high : raised;
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static double evaluate(const ln_stage *stage, double x, double operand) {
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
    case LN_STAGE_ADD: return x + operand;
    case LN_STAGE_MUL: return x * operand;
    default: return fabs(x);
  }
}

static void pass_stages(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  const ln_stages *stages = map->job->stages;
  for (const ln_stage *stage = stages->stages; stage < stages->stages + stages->count; stage++) {
    bool has_operand = ln_stage_has_operand(stage->kind);
    for (size_t i = 0; i < count; i++) a[i].f = evaluate(stage, a[i].f, has_operand ? b[i].f : 0);
  }
}

static void change_sign(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  (void)b;
  ln_map_kind kind = map->job->kind;
  for (size_t i = 0; i < count; i++) {
    if (kind != LN_MAP_ABS || (map->wide == LN_INT64 && a[i].i < 0))
      a[i].u = ~a[i].u + (kind != LN_MAP_INVERT);
  }
}

static void clip(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  (void)b;
  for (size_t side = 0; side < 2; side++) {
    ln_number bound = map->job->bounds[side];
    for (size_t i = 0; i < count; i++) {
      if (ln_number_order(a[i], bound, map->wide) == (side ? LN_GREATER : LN_LESS)) a[i] = bound;
    }
  }
}

bool ln_map_fallback(ln_call *call, const ln_map_job *job) {
  if (job->kind == LN_MAP_STAGES)
    return ln_map_wide(call,
                       &(ln_wide_map){.job = job, .function = pass_stages, .wide = LN_FLOAT64});
  return ln_map_wide(
      call, &(ln_wide_map){.job = job, .function = job->kind == LN_MAP_CLIP ? clip : change_sign});
}
