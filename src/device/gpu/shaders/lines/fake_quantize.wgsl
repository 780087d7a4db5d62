// y = what x stands for after dynamic quantisation.
#include lines
#include dynamic_range

// The greatest of x and 0, and of -x and 0.
alias Summary = vec4f;

fn nothing() -> Summary { return Summary(); }
fn merged(a: Summary, b: Summary) -> Summary { return max(a, b); }

fn summarize(place: Place, quad: i32) -> Summary {
  let given = read4_x(place);
  let x = padded(select(given, vec4f(), are_nan(given)), place, 0.0);
  return Summary(max(max(x.x, x.y), max(x.z, x.w)), -min(min(x.x, x.y), min(x.z, x.w)), 0.0, 0.0);
}

fn finish(share: Share, summary: Summary) {
  let quantization = quantization_for(-summary.y, summary.x);
  for (var quad = share.first + share.lane; quad < share.end; quad += u.lanes) {
    let place = place_in(share, quad);
    write4_y(place, steps_from_zero(read4_x(place), quantization) * quantization.scale, count_in(place));
  }
}
