// Sums and products. Those of integers have 64 bits, in `xy`. A product of floats has its exponent
// apart, in `y`, so that it does not overflow on the way.
#if x_FLOAT
alias Summary = vec4f;

fn with_exponent_apart(x: f32, exponent: f32) -> Summary {
  let bits = bitcast<u32>(x);
  let own = (bits >> 23u) & 0xffu;
  if (own == 0u || own == 0xffu) { return Summary(x, exponent, 0.0, 0.0); }
  return Summary(from_bits((bits & 0x807fffffu) | 0x3f800000u), exponent + f32(own) - 127.0, 0.0, 0.0);
}

fn term(x: f32) -> Summary {
#if PRODUCT
  return with_exponent_apart(x, 0.0);
#elif SQUARES
  return Summary(x * x, 0.0, 0.0, 0.0);
#elif MAGNITUDES
  return Summary(abs(x), 0.0, 0.0, 0.0);
#else
  return Summary(x, 0.0, 0.0, 0.0);
#endif
}

fn merged(a: Summary, b: Summary) -> Summary {
#if PRODUCT
  return with_exponent_apart(a.x * b.x, a.y + b.y);
#else
  return Summary(a.x + b.x, 0.0, 0.0, 0.0);
#endif
}

fn as_element(total: Summary) -> f32 { return total.x; }
#else
#include int64
alias Summary = vec4u;

fn term(element: x_type) -> Summary {
  let x = wide_x(element);
#if SQUARES
  return Summary(product64(x, x), 0u, 0u);
#elif MAGNITUDES && x_SIGNED
  return Summary(select(x, negated(x), is_negative(x)), 0u, 0u);
#elif ONES
  return Summary(u32(all(x == vec2u(1u, 0u))), 0u, 0u, 0u);
#else
  return Summary(x, 0u, 0u);
#endif
}

fn merged(a: Summary, b: Summary) -> Summary {
#if PRODUCT
  return Summary(product64(a.xy, b.xy), 0u, 0u);
#else
  return Summary(sum64(a.xy, b.xy), 0u, 0u);
#endif
}

fn as_element(total: Summary) -> y_type {
#if y_BITS64
  return total.xy;
#else
  return y_type(total.x);
#endif
}
#endif

fn nothing() -> Summary {
#if PRODUCT
  return Summary(1, 0, 0, 0);
#else
  return Summary();
#endif
}

fn summarize(place: Place, quad: i32) -> Summary {
  let x = read4_x(place);
  let count = count_in(place);
  return merged(merged(term(x[0]), select(nothing(), term(x[1]), count > 1)),
                merged(select(nothing(), term(x[2]), count > 2), select(nothing(), term(x[3]), count > 3)));
}
