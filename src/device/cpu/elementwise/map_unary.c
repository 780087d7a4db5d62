// The unary job: functions of one input, such as log, sin and floor. A table gives each its float64
// form from the C library and, for the common ones, a float32 vector kernel.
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

#define AT(kind) [LN_MAP_##kind - LN_MAP_FLOOR]

static const function functions[] = {
    AT(FLOOR) = {.plain = floor, .kernel = ln_floor_f32},
    AT(CEIL) = {.plain = ceil, .kernel = ln_ceil_f32},
    AT(ROUND) = {.plain = rint, .kernel = ln_round_f32},
    AT(LOG) = {.plain = log, .kernel = ln_log_f32},
    AT(LOG1P) = {.plain = log1p, .kernel = ln_log1p_f32},
    AT(EXPM1) = {.plain = expm1, .kernel = ln_expm1_f32},
    AT(SIN) = {.plain = sin, .kernel = ln_sin_f32},
    AT(COS) = {.plain = cos, .kernel = ln_cos_f32},
    AT(TAN) = {.plain = tan},
    AT(ASIN) = {.plain = asin},
    AT(ACOS) = {.plain = acos},
    AT(ATAN) = {.plain = atan, .kernel = ln_atan_f32},
    AT(SINH) = {.plain = sinh},
    AT(COSH) = {.plain = cosh},
    AT(ASINH) = {.plain = asinh},
    AT(ACOSH) = {.plain = area_cosine},
    AT(ATANH) = {.plain = atanh},
    AT(SIGN) = {.plain = sign, .kernel = ln_sign_f32},
    AT(RECIPROCAL) = {.plain = reciprocal, .kernel = ln_reciprocal_f32},
    AT(SOFTSIGN) = {.plain = softsign, .kernel = ln_softsign_f32},
    AT(SOFTPLUS) = {.plain = softplus, .kernel = ln_softplus_f32},
    AT(MISH) = {.plain = mish, .kernel = ln_mish_f32},
    AT(SELU) = {.configured = selu, .kernel = ln_selu_f32},
    AT(CELU) = {.configured = celu, .kernel = ln_celu_f32},
    AT(THRESHOLDED) = {.configured = thresholded, .kernel = ln_thresholded_f32},
    AT(SCALED_TANH) = {.configured = scaled_tanh},
    AT(SCALED_SOFTPLUS) = {.configured = scaled_softplus},
    AT(SHRINK) = {.configured = shrink},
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

bool ln_cpu_unary(ln_call *call, const ln_unary_job *unary) {
  const ln_map_job *job = &unary->map;
  ln_type type = job->inputs[0]->type;
  if (job->kind == LN_MAP_SHRINK && !ln_type_in(type, LN_FLOATS)) {
    float bias = job->parameters[1];
    if (bias == rintf(bias) && fabsf(bias) < 0x1p63F)
      return ln_map_wide(call, &(ln_wide_map){.job = job, .function = shrink_integers});
  }
  function f = functions[job->kind - LN_MAP_FLOOR];
  f.parameters = job->parameters;
  if (!f.kernel || type != LN_FLOAT32)
    return ln_map_wide(
        call, &(ln_wide_map){
                  .job = job, .function = apply_to_numbers, .context = &f, .wide = LN_FLOAT64});
  ln_name_kernel(call, "simd");
  return ln_map_rows(call, job, apply_to_floats, &f);
}
