// WGSL's own sin, log, pow, atan and % are loose or undefined outside narrow ranges. These hold for
// every float32, to a few units in the last place; a power, to one part in 100,000.
#include int64
#include stages

const PI = 3.14159265359;
const LN2 = 0.69314718056;

fn size_bits(x: vec4f) -> vec4u { return bitcast<vec4u>(x) & vec4u(0x7fffffffu); }
fn are_infinite(x: vec4f) -> vec4<bool> { return size_bits(x) == vec4u(0x7f800000u); }
fn are_zero(x: vec4f) -> vec4<bool> { return size_bits(x) == vec4u(); }
fn nan_where(invalid: vec4<bool>, x: vec4f) -> vec4f { return select(x, vec4f(not_a_number()), invalid); }

// Integers in the order of the floats, which holds where a GPU takes tiny numbers for 0.
fn ranks(x: vec4f) -> vec4i {
  let size = vec4i(size_bits(x));
  return select(size, -size, bitcast<vec4i>(x) < vec4i());
}

// Moves a subnormal number, which a GPU may take for 0, to the nearest normal one.
fn normal(x: vec4f) -> vec4f {
  return select(x, with_sign(vec4f(0x1p-126f), x), (size_bits(x) - 1u) < vec4u(0x7fffffu));
}

// log(1 + x) as 2 atanh(x / (2 + x)), for x from -0.3 to 0.42.
fn log1p_small(x: vec4f) -> vec4f {
  let s = x / (x + 2.0);
  let z = s * s;
  return s * (2.0 + z * (2.0 / 3.0 + z * (0.4 + z * (2.0 / 7.0 + z * (2.0 / 9.0)))));
}

fn log_of(x: vec4f) -> vec4f {
  let size = size_bits(x);
  let is_tiny = size < vec4u(0x800000u);
  let bits = vec4i(select(size, bitcast<vec4u>(vec4f(size)), is_tiny));
  let exponent = (bits - 0x3f3504f3) >> vec4u(23u);
  let mantissa = bitcast<vec4f>(bits - (exponent << vec4u(23u)));
  let y = vec4f(exponent - 149 * vec4i(is_tiny)) * LN2 + log1p_small(mantissa - 1.0);
  let bounded = select(select(y, x, size >= vec4u(0x7f800000u)), vec4f(-infinity()), are_zero(x));
  return nan_where(ranks(x) < vec4i(), bounded);
}

fn log1p_of(x: vec4f) -> vec4f {
  let near_zero = select(log1p_small(x), x, size_bits(x) < vec4u(0x33000000u));
  return keep_nan(x, select(log_of(1.0 + x), near_zero, abs(x) < vec4f(0.29)));
}

fn any_expm1(x: vec4f) -> vec4f {
  // WGSL lets the error of exp grow with x, so powers of two are taken out first, in two parts.
  let twos = floor(clamp(x, vec4f(), vec4f(88.5)) * 1.44269504);
  let rest = fma(twos, vec4f(2.12194440e-4), fma(twos, vec4f(-0.693359375), x));
  let large = exp_of(rest) * ldexp(vec4f(1.0), vec4i(twos)) - 1.0;
  return with_sign(select(expm1_of(x), large, x > vec4f(0.25)), x);
}

fn tanh_of(x: vec4f) -> vec4f { return stage_tanh(x, 0.0, 0.0); }
fn softplus_of(x: vec4f) -> vec4f { return keep_nan(x, max(x, vec4f()) + log1p_of(exp_of(-abs(x)))); }

// sin(x) and cos(x). Whole turns are taken out in integers, which no compiler may round.
fn sine_and_cosine(x: f32) -> vec2f {
  // The bits of 1 / (2 pi), after a word of zeros.
  const TURNS = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);
  let size = bitcast<u32>(x) & 0x7fffffffu;
  if (size >= 0x7f800000u) { return vec2f(not_a_number()); }
  var r = x;
  var quadrant = 0u;
  if (abs(x) > PI / 4.0) {
    let first = (size >> 23u) - 118u;
    let word = first / 32u;
    let words = vec4u(TURNS[word + 3u], TURNS[word + 2u], TURNS[word + 1u], TURNS[word]);
    let window = (words.yzw << vec3u(first % 32u)) | ((words.xyz >> vec3u(1u)) >> vec3u(31u - first % 32u));
    let mantissa = vec2u((size & 0x7fffffu) | 0x800000u, 0u);
    let carry = product64(vec2u(window.x, 0u), mantissa).y;
    var turn = sum64(product64(window.yz, mantissa), vec2u(carry, 0u));
    if (x < 0.0) { turn = negated(turn); }
    quadrant = (turn.y + 0x20000000u) >> 30u;
    r = signed_to_float(vec2u(turn.x, turn.y - (quadrant << 30u))) * (PI * 0x1p-63);
  }
  let z = r * r;
  let sine = r * (1.0 + z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z / 362880.0))));
  let cosine = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z / 40320.0)));
  let pair = select(vec2f(sine, cosine), vec2f(cosine, -sine), (quadrant & 1u) != 0u);
  return select(pair, -pair, quadrant >= 2u);
}

// Columns of sines and of cosines.
fn on_circle(x: vec4f) -> mat2x4f {
  return transpose(mat4x2f(sine_and_cosine(x.x), sine_and_cosine(x.y), sine_and_cosine(x.z), sine_and_cosine(x.w)));
}

// atan(rise / run), where neither is negative.
fn angle_of(rise: vec4f, run: vec4f) -> vec4f {
  let slope = min(rise, run) / min(max(rise, run), vec4f(1e30));
  let is_turned = slope > vec4f(0.41421356);
  let t = select(slope, (slope - 1.0) / (slope + 1.0), is_turned);
  let z = t * t;
  let high = 1.0 / 9.0 + z * (-1.0 / 11.0 + z * (1.0 / 13.0 - z / 15.0));
  let small = t * (1.0 + z * (-1.0 / 3.0 + z * (0.2 + z * (-1.0 / 7.0 + z * high))));
  let angle = select(small, small + PI / 4.0, is_turned);
  return select(angle, PI / 2.0 - angle, rise > run);
}

// Exact roots are taken, and small whole exponents multiplied out, so that a power which float32
// can hold comes out exact.
fn power_of(x: vec4f, y: vec4f, is_odd: vec4<bool>) -> vec4f {
  let is_whole = floor(y) == y;
  var base = abs(x);
  var times = abs(y);
  for (var i = 0; i < 7; i++) {
    // An exact root has at most 12 significant bits.
    let root = bitcast<vec4f>((bitcast<vec4u>(sqrt(base)) + 0x800u) & vec4u(0xfffff000u));
    let halves = (floor(times) != times) & (root * root == base);
    if (!any(halves)) { break; }
    base = select(base, root, halves);
    times = select(times, times * 2.0, halves);
  }
  var product = vec4f(1.0);
  for (var bit = 1u; bit < 128u; bit *= 2u) {
    product = select(product, product * base, (vec4u(times) & vec4u(bit)) != vec4u());
    base *= base;
  }
  let is_moderate = (product > vec4f(1e-37)) & (product < vec4f(1e37)) & (times < vec4f(128.0));
  var size = select(exp_of(y * log_of(abs(x))), select(product, 1.0 / product, y < vec4f()),
                    is_moderate & (floor(times) == times));
  size = select(size, vec4f(1.0), size_bits(x) == vec4u(0x3f800000u));
  let has_no_root = (ranks(x) < vec4i()) & !is_whole & !are_infinite(x);
  let power = nan_where(has_no_root | are_nan(x) | are_nan(y), select(size, with_sign(size, x), is_odd));
  return select(power, vec4f(1.0), are_zero(y) | (bitcast<vec4u>(x) == vec4u(0x3f800000u)));
}

// Exact, with the sign of x: long division of the mantissas, a byte at a time.
fn remainder_of(x: f32, y: f32) -> f32 {
  let size = bitcast<vec2u>(vec2f(x, y)) & vec2u(0x7fffffffu);
  if (size.x >= 0x7f800000u || size.y > 0x7f800000u || size.y == 0u) { return not_a_number(); }
  if (size.x < size.y) { return x; }
  let exponent = max(size >> vec2u(23u), vec2u(1u));
  let mantissa = size - ((exponent - 1u) << vec2u(23u));
  var rest = mantissa.x % mantissa.y;
  for (var left = exponent.x - exponent.y; left > 0u; left -= min(left, 8u)) {
    rest = (rest << min(left, 8u)) % mantissa.y;
  }
  let places = select(min(countLeadingZeros(rest) - 8u, exponent.y - 1u), exponent.y - 1u, rest == 0u);
  return bitcast<f32>((((exponent.y - 1u - places) << 23u) + (rest << places)) | (bitcast<u32>(x) & 0x80000000u));
}
