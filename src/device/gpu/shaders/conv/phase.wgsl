// A TRANSPOSED convolution is several plain ones: the outputs that lie whole strides apart are a
// phase, and use the same few taps. A plain convolution is its own one phase.
//
// There are u.channels outputs, in groups of u.n that each read u.depth inputs.
#include window

struct Phase {
  output: vec3i,                     // the first
  taps: vec3i,                       // how many
  first_tap: vec3i, tap_step: vec3i, // in the kernel
  input: vec3i, input_step: vec3i,   // that the first output's taps read
}

#if TRANSPOSED
fn phases() -> vec3i { return min(strides(), outputs()); }
fn input_strides() -> vec3i { return vec3i(1); }

fn phase_of(index: i32) -> Phase {
  var phase = Phase();
  phase.output = unravel(index, phases()).xyz;
  for (var axis = 0; axis < 3; axis++) {
    let stride = strides()[axis];
    let dilation = dilations()[axis];
    let at = phase.output[axis] + pads()[axis];
    var divisor = vec2i(stride, dilation);
    while (divisor.y != 0) { divisor = vec2i(divisor.y, divisor.x % divisor.y); }
    var tap = select(0, at % stride, dilation == 1);
    while (tap < kernel()[axis] && (at - tap * dilation) % stride != 0) { tap++; }
    phase.first_tap[axis] = tap;
    phase.tap_step[axis] = stride / divisor.x;
    phase.input[axis] = (at - tap * dilation) / stride;
    phase.input_step[axis] = -dilation / divisor.x;
  }
  phase.taps = ceil_div(kernel() - phase.first_tap, phase.tap_step);
  return phase;
}
#else
fn phases() -> vec3i { return vec3i(1); }
fn input_strides() -> vec3i { return strides(); }
fn phase_of(index: i32) -> Phase { return Phase(vec3i(), kernel(), vec3i(), vec3i(1), -pads(), dilations()); }
#endif

// A phase's pixels are its rows, counted over all images. Later phases may lack some at the edges.
fn phase_size() -> vec3i { return ceil_div(outputs(), phases()); }
fn row_count() -> i32 { return u.images * volume(phase_size()); }

// Where a row's first tap reads: its position, and then the index of its channel 0.
fn corner_of(phase: Phase, row: i32) -> vec4i {
  let at = unravel(row, phase_size());
  let corner = phase.input + at.xyz * input_strides();
  return vec4i(corner, at.w * u.x_strides.far.x + pixel_offset(corner));
}

// The index of a tap's weight from a group's first input to an output. The next output's follows,
// and the next input's is `weight_stride()` on.
fn weight_index(phase: Phase, tap: vec3i, output: i32) -> i32 {
  let at = phase.first_tap + tap * phase.tap_step;
  let first = ((at.z * kernel().y + at.y) * kernel().x + at.x) * u.depth * u.channels + output;
#if TRANSPOSED
  return first + output / u.n * (u.depth - 1) * u.n;
#else
  return first;
#endif
}

fn weight_stride() -> i32 { return select(u.channels, u.n, TRANSPOSED != 0); }

// Finishes four channels of a row, if the phase has it.
fn store_row(phase: Phase, row: i32, channel: i32, sums: vec4f) {
#if TRANSPOSED
  let position = unravel(row, phase_size());
  let at = phase.output + position.xyz * phases();
  if (position.w >= u.images || any(at >= outputs())) { return; }
  let pixel = ((position.w * outputs().z + at.z) * outputs().y + at.y) * outputs().x + at.x;
#else
  if (row >= row_count()) { return; }
  let pixel = row;
#endif
  store4_y(pixel * u.channels + channel, stages4(sums, cell(pixel, channel)), u.channels - channel);
}
