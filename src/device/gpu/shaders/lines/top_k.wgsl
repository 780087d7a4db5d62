// Top-k by repeated selection, one element a round. Each lane keeps its best, and only the one that
// won looks again.
#include lines
#include extremes

fn best_after(share: Share, last: Summary) -> Summary {
  var best = nothing();
  for (var quad = share.lane; quad < share.end; quad += u.lanes) {
    let place = place_in(share, quad);
    let x = read4_x(place);
    for (var i = 0; i < count_in(place); i++) {
      let next = candidate(x[i], quad * 4 + i);
      if (beats(last, next)) { best = merged(best, next); }
    }
  }
  return best;
}

fn finish(share: Share, first: Summary) {
  var own = first;
  if ((i32(first.z / 4u) & (u.lanes - 1)) != share.lane) { own = best_after(share, first); }
  for (var rank = 0; rank < u.k; rank++) {
    let found = merged_over_lanes(own, share);
    if (share.end > 0 && found.w == own.w) {
      let place = Place(vec4i(rank, 0, 0, 0), share.across);
      store_values(index_values(place), read_x(Place(vec4i(i32(found.z), 0, 0, 0), share.across)));
      store_indices(index_indices(place), vec2u(found.z, 0u));
      own = best_after(share, found);
    }
  }
}
