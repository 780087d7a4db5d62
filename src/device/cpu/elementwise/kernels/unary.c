// Vector forms of float32 functions such as log, sin and softplus. Each reduces its argument to a
// small range and evaluates a polynomial there. Lanes outside the range in which that is accurate
// are computed again by the C library.
#include "device/cpu/elementwise/kernels/unary.h"

#include <float.h>

#include "device/cpu/vector/math.h"
#include "device/cpu/vector/math64.h"

typedef double f64x4 __attribute__((vector_size(32)));

// Read through volatile, so that they are splatted before a loop and not rebuilt within it.
static const volatile float atanh_series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7,
                                              2.0F / 5,  2.0F / 3,  2};
static const volatile float sine_series[] = {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1};
static const volatile float cosine_series[] = {1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1};

typedef struct {
  f32x4 terms[7]; // the highest power first
  size_t count;
} polynomial;

LN_INLINE polynomial load_polynomial(const volatile float *terms, size_t count) {
  polynomial loaded = {.count = count};
  LN_EACH (i, count) loaded.terms[i] = f32x4_splat(terms[i]);
  return loaded;
}

LN_INLINE f32x4 evaluate(const polynomial *p, f32x4 x) {
  f32x4 value = p->terms[0];
  LN_UNROLL for (size_t i = 1; i < p->count; i++) value = f32x4_madd(value, x, p->terms[i]);
  return value;
}

// log(1 + x) as 2 atanh(x / (2 + x)).
LN_INLINE f32x4 log1p_small(const polynomial *series, f32x4 x) {
  f32x4 s = x / (x + ln_k.two);
  return s * evaluate(series, s * s);
}

// Lanes outside the range of a vector formula are left to the C library.
static LN_NOINLINE void redo_with_libm(float *y, f32x4 x, i32x4 valid, double (*function)(double)) {
  for (int lane = 0; lane < 4; lane++) {
    if (!valid[lane]) y[lane] = (float)function(x[lane]);
  }
}

LN_INLINE bool all_set(i32x4 mask) { return __builtin_reduce_and(mask); }

#define KERNEL(name) void name(const float *x, float *y, size_t count, const float parameters[2])

#define SIMPLE_KERNEL(name, function)                                                              \
  KERNEL(name) {                                                                                   \
    (void)parameters;                                                                              \
    for (size_t i = 0; i < count; i += 4) f32x4_store(y + i, function(f32x4_load(x + i)));         \
  }

// x * tanh(log(1 + e^x)), with the logarithm cancelled.
LN_INLINE f32x4 mish(f32x4 x) {
  f32x4 e = f32x4_exp_coarse(f32x4_min(x, f32x4_splat(20))), n = e * (e + ln_k.two);
  return x * (n / (n + ln_k.two));
}

LN_INLINE f32x4 sign(f32x4 x) {
  return f32x4_select(f32x4_abs(x) > 0, f32x4_copy_sign(ln_k.one, x), x);
}
LN_INLINE f32x4 reciprocal(f32x4 x) { return ln_k.one / x; }
LN_INLINE f32x4 softsign(f32x4 x) { return x / (ln_k.one + f32x4_abs(x)); }

LN_INLINE f32x4 arc_tangent(f32x4 x) {
  f32x4 size = f32x4_abs(x);
  f64x2 low = f64x2_atan_positive(f64x2_from_low(size));
  return f32x4_copy_sign(f32x4_from_pairs(low, f64x2_atan_positive(f64x2_from_high(size))), x);
}

SIMPLE_KERNEL(ln_floor_f32, __builtin_elementwise_floor)
SIMPLE_KERNEL(ln_ceil_f32, __builtin_elementwise_ceil)
SIMPLE_KERNEL(ln_round_f32, f32x4_round)
SIMPLE_KERNEL(ln_sign_f32, sign)
SIMPLE_KERNEL(ln_reciprocal_f32, reciprocal)
SIMPLE_KERNEL(ln_softsign_f32, softsign)
SIMPLE_KERNEL(ln_mish_f32, mish)
SIMPLE_KERNEL(ln_atan_f32, arc_tangent)

KERNEL(ln_thresholded_f32) {
  const f32x4 threshold = f32x4_splat(parameters[0]);
  for (size_t i = 0; i < count; i += 4) {
    f32x4 value = f32x4_load(x + i);
    f32x4_store(y + i, (f32x4)((i32x4)value & (value > threshold)));
  }
}

KERNEL(ln_selu_f32) {
  const f32x4 zero = f32x4_splat(0);
  const f32x4 alpha = f32x4_splat(parameters[0]), gamma = f32x4_splat(parameters[1]);
  for (size_t i = 0; i < count; i += 4) {
    f32x4 value = f32x4_load(x + i), below = f32x4_expm1_nonpositive(f32x4_min(value, zero));
    f32x4_store(y + i, f32x4_madd(alpha, below, f32x4_max(value, zero)) * gamma);
  }
}

KERNEL(ln_celu_f32) {
  const double alpha = parameters[0], inverse = 1 / alpha;
  for (size_t i = 0; i < count; i += 4) {
    f32x4 value = f32x4_load(x + i);
    f32x4 below = f32x4_from_pairs(alpha * f64x2_expm1(f64x2_from_low(value) * inverse),
                                   alpha * f64x2_expm1(f64x2_from_high(value) * inverse));
    f32x4_store(y + i, f32x4_select(value < 0, below, value));
  }
}

KERNEL(ln_softplus_f32) {
  (void)parameters;
  const polynomial series = load_polynomial(atanh_series, 7);
  for (size_t i = 0; i < count; i += 4) {
    f32x4 value = f32x4_load(x + i), e = f32x4_exp_nonpositive(-f32x4_abs(value));
    f32x4_store(y + i, f32x4_max(value, f32x4_splat(0)) + log1p_small(&series, e));
  }
}

// For a positive, normal x, which is 2^exponent times a mantissa between sqrt(1/2) and sqrt(2).
LN_INLINE f32x4 logarithm(const polynomial *series, f32x4 x) {
  i32x4 exponent = (i32x4)((u32x4)x - (u32x4)ln_k.sqrt_half) >> 23;
  f32x4 mantissa = (f32x4)((u32x4)x - ((u32x4)exponent << 23)), n = f32x4_from_i32(-exponent);
  f32x4 rest = f32x4_madd(n, ln_k.minus_ln2_low, log1p_small(series, mantissa - ln_k.one));
  return f32x4_madd(n, ln_k.minus_ln2_high, rest);
}

KERNEL(ln_log_f32) {
  (void)parameters;
  const polynomial series = load_polynomial(atanh_series + 2, 5);
  for (size_t i = 0; i < count; i += 4) {
    f32x4 value = f32x4_load(x + i);
    f32x4_store(y + i, logarithm(&series, value));
    i32x4 valid = (value >= FLT_MIN) & (value <= FLT_MAX);
    if (!all_set(valid)) redo_with_libm(y + i, value, valid, log);
  }
}

// What rounding takes from 1 + x comes back through the logarithm's slope.
KERNEL(ln_log1p_f32) {
  (void)parameters;
  const polynomial series = load_polynomial(atanh_series + 2, 5);
  for (size_t i = 0; i < count; i += 4) {
    f32x4 value = f32x4_load(x + i), sum = value + ln_k.one, lost = value - (sum - ln_k.one);
    f32x4_store(y + i, f32x4_copy_sign(logarithm(&series, sum) + lost / sum, value));
    i32x4 valid = (sum > 0) & (sum <= FLT_MAX);
    if (!all_set(valid)) redo_with_libm(y + i, value, valid, log1p);
  }
}

KERNEL(ln_expm1_f32) {
  (void)parameters;
  for (size_t i = 0; i < count; i += 4) {
    f32x4 value = f32x4_load(x + i);
    f32x4_store(y + i, f32x4_copy_sign(f32x4_expm1_nonpositive(value), value));
    // The formula holds until its scale overflows.
    i32x4 valid = value < -ln_k.exp_lowest;
    if (!all_set(valid)) redo_with_libm(y + i, value, valid, expm1);
  }
}

// sin(x + quarter_turns * pi / 2). Whole quarter turns are taken out of x in float64.
static LN_NOINLINE void sine(const float *x, float *y, size_t count, uint32_t quarter_turns) {
  const polynomial odd = load_polynomial(sine_series, 5), even = load_polynomial(cosine_series, 5);
  const float rounder = 12582912; // 1.5 * 2^23: leaves an integer in the low bits
  for (size_t i = 0; i < count; i += 4) {
    f32x4 value = f32x4_load(x + i), turns = value * 0.636619772F + rounder;
    f64x4 whole = __builtin_convertvector(turns - rounder, f64x4) * 1.5707963267948966;
    f32x4 r = __builtin_convertvector(__builtin_convertvector(value, f64x4) - whole, f32x4);
    u32x4 quadrant = (u32x4)turns + quarter_turns;
    f32x4 result = f32x4_select((i32x4)(quadrant << 31) >> 31, evaluate(&even, r * r),
                                r * evaluate(&odd, r * r));
    f32x4_store(y + i, (f32x4)((u32x4)result ^ (quadrant >> 1 << 31)));
    i32x4 valid = f32x4_abs(value) < 2e5F;
    if (!all_set(valid)) redo_with_libm(y + i, value, valid, quarter_turns ? cos : sin);
  }
}

KERNEL(ln_sin_f32) {
  (void)parameters;
  sine(x, y, count, 0);
}

KERNEL(ln_cos_f32) {
  (void)parameters;
  sine(x, y, count, 1);
}
