// Where in the data a place of the selection lies. A bad index is reported, and taken as 0.
#include int64

fn locate(place: Place) -> i32 {
  var at = offset_of(place, u.strides);
  let first = index_indices(place);
  for (var component = 0; component < DEPTH; component++) {
    let index = wide_indices(load_indices(first + component));
    let size = u32(on_axis(u.sizes, component));
    var position = sum64(index, vec2u(select(0u, size, is_negative(index)), 0u));
#if CHECKS
    if (!is_below64(position, vec2u(size, 0u))) {
      report_check(u.check - (DEPTH - 1 - component), index);
      position.x = 0u;
    }
#endif
    at += i32(position.x) * on_axis(u.steps, component);
  }
  return at;
}
