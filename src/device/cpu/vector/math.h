// exp, sigmoid, tanh, erf and GELU on float32 vectors, to a few units in the last place. exp(x) is
// 2^n * exp(r) for a small r, with a minimax polynomial for the second factor, and the others are
// built on it. NaN passes through all of them.
#ifndef LN_CPU_MATH_H
#define LN_CPU_MATH_H

#include "device/cpu/vector/simd.h"

#define LN_VECTOR_CONSTANTS(X)                                                                     \
  X(sixth, 0.166666667F)                                                                           \
  X(half, 0.5F)                                                                                    \
  X(one, 1.0F)                                                                                     \
  X(two, 2.0F)                                                                                     \
  X(sign, -0.0F)                                                                                   \
  X(log2_e, 1.44269504F)                                                                           \
  X(minus_ln2_high, -0.693145752F) /* few enough bits for n times it to be exact */                \
  X(minus_ln2_low, -1.42860677e-6F)                                                                \
  X(exponent_rounder,                                                                              \
    12583039.0F)        /* 1.5 * 2^23 + 127: leaves n's exponent field in the low bits */          \
  X(exp_lowest, -88.0F) /* n = -127, whose scale is 0 */                                           \
  X(exp_highest, 88.7F) /* n = 128, whose scale is infinite */                                     \
  X(exp2, 0.499992297F)                                                                            \
  X(exp3, 0.166671156F)                                                                            \
  X(exp4, 0.0418904228F)                                                                           \
  X(exp5, 0.00831250737F)                                                                          \
  X(erfc0, -1.12837994F)                                                                           \
  X(erfc1, -0.636574209F)                                                                          \
  X(erfc2, -0.103190795F)                                                                          \
  X(erfc3, 0.0204924699F)                                                                          \
  X(erfc4, -0.00182992546F)                                                                        \
  X(erfc5, -0.000163112985F)                                                                       \
  X(erfc6, 3.81441459e-5F)                                                                         \
  X(erfc_highest, 4.1F) /* erf is 1 in float32 from here on */                                     \
  X(log_half, -0.693147181F)                                                                       \
  X(sqrt_half, 0.707106781F)                                                                       \
  X(gelu_tanh1, 1.59576912F) /* 2 * sqrt(2 / pi) */                                                \
  X(gelu_tanh3, 0.0713548163F)

// V8 builds a literal vector anew at each use, in four instructions. These come from another file,
// so the compiler has to load them, and does so once before a loop.
#define LN_CONSTANT_FIELD(name, value) f32x4 name;
typedef struct {
  LN_VECTOR_CONSTANTS(LN_CONSTANT_FIELD)
} ln_vector_constants;
extern const ln_vector_constants ln_k;

// Splits e^x into scale * e^result, for x from exp_lowest to exp_highest.
LN_INLINE f32x4 f32x4_exp_reduce(f32x4 x, f32x4 *scale) {
  f32x4 n = f32x4_madd(x, ln_k.log2_e, ln_k.exponent_rounder);
  *scale = (f32x4)((u32x4)n << 23);
  n -= ln_k.exponent_rounder;
  return f32x4_madd(n, ln_k.minus_ln2_low, f32x4_madd(n, ln_k.minus_ln2_high, x));
}

// e^t - 1, for such a result.
LN_INLINE f32x4 f32x4_expm1_reduced(f32x4 t) {
  f32x4 p = f32x4_madd(f32x4_madd(ln_k.exp5, t, ln_k.exp4), t, ln_k.exp3);
  return f32x4_madd(f32x4_madd(p, t, ln_k.exp2), t * t, t);
}

// Splits e^x into scale * (1 + result), over the same range.
LN_INLINE f32x4 f32x4_exp_parts(f32x4 x, f32x4 *scale) {
  return f32x4_expm1_reduced(f32x4_exp_reduce(x, scale));
}

// For x of at most 0. Results too small for a normal float are 0.
LN_INLINE f32x4 f32x4_exp_nonpositive(f32x4 x) {
  f32x4 scale, rest = f32x4_exp_parts(f32x4_max(x, ln_k.exp_lowest), &scale);
  return f32x4_madd(scale, rest, scale);
}

// Gives 0 and infinity a little early: below 1e-38 and above 2.4e38.
LN_INLINE f32x4 f32x4_exp_coarse(f32x4 x) {
  f32x4 scale, rest = f32x4_exp_parts(f32x4_clamp(x, ln_k.exp_lowest, ln_k.exp_highest), &scale);
  return scale * (rest + ln_k.one);
}

LN_INLINE f32x4 f32x4_exp(f32x4 x) {
  f32x4 root = f32x4_exp_coarse(x * ln_k.half);
  return root * root;
}

// e^x - 1 for x of at most 0, precise near 0.
LN_INLINE f32x4 f32x4_expm1_nonpositive(f32x4 x) {
  f32x4 scale, rest = f32x4_exp_parts(f32x4_max(x, ln_k.exp_lowest), &scale);
  return f32x4_madd(scale, rest, scale - ln_k.one);
}

LN_INLINE f32x4 f32x4_copy_sign(f32x4 magnitude, f32x4 sign) {
  return f32x4_select((i32x4)ln_k.sign, sign, magnitude);
}

// numerator * sigmoid(-x)
LN_INLINE f32x4 f32x4_logistic_share(f32x4 numerator, f32x4 x) {
  return numerator / (f32x4_exp_coarse(x) + ln_k.one);
}

LN_INLINE f32x4 f32x4_tanh(f32x4 x) {
  f32x4 e = f32x4_expm1_nonpositive((f32x4)((i32x4)(x + x) | (i32x4)ln_k.sign));
  return f32x4_copy_sign(e / (e + ln_k.two), x);
}

// log(erfc(x)) + offset, for x from 0 to erfc_highest. It is fitted for erf's relative error, and
// for that of erfc too, which is below 3e-4 up to 2.9: GELU's negative tail is made of it.
LN_INLINE f32x4 f32x4_log_erfc(f32x4 x, f32x4 offset) {
  f32x4 p = f32x4_madd(f32x4_madd(ln_k.erfc6, x, ln_k.erfc5), x, ln_k.erfc4);
  p = f32x4_madd(f32x4_madd(p, x, ln_k.erfc3), x, ln_k.erfc2);
  return f32x4_madd(f32x4_madd(f32x4_madd(p, x, ln_k.erfc1), x, ln_k.erfc0), x, offset);
}

LN_INLINE f32x4 f32x4_erf(f32x4 x) {
  f32x4 size = f32x4_min(f32x4_abs(x), ln_k.erfc_highest);
  return f32x4_copy_sign(f32x4_expm1_nonpositive(f32x4_log_erfc(size, ln_k.sign)), x);
}

// log(erfc(|x| / sqrt(2)) / 2), where `counts` is set. Elsewhere the tail is 0.
LN_INLINE f32x4 f32x4_gelu_log_tail(f32x4 x, i32x4 *counts) {
  f32x4 size = f32x4_min(f32x4_abs(x) * ln_k.sqrt_half, ln_k.erfc_highest);
  *counts = size < ln_k.erfc_highest;
  return f32x4_log_erfc(size, ln_k.log_half);
}

// x * |(x > 0) - tail|, which keeps the small negative tail precise.
LN_INLINE f32x4 f32x4_gelu(f32x4 x, f32x4 log_tail, i32x4 counts) {
  f32x4 scale, rest = f32x4_exp_parts(log_tail, &scale);
  scale = (f32x4)((i32x4)scale & counts);
  f32x4 step = (f32x4)((i32x4)ln_k.one & (f32x4_splat(0) < x));
  return x * f32x4_abs(step - f32x4_madd(scale, rest, scale));
}

LN_INLINE f32x4 f32x4_gelu_tanh(f32x4 x) {
  return f32x4_logistic_share(x, -x * f32x4_madd(x * x, ln_k.gelu_tanh3, ln_k.gelu_tanh1));
}

#endif
