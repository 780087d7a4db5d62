// A convolution in registers alone, for where tiles would be mostly empty: few channels, small
// groups or few pixels. An invocation makes four channels of four pixels. If the sums are SHARED,
// u.sharers invocations each take some of the input's channels.
//
// A turn takes DEEP input channels, by LOADS loads for each pixel: one vec4 if FOUR_DEEP.
#include phase

// What one load of x gives for the four outputs, from `index` on. `first` is where each one's group starts.
fn inputs_at(index: i32, first: vec4i) -> vec4f {
#if DEPTHWISE || FOUR_DEEP
  return channels_at(index + first.x);
#elif MIXES_GROUPS
  return vec4f(load_x(index + first.x), load_x(index + first.y), load_x(index + first.z), load_x(index + first.w));
#else
  return vec4f(load_x(index + first.x));
#endif
}

// The weights from one input of a tap to the four outputs. `start` is the first output's, from input 0.
fn weights_of(phase: Phase, tap: vec3i, start: i32, input: i32, channel: i32) -> vec4f {
#if TRANSPOSED && MIXES_GROUPS && !DEPTHWISE
  var weights: vec4f;
#for i in 4
  weights[i] = load_w(weight_index(phase, tap, channel + i) + input * weight_stride());
#endfor
  return weights;
#else
  return load4_w(start + input * weight_stride());
#endif
}

#if SHARED
var<workgroup> parts: array<mat4x4f, 64>;
#endif

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let sharers = select(1, u.sharers, SHARED != 0);
  let width = 64 / sharers;
  let split = divide(i32(lane), width);
  let share = select(0, split.quotient, SHARED != 0);
  let number = group_number(group) * width + select(i32(lane), split.remainder, SHARED != 0);
  let item = unravel(number, vec3i((u.channels + 3) >> 2u, volume(phases()), 1));
  let channel = item.x * 4;
  let row = item.w * 4;
  let phase = phase_of(item.y);
  var first = vec4i();
  if (u.n < u.channels) { first = (channel + vec4i(0, 1, 2, 3)) / u.n * u.depth * step_of_x(); }
  let corners = array(corner_of(phase, row), corner_of(phase, row + 1), corner_of(phase, row + 2), corner_of(phase, row + 3));
  var sums = mat4x4f();
  for (var z = 0; z < phase.taps.z; z++) {
    for (var y = 0; y < phase.taps.y; y++) {
      for (var x = 0; x < phase.taps.x; x++) {
        let tap = vec3i(x, y, z);
        let offset = tap * phase.input_step;
        let start = weight_index(phase, tap, channel);
        var inside = vec4<bool>();
#for i in 4
        inside[i] = is_inside(corners[i].xyz + offset);
#endfor
        for (var input = share * DEEP; input < u.depth; input += sharers * DEEP) {
          // All of a turn's loads are under way before the first is used.
          var weights: array<vec4f, DEEP>;
          var values: array<array<vec4f, 4>, LOADS>;
#for j in DEEP
          weights[j] = weights_of(phase, tap, start, input + j, channel);
#endfor
#for j in LOADS
#for i in 4
          values[j][i] = inputs_at(corners[i].w + pixel_offset(offset) + (input + j) * step_of_x(), first);
#endfor
#endfor
#for i in 4
          var sum = sums[i];
#for j in DEEP
#if FOUR_DEEP
          sum = fma(weights[j], vec4f(select(0, values[0][i][j], inside[i])), sum);
#else
          sum = fma(weights[j], select(vec4f(), values[j][i], inside[i]), sum);
#endif
#endfor
          // Padding is zeros, which an infinite weight makes NaN. A transposed convolution has none.
          sums[i] = select(sums[i], sum, inside[i] || TRANSPOSED == 0);
#endfor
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
#for i in 4
  store_row(phase, row + i, channel, sums[i]);
#endfor
}
