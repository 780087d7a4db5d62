// Functions of one input that are not stages. Each has an entry point of its own, so that a binary
// for one model links only those that it needs.
#include <math.h>

#include "device/cpu/elementwise/unary.h"
#include "ops/math/wide.h"

typedef struct {
  double (*plain)(double x); // or, if the operator has attributes:
  double (*configured)(double x, const float *parameters);
  ln_unary_kernel *kernel; // for float32; may be NULL
  const float *parameters;
} function;

static void apply_to_numbers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                             size_t count) {
  (void)b;
  const function *f = map->context;
  for (size_t i = 0; i < count; i++) {
    a[i].f = f->plain ? f->plain(a[i].f) : f->configured(a[i].f, f->parameters);
  }
}

static void apply_to_floats(const void *context, void *out, const ln_row *in, size_t count) {
  const function *f = context;
  const float *x = in->data;
  float *y = out, rest[4];
  size_t whole = in->step ? count / 4 * 4 : 0;
  f->kernel(x, y, whole, f->parameters);
  if (whole == count) return;
  for (size_t i = 0; i < 4; i++) rest[i] = x[ln_min(whole + i, count - 1) * in->step];
  f->kernel(rest, rest, 4, f->parameters);
  for (size_t i = whole; i < count; i++) y[i] = rest[i % 4];
}

static bool apply(ln_call *call, double (*plain)(double),
                  double (*configured)(double, const float *), ln_unary_kernel *kernel) {
  const function f = {plain, configured, kernel, call->params};
  ln_tensor *x = call->in[0];
  if (!kernel || x->type != LN_FLOAT32) {
    return ln_map_wide(call, &(ln_wide_map){apply_to_numbers, &f, {x}, x->type, LN_FLOAT64});
  }
  call->kernel = "simd";
  return ln_map_rows(call, call->in, 1, LN_FLOAT32, apply_to_floats, &f);
}

#define PLAIN(name, kernel)                                                                        \
  static bool run_##name(ln_call *call) { return apply(call, name, NULL, kernel); }
#define CONFIGURED(name, kernel)                                                                   \
  static bool run_##name(ln_call *call) { return apply(call, NULL, name, kernel); }

static double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
static double reciprocal(double x) { return 1 / x; }
static double softsign(double x) { return x / (1 + fabs(x)); }
static double softplus(double x) { return (x > 0 ? x : 0) + log1p(exp(-fabs(x))); }
static double mish(double x) { return x * tanh(softplus(x)); }
static double selu(double x, const float *p) { return p[1] * (x < 0 ? p[0] * expm1(x) : x); }
static double celu(double x, const float *alpha) { return x < 0 ? *alpha * expm1(x / *alpha) : x; }
static double thresholded(double x, const float *alpha) { return x > *alpha ? x : 0; }
static double scaled_tanh(double x, const float *p) { return p[0] * tanh(p[1] * x); }
static double scaled_softplus(double x, const float *p) { return p[0] * softplus(p[1] * x); }
static double shrink(double x, const float *p) {
  return x < -p[0] ? x + p[1] : x > p[0] ? x - p[1] : 0;
}

PLAIN(floor, ln_floor_f32)
PLAIN(ceil, ln_ceil_f32)
PLAIN(rint, ln_round_f32)
PLAIN(log, ln_log_f32)
PLAIN(log1p, ln_log1p_f32)
PLAIN(expm1, ln_expm1_f32)
PLAIN(sin, ln_sin_f32)
PLAIN(cos, ln_cos_f32)
PLAIN(tan, NULL)
PLAIN(asin, NULL)
PLAIN(acos, NULL)
PLAIN(atan, NULL)
PLAIN(sinh, NULL)
PLAIN(cosh, NULL)
PLAIN(asinh, NULL)
PLAIN(acosh, NULL)
PLAIN(atanh, NULL)
PLAIN(sign, ln_sign_f32)
PLAIN(reciprocal, ln_reciprocal_f32)
PLAIN(softsign, ln_softsign_f32)
PLAIN(softplus, ln_softplus_f32)
PLAIN(mish, ln_mish_f32)
CONFIGURED(selu, ln_selu_f32)
CONFIGURED(celu, NULL)
CONFIGURED(scaled_tanh, NULL)
CONFIGURED(scaled_softplus, NULL)
CONFIGURED(thresholded, ln_thresholded_f32)

// Integers keep all their bits where the bias is whole; otherwise the result is truncated.
static void shrink_integers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                            size_t count) {
  (void)b;
  const float *parameters = map->context;
  uint64_t bias = (uint64_t)(int64_t)parameters[1];
  for (size_t i = 0; i < count; i++) {
    double x = map->wide == LN_INT64 ? (double)a[i].i : (double)a[i].u;
    a[i].u = x < -parameters[0] ? a[i].u + bias : x > parameters[0] ? a[i].u - bias : 0;
  }
}

static bool run_shrink(ln_call *call) {
  ln_tensor *x = call->in[0];
  float bias = ((const float *)call->params)[1];
  if (ln_type_in(x->type, LN_FLOATS) || bias != rintf(bias) || fabsf(bias) >= 0x1p63F) {
    return apply(call, NULL, shrink, NULL);
  }
  return ln_map_wide(call, &(ln_wide_map){shrink_integers, call->params, {x}, x->type});
}

static void invert_bits(const ln_wide_map *map, ln_number *a, const ln_number *b, size_t count) {
  (void)map, (void)b;
  for (size_t i = 0; i < count; i++) a[i].u = ~a[i].u;
}

static bool bitwise_not(ln_call *call) {
  return ln_map_wide(call, &(ln_wide_map){invert_bits, NULL, {call->in[0]}, call->in[0]->type});
}

enum { ALPHA, ALPHA_AND_BETA, SELU, SHRINK };

static bool configure_parameters(ln_config *config, void *params) {
  float *parameters = params;
  if (config->variant == SHRINK) {
    parameters[0] = ln_attr_float(config, "lambd", 0.5F);
    parameters[1] = ln_attr_float(config, "bias", 0);
  } else if (config->variant == SELU) {
    parameters[0] = ln_attr_float(config, "alpha", config->opset < 6 ? 1.6732F : 1.67326319F);
    parameters[1] = ln_attr_float(config, "gamma", config->opset < 6 ? 1.0507F : 1.05070102F);
  } else {
    parameters[0] = ln_attr_float(config, "alpha", 1);
    parameters[1] = config->variant == ALPHA ? 1 : ln_attr_float(config, "beta", 1);
  }
  return true;
}

#define ON(allowed)                                                                                \
  .types = (allowed), .strided = LN_FIRST_INPUT, .flags = LN_WIDEN_HALVES,                         \
  .traits = LN_FOLDS | LN_MAPS
#define WITH(attributes) .variant = (attributes), LN_PARAMS(float[2], configure_parameters)

// clang-format off
LN_FAMILY(functions,
  LN_OP(Floor, 1, LN_LATEST, "T", run_floor, ON(LN_FLOATS)),
  LN_OP(Ceil, 1, LN_LATEST, "T", run_ceil, ON(LN_FLOATS)),
  LN_OP(Round, 11, LN_LATEST, "T", run_rint, ON(LN_FLOATS)),
  LN_OP(Log, 1, LN_LATEST, "T", run_log, ON(LN_FLOATS)),
  LN_OP(Log1p, 29, LN_LATEST, "T", run_log1p, ON(LN_FLOATS)),
  LN_OP(Expm1, 29, LN_LATEST, "T", run_expm1, ON(LN_FLOATS)),
  LN_OP(Sin, 7, LN_LATEST, "T", run_sin, ON(LN_FLOATS)),
  LN_OP(Cos, 7, LN_LATEST, "T", run_cos, ON(LN_FLOATS)),
  LN_OP(Tan, 7, LN_LATEST, "T", run_tan, ON(LN_FLOATS)),
  LN_OP(Asin, 7, LN_LATEST, "T", run_asin, ON(LN_FLOATS)),
  LN_OP(Acos, 7, LN_LATEST, "T", run_acos, ON(LN_FLOATS)),
  LN_OP(Atan, 7, LN_LATEST, "T", run_atan, ON(LN_FLOATS)),
  LN_OP(Sinh, 9, LN_LATEST, "T", run_sinh, ON(LN_FLOATS)),
  LN_OP(Cosh, 9, LN_LATEST, "T", run_cosh, ON(LN_FLOATS)),
  LN_OP(Asinh, 9, LN_LATEST, "T", run_asinh, ON(LN_FLOATS)),
  LN_OP(Acosh, 9, LN_LATEST, "T", run_acosh, ON(LN_FLOATS)),
  LN_OP(Atanh, 9, LN_LATEST, "T", run_atanh, ON(LN_FLOATS)),
  LN_OP(Sign, 9, LN_LATEST, "T", run_sign, ON(LN_NUMBERS)),
  LN_OP(Reciprocal, 1, LN_LATEST, "T", run_reciprocal, ON(LN_FLOATS), .id = LN_ID_RECIPROCAL),
  LN_OP(Softsign, 1, LN_LATEST, "T", run_softsign, ON(LN_FLOATS)),
  LN_OP(Softplus, 1, LN_LATEST, "T", run_softplus, ON(LN_FLOATS)),
  LN_OP(Mish, 18, LN_LATEST, "T", run_mish, ON(LN_FLOATS)),
  LN_OP(Elu, 1, LN_LATEST, "T", run_selu, ON(LN_FLOATS), WITH(ALPHA)),
  LN_OP(Selu, 1, LN_LATEST, "T", run_selu, ON(LN_FLOATS), WITH(SELU)),
  LN_OP(Celu, 12, LN_LATEST, "T", run_celu, ON(LN_FLOATS), WITH(ALPHA)),
  LN_OP(ThresholdedRelu, 1, LN_LATEST, "T", run_thresholded, ON(LN_FLOATS), WITH(ALPHA)),
  LN_OP(ScaledTanh, 1, LN_LATEST, "T", run_scaled_tanh, ON(LN_FLOATS), WITH(ALPHA_AND_BETA)),
  LN_OP(ParametricSoftplus, 1, LN_LATEST, "T", run_scaled_softplus, ON(LN_FLOATS),
        WITH(ALPHA_AND_BETA)),
  LN_OP(Shrink, 9, LN_LATEST, "T", run_shrink, ON(LN_NUMBERS), WITH(SHRINK)),
  LN_OP(BitwiseNot, 18, LN_LATEST, "T", bitwise_not, ON(LN_INTEGERS)));
