// Each channel with a filter of its own, TAPS wide and moving by STRIDE. An invocation makes four
// channels of four pixels along x, so that each input that it loads serves several outputs.
#include window

const REACH = 3 * STRIDE + TAPS;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let item = group_number(group) * 64 + i32(lane);
  if (item >= u.items) { return; }
  let quads = (u.channels + 3) / 4;
  let channel = item % quads * 4;
  let at = unravel(item / quads, vec3i((outputs().x + 3) / 4, outputs().yz)) * vec4i(4, 1, 1, 1);
  let corner = at.xyz * strides() - pads();
  let first = at.w * u.x_strides.far.x + channel * u.x_strides.near.x;
  var sums = mat4x4f();
  var weight = channel;
  for (var z = 0; z < kernel().z; z++) {
    for (var y = 0; y < kernel().y; y++) {
      var row: array<vec4f, REACH>;
      for (var x = 0; x < REACH; x++) {
        let input = corner + vec3i(x, y * dilations().y, z * dilations().z);
        row[x] = select(vec4f(), channels_at(first + pixel_offset(input)), is_inside(input));
      }
      for (var x = 0; x < TAPS; x++) {
        let weights = load4_w(weight);
        weight += u.channels;
        for (var i = 0; i < 4; i++) { sums[i] += row[i * STRIDE + x] * weights; }
      }
    }
  }
  let pixel = ((at.w * outputs().z + at.z) * outputs().y + at.y) * outputs().x + at.x;
  for (var i = 0; i < 4; i++) {
    if (at.x + i >= outputs().x) { return; }
    let y = stages4(sums[i], cell(pixel + i, channel));
    store4_y((pixel + i) * u.channels + channel, y, u.channels - channel);
  }
}
