// The online sum of exponentials, as the largest score, the sum of e^(x - largest) less 1, and 1 if
// there was a NaN. The largest score's own 1 would round the others away. Scores of minus infinity
// leave the summary of nothing, whose largest is finite, so no difference of infinities arises there.
alias Summary = vec4f;

// e^(x - largest). WGSL leaves exp open beyond float32's range.
fn relative(x: vec4f, largest: f32) -> vec4f {
  let distance = x - largest;
  return select(exp(distance), vec4f(), distance < vec4f(-104.0));
}

fn nothing() -> Summary { return Summary(LOWEST, -1.0, 0.0, 0.0); }
fn is_nothing(summary: Summary) -> bool { return summary.y < 0.0; }

fn summarize(place: Place, quad: i32) -> Summary {
  let x = padded(read4_x(place), place, LOWEST);
  let largest = max(max(max(x.x, x.y), max(x.z, x.w)), LOWEST);
  let is_largest = x == vec4f(largest);
  let ties = dot(vec4f(is_largest & within_axis(place)), vec4f(1.0)) - 1.0;
  let others = dot(padded(select(relative(x, largest), vec4f(), is_largest), place, 0.0), vec4f(1.0));
  return Summary(largest, ties + others, f32(any(are_nan(x))), 0.0);
}

fn merged(a: Summary, b: Summary) -> Summary {
  let high = select(a, b, b.x > a.x);
  let low = select(b, a, b.x > a.x);
  return Summary(high.x, high.y + (1.0 + low.y) * relative(low.xxxx, high.x).x, max(a.z, b.z), 0.0);
}

// WGSL's log has an absolute error, which near 1 is all of the result.
fn log_of_one_plus(x: f32) -> f32 {
  let s = x / (2.0 + x);
  let z = s * s;
  let series = 2.0 * s * (1.0 + z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z / 11)))));
  return select(log(1.0 + x), series, x < 0.75);
}

fn is_finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7f800000u) != 0x7f800000u; }
