// The kinds of the map job for float inputs, four elements at a time; map.wgsl includes it.
#include functions

#if !b_STRIDED
alias b_type4 = vec4f;
#endif

fn mapped(x: vec4f, b: b_type4, count: i32) -> y_type4 {
  let size = abs(x);
#if COMPARE
  let outcome = vec4u(ranks(x) <= ranks(b)) + 2u * vec4u(ranks(x) >= ranks(b));
  return (vec4u(u32(u.cases)) >> select(outcome, vec4u(), are_nan(x) | are_nan(b))) & vec4u(1u);
#elif CLASSIFY
  let kind = vec4i(are_nan(x)) + vec4i(are_infinite(x)) * select(vec4i(2), vec4i(4), ranks(x) < vec4i());
  return vec4u((kind & vec4i(u.cases)) != vec4i());
#elif MIN
  return keep_nan(b, keep_nan(x, select(x, b, ranks(b) < ranks(x))));
#elif MAX
  return keep_nan(b, keep_nan(x, select(x, b, ranks(b) > ranks(x))));
#elif POW && b_FLOAT
  return power_of(x, b, (floor(b) == b) & (floor(b * 0.5) != b * 0.5));
#elif POW && b_BITS64
  let is_odd = (vec4u(b[0].x, b[1].x, b[2].x, b[3].x) & vec4u(1u)) != vec4u();
#if b_SIGNED
  return power_of(x, vec4f(signed_to_float(b[0]), signed_to_float(b[1]), signed_to_float(b[2]), signed_to_float(b[3])), is_odd);
#else
  return power_of(x, vec4f(unsigned_to_float(b[0]), unsigned_to_float(b[1]), unsigned_to_float(b[2]), unsigned_to_float(b[3])), is_odd);
#endif
#elif POW
  return power_of(x, vec4f(b), (vec4u(b) & vec4u(1u)) != vec4u());
#elif MOD || FMOD
  let rest = vec4f(remainder_of(x.x, b.x), remainder_of(x.y, b.y), remainder_of(x.z, b.z), remainder_of(x.w, b.w));
#if MOD
  return select(select(rest, rest + b, (ranks(rest) ^ ranks(b)) < vec4i()), with_sign(rest, b), are_zero(rest));
#else
  return rest;
#endif
#elif FLOOR
  return floor(normal(x));
#elif CEIL
  return ceil(normal(x));
#elif ROUND
  return round(x);
#elif LOG
  return log_of(x);
#elif LOG1P
  return log1p_of(x);
#elif EXPM1
  return any_expm1(x);
#elif SIN
  return on_circle(x)[0];
#elif COS
  return on_circle(x)[1];
#elif TAN
  let point = on_circle(x);
  return point[0] / point[1];
#elif ASIN || ACOS
  let other = sqrt((1.0 - size) * (1.0 + size));
#if ASIN
  let angle = with_sign(angle_of(size, other), x);
#else
  let acute = angle_of(other, size);
  let angle = select(acute, PI - acute, x < vec4f());
#endif
  return nan_where(size_bits(x) > vec4u(0x3f800000u), angle);
#elif ATAN
  return keep_nan(x, with_sign(angle_of(size, vec4f(1.0)), x));
#elif SINH || COSH
  // e^|x| overflows before half of it does.
  let root = exp_of(0.5 * size);
  let half = select(0.5 * root * root, exp_of(size - LN2), size > vec4f(88.0));
#if SINH
  return with_sign(half * expm1_of(-2.0 * size), x);
#else
  return half + 0.5 * exp_of(-size);
#endif
#elif ASINH
  let moderate = log1p_of(size + x * x / (1.0 + sqrt(1.0 + x * x)));
  return with_sign(select(moderate, log_of(size) + LN2, size > vec4f(1e4)), x);
#elif ACOSH
  let moderate = log1p_of(x - 1.0 + sqrt((x - 1.0) * (x + 1.0)));
  return nan_where(x < vec4f(1.0), select(moderate, log_of(x) + LN2, x > vec4f(1e4)));
#elif ATANH
  let y = select(0.5 * log1p_of(2.0 * size / (1.0 - size)), vec4f(infinity()), size == vec4f(1.0));
  return nan_where(size_bits(x) > vec4u(0x3f800000u), with_sign(y, x));
#elif SIGN
  return select(with_sign(vec4f(1.0), x), x, are_zero(x) | are_nan(x));
#elif RECIPROCAL
  return select(1.0 / x, with_sign(vec4f(infinity()), x), are_zero(x));
#elif SOFTSIGN
  // Division is undefined for the largest divisors.
  let bounded = min(size, vec4f(1e30));
  return nan_where(size_bits(x) >= vec4u(0x7f800000u), with_sign(bounded / (1.0 + bounded), x));
#elif SOFTPLUS
  return softplus_of(x);
#elif MISH
  let e = exp_of(min(x, vec4f(20.0)));
  let n = e * (e + 2.0);
  return x * (n / (n + 2.0));
#elif SELU
  return u.q * select(x, u.p * expm1_of(x), x < vec4f());
#elif CELU
  return select(x, u.p * any_expm1(x / u.p), x < vec4f());
#elif THRESHOLDED
  return select(vec4f(), x, (x > vec4f(u.p)) & !are_nan(x));
#elif SCALED_TANH
  return u.p * tanh_of(u.q * x);
#elif SCALED_SOFTPLUS
  return u.p * softplus_of(u.q * x);
#elif SHRINK
  let shrunk = select(select(vec4f(), x - u.q, x > vec4f(u.p)), x + u.q, x < vec4f(-u.p));
  return select(shrunk, vec4f(), are_nan(x));
#endif
}
