#include <math.h>

#include "device/cpu/elementwise/kernels/unary.h"
#include "device/cpu/elementwise/map.h"

typedef struct {
  double (*plain)(double x); // or, if it has parameters:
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

static double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
// musl's acosh gives a number for some negative ones.
static double area_cosine(double x) { return x < 1 ? NAN : acosh(x); }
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

// A binary for certain models links only the functions of their operators.
#define IF(linked, pointer) ((linked) ? (pointer) : NULL)
#define PLAIN(linked, name, vectors) {.plain = IF(linked, name), .kernel = IF(linked, vectors)}
#define CONFIGURED(linked, name, vectors)                                                          \
  {.configured = IF(linked, name), .kernel = IF(linked, vectors)}
#define AT(kind) [LN_MAP_##kind - LN_MAP_FLOOR]

static const function functions[] = {
    AT(FLOOR) = PLAIN(LN_LINKED(Floor), floor, ln_floor_f32),
    AT(CEIL) = PLAIN(LN_LINKED(Ceil), ceil, ln_ceil_f32),
    AT(ROUND) = PLAIN(LN_LINKED(Round), rint, ln_round_f32),
    AT(LOG) = PLAIN(LN_LINKED(Log), log, ln_log_f32),
    AT(LOG1P) = PLAIN(LN_LINKED(Log1p), log1p, ln_log1p_f32),
    AT(EXPM1) = PLAIN(LN_LINKED(Expm1), expm1, ln_expm1_f32),
    AT(SIN) = PLAIN(LN_LINKED(Sin), sin, ln_sin_f32),
    AT(COS) = PLAIN(LN_LINKED(Cos), cos, ln_cos_f32),
    AT(TAN) = PLAIN(LN_LINKED(Tan), tan, NULL),
    AT(ASIN) = PLAIN(LN_LINKED(Asin), asin, NULL),
    AT(ACOS) = PLAIN(LN_LINKED(Acos), acos, NULL),
    AT(ATAN) = PLAIN(LN_LINKED(Atan), atan, ln_atan_f32),
    AT(SINH) = PLAIN(LN_LINKED(Sinh), sinh, NULL),
    AT(COSH) = PLAIN(LN_LINKED(Cosh), cosh, NULL),
    AT(ASINH) = PLAIN(LN_LINKED(Asinh), asinh, NULL),
    AT(ACOSH) = PLAIN(LN_LINKED(Acosh), area_cosine, NULL),
    AT(ATANH) = PLAIN(LN_LINKED(Atanh), atanh, NULL),
    AT(SIGN) = PLAIN(LN_LINKED(Sign), sign, ln_sign_f32),
    AT(RECIPROCAL) = PLAIN(LN_LINKED(Reciprocal), reciprocal, ln_reciprocal_f32),
    AT(SOFTSIGN) = PLAIN(LN_LINKED(Softsign), softsign, ln_softsign_f32),
    AT(SOFTPLUS) =
        PLAIN(LN_LINKED(Softplus) || LN_LINKED(LinearAttentionGate), softplus, ln_softplus_f32),
    AT(MISH) = PLAIN(LN_LINKED(Mish), mish, ln_mish_f32),
    AT(SELU) = CONFIGURED(LN_LINKED(Selu) || LN_LINKED(Elu), selu, ln_selu_f32),
    AT(CELU) = CONFIGURED(LN_LINKED(Celu), celu, ln_celu_f32),
    AT(THRESHOLDED) = CONFIGURED(LN_LINKED(ThresholdedRelu), thresholded, ln_thresholded_f32),
    AT(SCALED_TANH) = CONFIGURED(LN_LINKED(ScaledTanh), scaled_tanh, NULL),
    AT(SCALED_SOFTPLUS) = CONFIGURED(LN_LINKED(ParametricSoftplus), scaled_softplus, NULL),
    AT(SHRINK) = CONFIGURED(LN_LINKED(Shrink), shrink, NULL),
};

// Integers keep all their bits where the bias is whole; otherwise the result is truncated.
static void shrink_integers(const ln_wide_map *map, ln_number *a, const ln_number *b,
                            size_t count) {
  (void)b;
  const float *parameters = map->job->parameters;
  uint64_t bias = (uint64_t)(int64_t)parameters[1];
  for (size_t i = 0; i < count; i++) {
    double x = map->wide == LN_INT64 ? (double)a[i].i : (double)a[i].u;
    a[i].u = x < -parameters[0] ? a[i].u + bias : x > parameters[0] ? a[i].u - bias : 0;
  }
}

bool ln_map_function(ln_call *call, const ln_map_job *job) {
  ln_type type = job->inputs[0]->type;
  if (LN_LINKED(Shrink) && job->kind == LN_MAP_SHRINK && !ln_type_in(type, LN_FLOATS)) {
    float bias = job->parameters[1];
    if (bias == rintf(bias) && fabsf(bias) < 0x1p63F)
      return ln_map_wide(call, &(ln_wide_map){job, shrink_integers});
  }
  function f = functions[job->kind - LN_MAP_FLOOR];
  f.parameters = job->parameters;
  if (!f.kernel || type != LN_FLOAT32)
    return ln_map_wide(call, &(ln_wide_map){job, apply_to_numbers, &f, LN_FLOAT64});
  ln_name_kernel(call, "simd");
  return ln_map_rows(call, job, apply_to_floats, &f);
}
