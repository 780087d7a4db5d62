// Each channel with a filter of its own, TAPS wide and moving by STRIDE. An invocation makes four
// channels of four pixels along x, so that each input that it loads serves several outputs.
// Those pixels read REACH inputs of a row.
#include window

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let item = group_number(group) * 64 + i32(lane);
  if (item >= u.items) { return; }
  let split = divide(item, (u.channels + 3) >> 2u);
  let channel = split.remainder * 4;
  let at = unravel(split.quotient, vec3i((outputs().x + 3) >> 2u, outputs().yz)) * vec4i(4, 1, 1, 1);
  let corner = at.xyz * strides() - pads();
  let first = at.w * u.x_strides.far.x + channel * step_of_x() + pixel_offset(corner);
  var sums = mat4x4f();
  var weight = channel;
  for (var z = 0; z < kernel().z; z++) {
    for (var y = 0; y < kernel().y; y++) {
      // All of a row's loads are under way before the first is used.
      let offset = vec3i(0, y, z) * dilations();
      var row: array<vec4f, REACH>;
      var weights: array<vec4f, TAPS>;
#for x in REACH
      row[x] = channels_at(first + pixel_offset(offset + vec3i(x, 0, 0)));
#endfor
#for x in TAPS
      weights[x] = load4_w(weight + x * u.channels);
#endfor
      weight += TAPS * u.channels;
#for x in REACH
      row[x] = select(vec4f(), row[x], is_inside(corner + offset + vec3i(x, 0, 0)));
#endfor
#for x in TAPS
#for i in 4
      sums[i] = fma(row[i * STRIDE + x], weights[x], sums[i]);
#endfor
#endfor
    }
  }
  let pixel = ((at.w * outputs().z + at.z) * outputs().y + at.y) * outputs().x + at.x;
#for i in 4
  if (at.x + i >= outputs().x) { return; }
  let index = pixel * u.channels + channel + i * u.channels;
  store4_y(index, stages4(sums[i], cell(pixel + i, channel)), u.channels - channel);
#endfor
}
