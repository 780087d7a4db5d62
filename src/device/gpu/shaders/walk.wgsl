// The place of the first of a quad's four elements. u.dims counts the first axis in quads.
fn place_of(quad: i32) -> Place {
  var place = Place();
  var rest = u32(quad);
  for (var axis = 0; axis < 8; axis++) {
    var position = rest;
    if (axis + 1 < u.rank) {
      let dim = u32(select(u.dims.near, u.dims.far, axis >= 4)[axis & 3]);
      rest /= dim;
      position -= rest * dim;
    }
    if (axis < 4) { place.near[axis] = i32(position); } else { place.far[axis & 3] = i32(position); }
    if (axis + 1 >= u.rank) { break; }
  }
  place.near.x *= 4;
  return place;
}

// How many of the four are within the first axis.
fn count_at(place: Place) -> i32 { return min(4, u.length - place.near.x); }

fn on_axis(values: Place, axis: i32) -> i32 { return select(values.near, values.far, axis >= 4)[axis & 3]; }
fn offset_of(place: Place, strides: Place) -> i32 { return dot(place.near, strides.near) + dot(place.far, strides.far); }
// So many elements further along the first axis.
fn advanced(place: Place, by: i32) -> Place { return Place(place.near + vec4i(by, 0, 0, 0), place.far); }
