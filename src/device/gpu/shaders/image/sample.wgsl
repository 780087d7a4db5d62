// Grid sampling. An invocation interpolates four channels of `x` at one point of `grid`, from TAPS
// pixels along each of RANK axes: 1 for the nearest, 2 for linear and 4 for cubic weights.
#include window

const ZEROS = 0;
const REFLECTION = 2;

// Brings a position into the image, unless zeros lie around that.
fn fold_inside(position: f32, last: f32) -> f32 {
  if (u.outside == ZEROS) { return position; }
  if (is_nan(position)) { return 0.0; }
  var x = position;
  if (u.outside == REFLECTION && (x < 0.0 || x > last)) {
    let margin = select(0.5, 0.0, u.align_corners != 0);
    let width = last + 2.0 * margin;
    if (width == 0.0 || (bitcast<u32>(x) & 0x7fffffffu) == 0x7f800000u) { return 0.0; }
    x = width - abs(abs(x + margin) % (2.0 * width) - width) - margin;
  }
  return clamp(x, 0.0, last);
}

fn cubic_weight(distance: f32) -> f32 {
  if (distance <= 1.0) { return (1.25 * distance - 2.25) * distance * distance + 1.0; }
  return -0.75 * (distance - 1.0) * (distance - 2.0) * (distance - 2.0);
}

// A tap outside the image is at -1.
struct Taps { at: vec4i, weights: vec4f }

fn taps_of(point: i32, axis: i32) -> Taps {
  if (axis >= RANK) { return Taps(vec4i(), vec4f(1.0)); }
  let last = f32(inputs()[axis] - 1);
  let spare = f32(1 - u.align_corners);
  // Rounding the product decides where a nearest sample falls. A zero that the compiler cannot see
  // keeps it from being fused with the difference.
  let scaled = (load_grid(point * RANK + axis) + 1.0) * (last + spare);
  var x = (from_bits(bitcast<u32>(scaled) | u32(u.quads >> 31u)) - spare) / 2.0;
  if (TAPS < 4) { x = fold_inside(x, last); }
  var taps = Taps();
  for (var i = 0; i < TAPS; i++) {
    var at = floor(x) + f32(i - TAPS / 4);
    taps.weights[i] = 1.0 - abs(at - x);
    if (TAPS == 1) {
      at = round(x);
      taps.weights[i] = 1.0;
    } else if (TAPS == 4) {
      taps.weights[i] = select(cubic_weight(abs(at - x)), 0.0, is_nan(at - x));
      at = fold_inside(at, last);
    }
    taps.at[i] = select(-1, i32(at), at >= 0.0 && at <= last && !is_nan(at));
  }
  return taps;
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 256 + i32(lane);
  if (quad >= u.quads) { return; }
  let quads = (u.channels + 3) / 4;
  let point = quad / quads;
  let channel = quad % quads * 4;
  let first = channel * u.x_strides.near.x + point / u.points * u.x_strides.far.x;
  let across = taps_of(point, 0);
  let down = taps_of(point, 1);
  let deep = taps_of(point, 2);
  var sum = vec4f();
  for (var z = 0; z < select(1, TAPS, RANK > 2); z++) {
    for (var y = 0; y < select(1, TAPS, RANK > 1); y++) {
      for (var x = 0; x < TAPS; x++) {
        let at = vec3i(across.at[x], down.at[y], deep.at[z]);
        if (!is_inside(at)) { continue; }
        let pixel = channels_at(first + pixel_offset(at));
        sum = select(sum + pixel * (across.weights[x] * down.weights[y] * deep.weights[z]), pixel, TAPS == 1);
      }
    }
  }
  store4_y(point * u.channels + channel, sum, u.channels - channel);
}
