// Indexing for a walk over strided tensors, in quads: runs of four elements along the first axis.
#include divide

// The place of the first of a quad's four elements. u.dims counts the first axis in quads. Most
// walks have one or two axes, and so take at most one division.
fn place_of(quad: i32) -> Place {
  var positions = array<i32, 8>();
  var rest = quad;
#for axis in 7
  positions[axis] = rest;
  if (axis + 1 >= u.rank) { return quad_at(positions); }
  let division = divide(rest, on_axis(u.dims, axis));
  positions[axis] = division.remainder;
  rest = division.quotient;
#endfor
  positions[7] = rest;
  return quad_at(positions);
}

fn quad_at(positions: array<i32, 8>) -> Place {
  return Place(vec4i(4 * positions[0], positions[1], positions[2], positions[3]),
               vec4i(positions[4], positions[5], positions[6], positions[7]));
}

// How many of the four are within the first axis.
fn count_at(place: Place) -> i32 { return min(4, u.length - place.near.x); }

fn on_axis(values: Place, axis: i32) -> i32 { return select(values.near, values.far, axis >= 4)[axis & 3]; }
fn offset_of(place: Place, strides: Place) -> i32 { return dot(place.near, strides.near) + dot(place.far, strides.far); }
// So many elements further along the first axis.
fn advanced(place: Place, by: i32) -> Place { return Place(place.near + vec4i(by, 0, 0, 0), place.far); }
