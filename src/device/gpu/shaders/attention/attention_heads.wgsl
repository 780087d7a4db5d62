// Stacks of matrices, whose places are (column, row, head of a group, batch axes). Each has the
// dims of those axes in `u.NAME_heads`.

fn place_of_head(head: i32, dims: Place) -> Place {
  var place = Place();
  var rest = u32(head) / u32(dims.near.z);
  place.near.w = i32(rest % u32(dims.near.w));
  rest /= u32(dims.near.w);
  for (var axis = 0; axis < 4; axis++) {
    if (rest == 0u) { break; }
    place.far[axis] = i32(rest % u32(dims.far[axis]));
    rest /= u32(dims.far[axis]);
  }
  return place;
}

fn row_start(head: i32, row: i32, dims: Place, strides: Place) -> i32 {
  let place = place_of_head(head, dims);
  return row * strides.near.y + dot(place.near, strides.near) + dot(place.far, strides.far);
}

fn quads_in(size: i32) -> i32 { return (size + 3) >> 2u; }

// The four numbers from a column on, with zeros past the end of their row.
fn within(x: vec4f, column: i32, size: i32) -> vec4f {
  return select(vec4f(), x, column + vec4i(0, 1, 2, 3) < vec4i(size));
}
