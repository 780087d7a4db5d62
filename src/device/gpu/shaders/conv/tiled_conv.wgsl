// A convolution as a matmul for each phase and group. A's rows are the patches, which never exist
// in memory: k counts over the taps, and then the group's inputs.
#include phase
#include matmul_tiles

alias RowOfA = vec4i; // a corner

var<private> own: Phase;
var<private> first_input: i32;
var<private> first_output: i32;

fn begin_batch(batch: i32) -> i32 {
  let groups = u.channels / u.n;
  let phase = phase_of(batch / groups);
  own = phase;
  first_input = batch % groups * u.depth;
  first_output = batch % groups * u.n;
  return volume(phase.taps) * u.depth;
}

// The tap that k is at, and then the input.
fn tap_of(k: i32) -> vec4i {
#if POINTWISE
  return vec4i(0, 0, 0, k);
#else
  let tap = i32(u32(k) / u32(u.depth));
#if TRANSPOSED
  let size = own.taps.xy;
#else
  // Dividing by constants is several times quicker.
  let size = vec2i(KERNEL_WIDTH, KERNEL_HEIGHT);
#endif
  return vec4i(unravel(tap, vec3i(size, 1)).xyw, k - tap * u.depth);
#endif
}

fn row_of_a(batch: i32, row: i32) -> RowOfA {
  return corner_of(own, row) + vec4i(0, 0, 0, first_input * u.x_strides.near.x);
}

// The index of an element of a patch, and whether it is not padding.
struct Element { index: i32, inside: bool }

fn element_of(corner: vec4i, k: i32) -> Element {
  let tap = tap_of(k);
  let offset = tap.xyz * own.input_step;
  return Element(corner.w + pixel_offset(offset) + tap.w * u.x_strides.near.x,
                 is_inside(corner.xyz + offset) && (TRANSPOSED == 0 || tap.z < own.taps.z));
}

fn quad_of_a(corner: RowOfA, k: i32) -> vec4f {
#if FOUR_DEEP
  let element = element_of(corner, k);
  return select(vec4f(), channels_at(element.index), element.inside);
#else
  var quad = vec4f();
  for (var i = 0; i < 4; i++) {
    let element = element_of(corner, k + i);
    quad[i] = select(0.0, load_x(element.index), element.inside);
  }
  return quad;
#endif
}

fn matrix_of_b(batch: i32) -> i32 { return first_output; }

fn quad_of_b(matrix: i32, k: i32, column: i32) -> vec4f {
#if TRANSPOSED
  let tap = tap_of(k);
  let index = weight_index(own, tap.xyz, matrix) + tap.w * weight_stride() + column;
  return select(vec4f(), load4_w(index), tap.z < own.taps.z);
#else
  return load4_w(matrix + k * u.channels + column);
#endif
}

fn finish(batch: i32, row: i32, column: i32, tiled: vec4f) {
  var sums = tiled;
#if TRANSPOSED
  // A tile holds zeros where an edge has no input, and an infinite weight makes those NaN.
  if (any(are_nan(sums))) {
    sums = vec4f();
    let corner = row_of_a(batch, row);
    for (var k = 0; k < volume(own.taps) * u.depth; k++) {
      let element = element_of(corner, k);
      if (element.inside) { sums += load_x(element.index) * quad_of_b(first_output, k, column); }
    }
  }
#endif
  store_row(own, row, first_output + column, sums);
}
