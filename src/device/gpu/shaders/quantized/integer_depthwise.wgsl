// A depthwise int8 convolution. An invocation computes four channels of one pixel. w is [taps, channels].
#include integer_operands

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let vec4s = (u.n + 3) / 4;
  let number = group_number(group) * 64 + i32(lane);
  let pixel = number / vec4s;
  if (pixel >= u.m) { return; }
  let channel = number % vec4s * 4;
  let row = row_of(0, pixel);
  let columns = columns_of(0, channel);
  var sums = vec4i();
  var weights = channel;
  for (var z = 0; z < kernel().z; z++) {
    for (var y = 0; y < kernel().y; y++) {
      for (var x = 0; x < kernel().x; x++) {
        let start = index_of_tap(row, vec3i(x, y, z));
        if (start >= 0) {
          sums += (unpacked(word_of_x(start + channel)) - row.zero) * (unpacked(word_of_w(weights)) - columns.zeros);
        }
        weights += u.n;
      }
    }
  }
  finish(0, pixel, columns, sums);
}
