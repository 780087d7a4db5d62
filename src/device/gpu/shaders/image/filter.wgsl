// Pools and resampling along axes 1 to 3 of the walk. An invocation makes four outputs along axis 0,
// or a SINGLE one where that has no more. A SHARED window is divided among u.sharers invocations.
#include window

// The inputs of an output along each axis: `count` of them from `first` on, a dilation apart.
struct Span { first: vec3i, count: vec3i }

#if WEIGHTED || PICK
fn table_rows(output: vec3i) -> vec3i { return pads() + output * (2 + kernel()); }
fn look_up(at: vec3i) -> vec3u { return vec3u(load_table(at.x), load_table(at.y), load_table(at.z)); }

fn span_of(output: vec3i) -> Span {
  return Span(vec3i(look_up(table_rows(output))), vec3i(look_up(table_rows(output) + 1)));
}
#else
// The taps of the window at `start` that lie from 0 to `end`.
fn clip(start: vec3i, end: vec3i) -> Span {
  let skipped = ceil_div(-start, dilations());
  let reached = min(ceil_div(end - start, dilations()), kernel());
  return Span(start + skipped * dilations(), max(reached - skipped, vec3i()));
}

fn span_of(output: vec3i) -> Span { return clip(output * strides() - pads(), inputs()); }
#endif

#if !PICK
fn nothing() -> vec4f {
#if MAXIMUM
  return vec4f(-infinity());
#else
  return vec4f();
#endif
}

fn join(a: vec4f, b: vec4f) -> vec4f {
#if MAXIMUM
  return select(a, b, (b > a) & !are_nan(b));
#elif NORM
  // Powers of the numbers themselves could overflow.
  let large = max(a, b);
  let ratio = min(a, b) / large;
  var scale = pow(1.0 + pow(ratio, vec4f(u.number)), vec4f(1.0 / u.number));
  if (u.number == 2.0) { scale = sqrt(1.0 + ratio * ratio); }
  let is_finite = max(bitcast<vec4u>(a), bitcast<vec4u>(b)) < vec4u(0x7f800000u);
  return select(a + b, large * scale, is_finite & (ratio > vec4f()) & vec4(u.number != 1.0));
#else
  return a + b;
#endif
}

fn term(first: i32, output: vec3i, tap: vec3i) -> vec4f {
  let x = vec4f(channels_at(first + pixel_offset(tap * dilations())));
#if WEIGHTED
  let weights = bitcast<vec3f>(look_up(table_rows(output) + 2 + tap));
  return x * (weights.x * weights.y * weights.z);
#elif NORM
  return abs(x);
#else
  return x;
#endif
}

fn finish(total: vec4f, output: vec3i, span: Span) -> y_type4 {
  var y = total;
#if MEAN
  var counted = span.count;
  if (u.counts_padding != 0) {
    // As plan_axis in device/cpu/image/pool.c has it.
    let padded = clip(output * strides(), pads() + inputs() + end_pads());
    counted = select(padded.count, kernel(), dilations() > vec3i(1));
  }
  let divisors = vec3f(max(counted, vec3i(1)));
  y /= divisors.x * divisors.y * divisors.z;
#endif
#if y_SIGNED
  y = round(clamp(y, vec4f(-128.0), vec4f(127.0)));
#elif !y_FLOAT
  y = round(clamp(y, vec4f(), vec4f(255.0)));
#endif
  return y_type4(y);
}
#endif

#if SHARED
var<workgroup> parts: array<vec4f, 256>;
#endif

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let lane = i32(index);
#if SHARED
  // Neighbouring lanes read neighbouring memory, whether that is along the window or across it.
  let width = 256 / u.sharers;
  let apart = select(width, 1, SINGLE != 0);
  let share = lane / apart % u.sharers;
  let quad = group_number(group) * width + select(lane % width, lane / u.sharers, SINGLE != 0);
#else
  let quad = group_number(group) * 256 + lane;
  if (quad >= u.quads) { return; }
#endif
  let place = place_of(min(quad, u.quads - 1));
  let output = place.near.yzw;
  let span = span_of(output);
  let first = index_x(Place(vec4i(place.near.x, span.first), place.far));
#if PICK
  var y = channels_at(first);
#else
  var total = nothing();
#if SHARED
  for (var tap = share; tap < volume(span.count); tap += u.sharers) {
    total = join(total, term(first, output, unravel(tap, span.count).xyz));
  }
  parts[lane] = total;
  for (var half = u.sharers / 2; half > 0; half /= 2) {
    workgroupBarrier();
    if (share < half) { parts[lane] = join(parts[lane], parts[lane + half * apart]); }
  }
  if (share > 0 || quad >= u.quads) { return; }
  total = parts[lane];
#else
  for (var z = 0; z < span.count.z; z++) {
    for (var y = 0; y < span.count.y; y++) {
      for (var x = 0; x < span.count.x; x++) { total = join(total, term(first, output, vec3i(x, y, z))); }
    }
  }
#endif
  var y = finish(total, output, span);
#endif
#if y_FLOAT && PICK || y_FLOAT && WEIGHTED
  if (volume(span.count) == 0) { y = vec4f(u.number); }
#endif
  write4_y(place, y, count_at(place));
}
