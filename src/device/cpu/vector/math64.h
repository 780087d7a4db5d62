// exp, log and atan on float64 vectors, by range reduction and Taylor series. They are good to
// about 11 digits, which is enough for a float32 result that is rounded once. NaN passes through
// the exponentials.
#ifndef LN_CPU_MATH64_H
#define LN_CPU_MATH64_H

#include "device/cpu/vector/simd.h"

// Loaded from another file, as ln_k is. A series has its highest power first.
typedef struct {
  double lowest, highest; // exponents far beyond those of float32
  double log2_e, ln2, sqrt_half, quarter_pi, tan_eighth_pi;
  double rounder;      // 1.5 * 2^52 + 1023: leaves an exponent field in the low bits
  double exp[9];       // of (e^x - 1) / x
  double inverses[13]; // of atanh(x) / x in x^2, and of atan(x) / x in -x^2
} ln_float64_constants;
extern const ln_float64_constants ln_k64;

LN_INLINE f64x2 f64x2_series(const double *terms, size_t count, f64x2 x) {
  f64x2 value = f64x2_splat(terms[0]);
  LN_EACH (i, count - 1) value = f64x2_madd(value, x, f64x2_splat(terms[i + 1]));
  return value;
}

// Splits e^x into scale * (1 + result).
LN_INLINE f64x2 f64x2_exp_parts(f64x2 x, f64x2 *scale) {
  x = f64x2_min(f64x2_max(x, f64x2_splat(ln_k64.lowest)), f64x2_splat(ln_k64.highest));
  f64x2 n = x * ln_k64.log2_e + ln_k64.rounder, rest = x - (n - ln_k64.rounder) * ln_k64.ln2;
  *scale = (f64x2)((u64x2)n << 52);
  return rest * f64x2_series(ln_k64.exp, 9, rest);
}

LN_INLINE f64x2 f64x2_exp(f64x2 x) {
  f64x2 scale, rest = f64x2_exp_parts(x, &scale);
  return f64x2_madd(scale, rest, scale);
}

LN_INLINE f64x2 f64x2_expm1(f64x2 x) {
  f64x2 scale, rest = f64x2_exp_parts(x, &scale);
  return f64x2_madd(scale, rest, scale - 1);
}

// For a positive, normal x, which is 2^n times a mantissa between sqrt(1/2) and sqrt(2).
LN_INLINE f64x2 f64x2_log(f64x2 x) {
  const u64x2 one = (u64x2)f64x2_splat(1), rounder = (u64x2)f64x2_splat(ln_k64.rounder);
  u64x2 field = ((u64x2)x + one - (u64x2)f64x2_splat(ln_k64.sqrt_half)) >> 52;
  f64x2 mantissa = (f64x2)((u64x2)x + one - (field << 52));
  f64x2 n = (f64x2)(rounder + field - (one >> 52)) - (f64x2)rounder;
  f64x2 s = (mantissa - 1) / (mantissa + 1);
  return f64x2_madd(s + s, f64x2_series(ln_k64.inverses + 6, 7, s * s), n * ln_k64.ln2);
}

// The angle is measured from whichever of 0, pi / 4 and pi / 2 is nearest.
LN_INLINE f64x2 f64x2_atan_positive(f64x2 x) {
  const f64x2 one = f64x2_splat(1), quarter_pi = f64x2_splat(ln_k64.quarter_pi);
  u64x2 is_small = (u64x2)(x < ln_k64.tan_eighth_pi);
  u64x2 is_large = (u64x2)(x * ln_k64.tan_eighth_pi > one);
  f64x2 rising = (f64x2)((u64x2)x & ~is_large), level = (f64x2)((u64x2)one & ~is_large);
  f64x2 t = (rising - (f64x2)((u64x2)one & ~is_small)) / (level + (f64x2)((u64x2)x & ~is_small));
  f64x2 from = (f64x2)((u64x2)quarter_pi & ~is_small) + (f64x2)((u64x2)quarter_pi & is_large);
  return f64x2_madd(t, f64x2_series(ln_k64.inverses, 13, -t * t), from);
}

#endif
