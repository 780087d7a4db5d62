// A causal depthwise convolution with state. An invocation takes one position of the past followed
// by x. From `carried` on it makes a result, and from `length` on it also writes the next state.
#include stages

fn joined(sample: i32, channel: i32, time: i32) -> f32 {
  if (time >= u.carried) { return read_x(Place(vec4i(time - u.carried, channel, sample, 0), vec4i())); }
#if past
  return read_past(Place(vec4i(time, channel, sample, 0), vec4i()));
#else
  return 0.0;
#endif
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let item = group_number(group) * 64 + i32(lane);
  let times = u.carried + u.length;
  let sample = item / times / u.channels;
  if (sample >= u.batch) { return; }
  let channel = select(item / times, item, u.channels_last != 0) % u.channels;
  let time = select(item, item / u.channels, u.channels_last != 0) % times;
#if state
  if (time >= u.length) {
    let place = Place(vec4i(time - u.length, channel, sample, 0), vec4i());
    store_state(index_state(place), joined(sample, channel, time));
  }
#endif
#if y
  if (time < u.carried) { return; }
  var sum = 0.0;
#if bias
  sum = load_bias(channel);
#endif
  for (var tap = 0; tap < u.taps; tap++) {
    sum += load_weights(channel * u.taps + tap) * joined(sample, channel, time - u.carried + tap * u.dilation);
  }
  if (u.activated != 0) { sum = stage_swish(vec4f(sum), 1.0, 0.0).x; }
  store_y(index_y(Place(vec4i(time - u.carried, channel, sample, 0), vec4i())), sum);
#endif
}
