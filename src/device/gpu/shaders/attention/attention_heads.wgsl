// Finds a row in a stack of matrices, which has one matrix for each head or for each GROUP of heads.
// A stack's places are (column, row, head of a group, batch axes), and `u.NAME_heads` has its dims.
#include divide

fn row_start(head: i32, row: i32, dims: Place, strides: Place) -> i32 {
  let matrix = select(divide_by_constant(head, GROUP).quotient, head, dims.near.z == 1);
  var start = row * strides.near.y + matrix * strides.near.w;
  // The first sample, which is often the only one, needs no division.
  if (matrix < dims.near.w) { return start; }
  var rest = divide(matrix, dims.near.w);
  start = row * strides.near.y + rest.remainder * strides.near.w;
  for (var axis = 0; axis < 4 && rest.quotient > 0; axis++) {
    rest = divide(rest.quotient, dims.far[axis]);
    start += rest.remainder * strides.far[axis];
  }
  return start;
}

// How many vec4s hold a row of this size.
fn vec4s_in(size: i32) -> i32 { return (size + 3) >> 2u; }
