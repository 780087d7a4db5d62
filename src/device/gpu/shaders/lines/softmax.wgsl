// Softmax or its logarithm, in two passes over a line: an online sum of exponentials, and then the
// results.
#include lines
#include exponentials

fn finish(share: Share, summary: Summary) {
  let is_defined = is_finite(summary.x) && summary.z == 0.0 && !is_nothing(summary);
#if LOGARITHM
  let logarithm = log_of_one_plus(summary.y);
#else
  let factor = 1.0 / (1.0 + summary.y);
#endif
  for (var quad = share.first + share.lane; quad < share.end; quad += u.lanes) {
    let place = place_in(share, quad);
#if LOGARITHM
    // The `min` keeps a compiler from adding the small shift to the large one, which would lose it.
    let y = min(read4_x(place) - summary.x, vec4f()) - logarithm;
#else
    let y = relative(read4_x(place), summary.x) * factor;
#endif
    write4_y(place, select(vec4f(not_a_number()), y, is_defined), count_in(place));
  }
}
