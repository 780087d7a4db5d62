// Layer and RMS normalisation: y = (sum - mean) * factor * scale + shift, where sum = x + skip +
// bias.
#include lines

// A count, a mean, and the sum of squared distances from it. Merging these (Chan, Golub and
// LeVeque) takes one pass, and keeps a small spread around a large mean.
alias Summary = vec4f;

fn sum_at(place: Place) -> vec4f {
  var sum = read4_x(place);
#if skip_FLOAT
  sum += read4_skip(place);
#endif
#if bias_FLOAT
  sum += read4_bias(place);
#endif
  return sum;
}

fn nothing() -> Summary { return Summary(); }

fn summarize(place: Place, quad: i32) -> Summary {
  let x = sum_at(place);
  let count = f32(count_in(place));
#if CENTERED
  let mean = x.x + dot(padded(x - x.x, place, 0.0), vec4f(1.0)) / count;
#else
  let mean = 0.0;
#endif
  let distances = padded(x - mean, place, 0.0);
  return Summary(count, mean, dot(distances, distances), 0.0);
}

fn merged(a: Summary, b: Summary) -> Summary {
#if CENTERED
  let distance = b.y - a.y;
  let shift = distance * (b.x / (a.x + b.x));
  let both = Summary(a.x + b.x, a.y + shift, a.z + b.z + distance * shift * a.x, 0.0);
  return select(both, a + b, min(a.x, b.x) == 0.0);
#else
  return a + b;
#endif
}

fn finish(share: Share, summary: Summary) {
  let factor = inverseSqrt(summary.z / summary.x + u.epsilon);
  for (var quad = share.first + share.lane; quad < share.end; quad += u.lanes) {
    let place = place_in(share, quad);
    let sum = sum_at(place);
    var y = (sum - summary.y) * factor;
#if scale_FLOAT
    y *= read4_scale(place);
#endif
#if shift_FLOAT
    y += read4_shift(place);
#endif
    write4_y(place, y, count_in(place));
#if sum_FLOAT
    write4_sum(place, sum, count_in(place));
#endif
  }
  if (!share.leads) { return; }
#if mean_FLOAT
  store_mean(index_mean(place_in(share, 0)), summary.y);
#endif
#if factor_FLOAT
  store_factor(index_factor(place_in(share, 0)), factor);
#endif
}
