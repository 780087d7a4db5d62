// A reduction, with one element of y for each line. The flags are named in device/jobs/reduce.h.
#include lines
#if MAX || MIN
#include extremes
#elif LOG_SUM_EXP
#include exponentials
#else
#include totals
#endif

fn line_length() -> i32 { return u.quads / u.dims.near.x * u.length; }

#if AVERAGE && !x_FLOAT
// Long division, by less than 2^31.
fn over_length(total: vec2u) -> vec2u {
  let length = u32(line_length());
  var quotient = vec2u(0u, total.y / length);
  var rest = total.y % length;
  for (var bit = 0x80000000u; bit != 0u; bit >>= 1u) {
    rest = rest * 2u + u32((total.x & bit) != 0u);
    if (rest >= length) {
      rest -= length;
      quotient.x |= bit;
    }
  }
  return quotient;
}
#endif

fn result(share: Share, total: Summary) -> y_type {
#if FIRST_POSITION || LAST_POSITION
  return vec2u(total.z, 0u);
#elif MAX || MIN
  var place = place_in(share, i32(total.z / 4u));
  place.near.x += i32(total.z % 4u);
  return read_x(place);
#elif LOG_SUM_EXP
  let sum = select(total.x, total.x + log_of_one_plus(total.y), is_finite(total.x));
  return select(select(sum, -infinity(), is_nothing(total)), not_a_number(), total.z != 0.0);
#elif AVERAGE && x_FLOAT
  return total.x / f32(line_length());
#elif AVERAGE
#if x_SIGNED
  if (is_negative(total.xy)) { return as_element(Summary(negated(over_length(negated(total.xy))), 0u, 0u)); }
#endif
  return as_element(Summary(over_length(total.xy), 0u, 0u));
#elif ROOT
  return sqrt(total.x);
#elif LOGARITHM
  return select(select(log(total.x), -infinity(), total.x == 0.0), not_a_number(), total.x < 0.0);
#elif PRODUCT && x_FLOAT
  let exponent = i32(clamp(total.y, -200.0, 200.0));
  let scaled = ldexp(ldexp(total.x, exponent / 2), min(exponent, 127) - exponent / 2);
  return select(scaled, total.x * infinity(), exponent > 127 && total.x != 0.0);
#else
  return as_element(total);
#endif
}

fn finish(share: Share, total: Summary) {
  if (share.leads) { store_y(share.line, result(share, total)); }
}
