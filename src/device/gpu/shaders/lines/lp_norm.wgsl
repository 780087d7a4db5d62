// L1 and L2 normalisation: y = x / (the sum of |x|^POWER)^(1 / POWER).
#include lines

// An exponent e, and the sum for x / 2^e, which neither overflows nor vanishes.
alias Summary = vec4f;

// Exact, and 0 below float32's range.
fn two_to(exponent: f32) -> f32 { return from_bits(u32(max(0.0, 127.0 + exponent)) << 23u); }

fn nothing() -> Summary { return Summary(-126.0, 0.0, 0.0, 0.0); }

fn summarize(place: Place, quad: i32) -> Summary {
  let x = abs(padded(read4_x(place), place, 0.0));
  let exponent = clamp(f32(bitcast<u32>(max(max(x.x, x.y), max(x.z, x.w))) >> 23u) - 127.0, -126.0, 126.0);
  // The select keeps a compiler from adding first and scaling after, which may overflow.
  let scaled = select(x * two_to(-exponent), vec4f(), bitcast<vec4u>(x) == vec4u());
  return Summary(exponent, dot(scaled, select(vec4f(1.0), scaled, POWER == 2)), 0.0, 0.0);
}

fn merged(a: Summary, b: Summary) -> Summary {
  let exponent = max(a.x, b.x);
  let sum = a.y * two_to((a.x - exponent) * POWER) + b.y * two_to((b.x - exponent) * POWER);
  return Summary(exponent, sum, 0.0, 0.0);
}

fn finish(share: Share, summary: Summary) {
  let norm = select(summary.y, sqrt(summary.y), POWER == 2);
  for (var quad = share.first + share.lane; quad < share.end; quad += u.lanes) {
    let place = place_in(share, quad);
    let y = read4_x(place) * two_to(-summary.x) / norm;
    write4_y(place, select(y, vec4f(), bitcast<u32>(summary.y) == 0u), count_in(place));
  }
}
