// A function for each kind of stage in device/jobs/stages.h. NaN passes through all of them.

fn keep_nan(x: vec4f, result: vec4f) -> vec4f { return select(result, x, are_nan(x)); }

// WGSL leaves exp open beyond float32's range.
fn exp_of(x: vec4f) -> vec4f {
  let bounded = exp(clamp(x, vec4f(-104.0), vec4f(88.72283)));
  return keep_nan(x, select(bounded, vec4f(infinity()), x > vec4f(88.72283)));
}

// e^x - 1 for x of at most 0, precise near 0.
fn expm1_of(x: vec4f) -> vec4f {
  let series = x + x * x * (0.5 + x * (0.16666667 + x * (0.041666667 + x * (0.0083333333 + x * 0.0013888889))));
  return select(exp_of(x) - 1.0, series, x > vec4f(-0.25));
}

fn with_sign(magnitude: vec4f, of_x: vec4f) -> vec4f {
  let sign = vec4u(0x80000000u);
  return bitcast<vec4f>((bitcast<vec4u>(magnitude) & ~sign) | (bitcast<vec4u>(of_x) & sign));
}

fn sigmoid_of(x: vec4f) -> vec4f {
  let small = exp_of(-abs(x));
  return select(small, vec4f(1.0), x >= vec4f()) / (1.0 + small);
}

// log(erfc(x)) for x from 0 to ERF_IS_ONE: the fit of device/cpu/vector/math.h.
const ERF_IS_ONE = vec4f(4.1);
fn log_erfc(x: vec4f) -> vec4f {
  let high = 0.0204924699 + x * (-0.00182992546 + x * (-0.000163112985 + x * 3.81441459e-5));
  return x * (-1.12837994 + x * (-0.636574209 + x * (-0.103190795 + x * high)));
}

fn stage_affine(x: vec4f, alpha: f32, beta: f32) -> vec4f { return fma(x, vec4f(alpha), vec4f(beta)); }

fn stage_clamp(x: vec4f, low: f32, high: f32) -> vec4f {
  return keep_nan(x, min(max(x, vec4f(low)), vec4f(high)));
}

fn stage_leaky_relu(x: vec4f, alpha: f32, beta: f32) -> vec4f { return stage_prelu(x, vec4f(alpha)); }

fn stage_hard_sigmoid(x: vec4f, alpha: f32, beta: f32) -> vec4f {
  return stage_clamp(stage_affine(x, alpha, beta), 0.0, 1.0);
}

fn stage_hard_swish(x: vec4f, alpha: f32, beta: f32) -> vec4f {
  return x * stage_hard_sigmoid(x, alpha, beta);
}

fn stage_sigmoid(x: vec4f, alpha: f32, beta: f32) -> vec4f { return sigmoid_of(x); }
fn stage_swish(x: vec4f, alpha: f32, beta: f32) -> vec4f { return x * sigmoid_of(alpha * x); }

// Some drivers' own tanh overflows to NaN.
fn stage_tanh(x: vec4f, alpha: f32, beta: f32) -> vec4f {
  let e = expm1_of(-2.0 * abs(x));
  return with_sign(e / (e + 2.0), x);
}

fn stage_gelu(x: vec4f, alpha: f32, beta: f32) -> vec4f {
  let size = min(abs(x) * 0.707106781, ERF_IS_ONE);
  let tail = select(vec4f(), 0.5 * exp(log_erfc(size)), size < ERF_IS_ONE);
  return x * select(tail, 1.0 - tail, x > vec4f());
}

fn stage_gelu_tanh(x: vec4f, alpha: f32, beta: f32) -> vec4f {
  return x * sigmoid_of(x * (1.59576912 + 0.0713548163 * x * x));
}

fn stage_erf(x: vec4f, alpha: f32, beta: f32) -> vec4f {
  return keep_nan(x, with_sign(expm1_of(log_erfc(min(abs(x), ERF_IS_ONE))), x));
}

fn stage_exp(x: vec4f, alpha: f32, beta: f32) -> vec4f { return exp_of(x); }

fn stage_sqrt(x: vec4f, alpha: f32, beta: f32) -> vec4f {
  // A GPU may take a subnormal number for 0, but its root is normal.
  let bits = bitcast<vec4u>(x);
  let root = select(sqrt(x), sqrt(vec4f(bits * 2u)) * 0x1p-75f, bits < vec4u(0x800000u));
  return select(root, vec4f(not_a_number()), bits > vec4u(0x80000000u));
}

fn stage_square(x: vec4f, alpha: f32, beta: f32) -> vec4f { return x * x; }
fn stage_abs(x: vec4f, alpha: f32, beta: f32) -> vec4f { return abs(x); }

fn stage_add(x: vec4f, y: vec4f) -> vec4f { return x + y; }
fn stage_sub(x: vec4f, y: vec4f) -> vec4f { return x - y; }
fn stage_sub_from(x: vec4f, y: vec4f) -> vec4f { return y - x; }
fn stage_mul(x: vec4f, y: vec4f) -> vec4f { return x * y; }
fn stage_div(x: vec4f, y: vec4f) -> vec4f { return x / y; }
fn stage_div_into(x: vec4f, y: vec4f) -> vec4f { return y / x; }
fn stage_prelu(x: vec4f, y: vec4f) -> vec4f { return select(x, x * y, x < vec4f()); }
