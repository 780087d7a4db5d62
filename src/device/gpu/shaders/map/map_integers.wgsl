// As on the CPU, integers of every type are widened to 64 bits, and the result's low bits are kept.
#include int64

#if a_BITS64 && !a_SIGNED || b_BITS64 && !b_SIGNED
const IS_SIGNED = false;
#else
const IS_SIGNED = true;
#endif
const ONE = vec2u(1u, 0u);

fn is_minus(x: vec2u) -> bool { return IS_SIGNED && is_negative(x); }
fn size_of(x: vec2u) -> vec2u { return select(x, negated(x), is_minus(x)); }

fn is_less(a: vec2u, b: vec2u) -> bool {
  let bias = vec2u(0u, u32(IS_SIGNED) << 31u);
  return is_below64(a ^ bias, b ^ bias);
}

fn shifted_left(x: vec2u, places: vec2u) -> vec2u {
  let n = places.x & 31u;
  if (places.y != 0u || places.x >= 64u) { return vec2u(); }
  if (places.x >= 32u) { return vec2u(0u, x.x << n); }
  return vec2u(x.x << n, (x.y << n) | ((x.x >> 1u) >> (31u - n)));
}

fn shifted_right(x: vec2u, places: vec2u) -> vec2u {
  let n = places.x & 31u;
  if (places.y != 0u || places.x >= 64u) { return vec2u(); }
  if (places.x >= 32u) { return vec2u(x.y >> n, 0u); }
  return vec2u((x.x >> n) | ((x.y << 1u) << (31u - n)), x.y >> n);
}

// Of unsigned numbers: the quotient, then the remainder.
fn divided(a: vec2u, b: vec2u) -> vec4u {
  if ((a.y | b.y) == 0u) { return vec4u(a.x / b.x, 0u, a.x % b.x, 0u); }
  var quotient = a;
  var rest = vec2u();
  for (var i = 0; i < 64; i++) {
    rest = sum64(rest, rest) | vec2u(quotient.y >> 31u, 0u);
    quotient = sum64(quotient, quotient);
    if (!is_below64(rest, b)) {
      rest = sum64(rest, negated(b));
      quotient.x |= 1u;
    }
  }
  return vec4u(quotient, rest);
}

fn combined(a: vec2u, b: vec2u) -> vec2u {
#if ADD
  return sum64(a, b);
#elif SUB
  return sum64(a, negated(b));
#elif MUL
  return product64(a, b);
#elif PRELU
  return select(a, product64(a, b), is_minus(a));
#elif MIN
  return select(a, b, is_less(b, a));
#elif MAX
  return select(a, b, is_less(a, b));
#elif DIV || MOD || FMOD
  if (all(b == vec2u())) {
    report(b);
    return b;
  }
  let sizes = divided(size_of(a), size_of(b));
  let signs_differ = is_minus(a) != is_minus(b);
  let rest = select(sizes.zw, negated(sizes.zw), is_minus(a));
#if DIV
  return select(sizes.xy, negated(sizes.xy), signs_differ);
#elif MOD
  return select(rest, sum64(rest, b), signs_differ && any(rest != vec2u()));
#else
  return rest;
#endif
#elif POW
  if (is_minus(b) && any(size_of(a) != ONE)) {
    if (all(a == vec2u())) { report(a); }
    return vec2u();
  }
  var power = ONE;
  var base = a;
  for (var exponent = b; any(exponent != vec2u()); exponent = shifted_right(exponent, ONE)) {
    if ((exponent.x & 1u) != 0u) { power = product64(power, base); }
    base = product64(base, base);
  }
  return power;
#elif AND
  return a & b;
#elif OR
  return a | b;
#elif XOR
  return a ^ b;
#elif SHIFT_LEFT
  return shifted_left(a, b);
#elif SHIFT_RIGHT
  let fill = widened(-i32(is_minus(a)));
  return fill ^ shifted_right(a ^ fill, b);
#elif COMPARE
  let outcome = u32(!is_less(b, a)) + 2u * u32(!is_less(a, b));
  return vec2u((u32(u.cases) >> outcome) & 1u, 0u);
#elif SIGN
  return widened(select(i32(any(a != vec2u())), -1, is_minus(a)));
#elif NEGATE
  return negated(a);
#elif ABS
  return size_of(a);
#elif INVERT
  return ~a;
#elif CLIP
  let bounds = vec4u(u.bounds.near);
  let raised = select(a, bounds.xy, is_less(a, bounds.xy));
  return select(raised, bounds.zw, is_less(bounds.zw, raised));
#endif
}

#if !b_STRIDED
alias b_type4 = a_type4;
fn wide_b(unused: a_type) -> vec2u { return vec2u(); }
#endif

// What lies past `count` is anything, and must not be reported.
fn mapped(a: a_type4, b: b_type4, count: i32) -> y_type4 {
  var y = y_type4();
  for (var i = 0; i < 4; i++) {
    if (i >= count) { break; }
    let result = combined(wide_a(a[i]), wide_b(b[i]));
#if y_BITS64
    y[i] = result;
#else
    y[i] = y_type(result.x);
#endif
  }
  return y;
}
