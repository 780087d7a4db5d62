// A prefix sum. Each lane takes one stretch of its part, and starts from the sum of the stretches
// before it.
#include lines
#include totals

// The quad that comes `step` after the start of the part, in the direction of the sum.
fn place_after(share: Share, step: i32) -> Place {
  return place_in(share, select(share.first + step, share.end - 1 - step, u.is_reversed != 0));
}

fn finish(share: Share, earlier_parts: Summary) {
  let quads = max(0, share.end - share.first);
  let stretch = (quads + u.lanes - 1) / u.lanes;
  let begin = share.lane * stretch;
  let end = min(quads, begin + stretch);
  var own = nothing();
  for (var step = begin; step < end; step++) { own = merged(own, summarize(place_after(share, step), 0)); }
  for (var distance = 1; distance < u.lanes; distance *= 2) {
    exchange[share.invocation] = own;
    workgroupBarrier();
    if (share.lane >= distance) { own = merged(exchange[share.invocation - distance * u.lane_step], own); }
    workgroupBarrier();
  }
  exchange[share.invocation] = own;
  workgroupBarrier();
  var start = earlier_parts;
  if (share.lane > 0) { start = merged(start, exchange[share.invocation - u.lane_step]); }

  // Small terms are added to each other before they meet a large `start`.
  var total = nothing();
  for (var step = begin; step < end; step++) {
    let place = place_after(share, step);
    let count = count_in(place);
    var values = read4_x(place);
    for (var seen = 0; seen < count; seen++) {
      let i = select(seen, count - 1 - seen, u.is_reversed != 0);
      let next = merged(total, term(values[i]));
      values[i] = as_element(merged(start, select(next, total, u.is_exclusive != 0)));
      total = next;
    }
    write4_y(place, values, count);
  }
}
