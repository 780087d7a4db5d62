// A causal depthwise convolution with state. An invocation takes one position of the past followed
// by x. From `carried` on it makes a result, and from `length` on it also writes the next state.
#include divide
#include stages

// One channel of one sample: where it starts in x and in the past.
struct Series { x: i32, past: i32 }

fn series_of(sample: i32, channel: i32) -> Series {
  let place = Place(vec4i(0, channel, sample, 0), vec4i());
#if past
  return Series(index_x(place), index_past(place));
#else
  return Series(index_x(place), 0);
#endif
}

// Both are loaded, so that no branch keeps the loads of the taps from overlapping.
fn joined(series: Series, time: i32) -> f32 {
  var earlier = 0.0;
#if past
  earlier = load_past(series.past + max(min(time, u.carried - 1), 0) * u.past_strides.near.x);
#endif
  return select(earlier, load_x(series.x + max(time - u.carried, 0) * u.x_strides.near.x), time >= u.carried);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let item = group_number(group) * 64 + i32(lane);
  let times = u.carried + u.length;
  let channels_last = u.channels_last != 0;
  let inner = divide(item, select(times, u.channels, channels_last));
  let outer = divide(inner.quotient, select(u.channels, times, channels_last));
  let sample = outer.quotient;
  if (sample >= u.batch) { return; }
  let channel = select(outer.remainder, inner.remainder, channels_last);
  let time = select(inner.remainder, outer.remainder, channels_last);
  let series = series_of(sample, channel);
#if state
  if (time >= u.length) {
    let place = Place(vec4i(time - u.length, channel, sample, 0), vec4i());
    store_state(index_state(place), joined(series, time));
  }
#endif
#if y
  if (time < u.carried) { return; }
  var sum = 0.0;
#if bias
  sum = load_bias(channel);
#endif
  for (var first = 0; first < u.taps; first += 4) {
    let taps = min(first + vec4i(0, 1, 2, 3), vec4i(u.taps - 1));
    let weights = load_each_weights(channel * u.taps + taps);
    let at = time - u.carried + taps * u.dilation;
    let four = vec4f(joined(series, at.x), joined(series, at.y), joined(series, at.z), joined(series, at.w));
#for i in 4
    sum += select(0.0, weights[i] * four[i], first + i < u.taps);
#endfor
  }
  if (u.activated != 0) { sum = stage_swish(vec4f(sum), 1.0, 0.0).x; }
  store_y(index_y(Place(vec4i(time - u.carried, channel, sample, 0), vec4i())), sum);
#endif
}
