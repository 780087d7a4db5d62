// A convolution in registers alone, for where tiles would be mostly empty: few channels, small
// groups or few pixels. An invocation makes four channels of four pixels. If the sums are SHARED,
// u.sharers invocations each take some of the input's channels.
#include phase

const DEEP = select(1, 4, FOUR_DEEP != 0); // inputs at a time

// What the inputs from `index` on add to four outputs. `first` is where each one's group starts.
fn product(index: i32, first: vec4i, weights: mat4x4f, inside: bool) -> vec4f {
#if DEPTHWISE || FOUR_DEEP
  let x = channels_at(index + first.x);
#elif MIXES_GROUPS
  let x = vec4f(load_x(index + first.x), load_x(index + first.y), load_x(index + first.z), load_x(index + first.w));
#else
  let x = vec4f(load_x(index + first.x));
#endif
#if FOUR_DEEP
  let y = weights * select(vec4f(), x, inside);
#else
  let y = weights[0] * select(vec4f(), x, inside);
#endif
  // Padding is zeros, which an infinite weight makes NaN. A transposed convolution has none.
  return select(vec4f(), y, inside || TRANSPOSED == 0);
}

fn weights_of(phase: Phase, tap: vec3i, input: i32, channel: i32) -> mat4x4f {
  let step = weight_stride();
  let at = weight_index(phase, tap, channel) + input * step;
  var weights = mat4x4f();
#if TRANSPOSED && MIXES_GROUPS && !DEPTHWISE
  for (var i = 0; i < 4; i++) { weights[0][i] = load_w(weight_index(phase, tap, channel + i) + input * step); }
#else
  for (var i = 0; i < DEEP; i++) { weights[i] = load4_w(at + i * step); }
#endif
  return weights;
}

#if SHARED
var<workgroup> parts: array<mat4x4f, 64>;
#endif

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let sharers = select(1, u.sharers, SHARED != 0);
  let width = 64 / sharers;
  let share = i32(lane) / width;
  let item = unravel(group_number(group) * width + i32(lane) % width, vec3i((u.channels + 3) / 4, volume(phases()), 1));
  let channel = item.x * 4;
  let row = item.w * 4;
  let phase = phase_of(item.y);
  let first = (channel + vec4i(0, 1, 2, 3)) / u.n * u.depth * u.x_strides.near.x;
  let corners = array(corner_of(phase, row), corner_of(phase, row + 1), corner_of(phase, row + 2), corner_of(phase, row + 3));
  var sums = mat4x4f();
  for (var z = 0; z < phase.taps.z; z++) {
    for (var y = 0; y < phase.taps.y; y++) {
      for (var x = 0; x < phase.taps.x; x++) {
        let tap = vec3i(x, y, z);
        let offset = tap * phase.input_step;
        var inside = vec4<bool>();
        for (var i = 0; i < 4; i++) { inside[i] = is_inside(corners[i].xyz + offset); }
        for (var input = share * DEEP; input < u.depth; input += sharers * DEEP) {
          let weights = weights_of(phase, tap, input, channel);
          let index = pixel_offset(offset) + input * u.x_strides.near.x;
          for (var i = 0; i < 4; i++) { sums[i] += product(corners[i].w + index, first, weights, inside[i]); }
        }
      }
    }
  }
#if SHARED
  parts[lane] = sums;
  for (var half = 32u; half >= u32(width); half /= 2u) {
    workgroupBarrier();
    if (lane < half) { parts[lane] += parts[lane + half]; }
  }
  if (share > 0) { return; }
  sums = parts[lane];
#endif
  for (var i = 0; i < 4; i++) { store_row(phase, row + i, channel, sums[i]); }
}
