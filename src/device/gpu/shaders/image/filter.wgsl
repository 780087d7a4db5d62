// Pools and resampling along axes 1 to 3 of the walk. An invocation makes four outputs along axis 0,
// or a SINGLE one where that has no more. A SHARED window is divided among u.sharers invocations.
#include window

// The inputs of an output along each axis: `count` of them from `first` on, a dilation apart.
struct Span { first: vec3i, count: vec3i }

fn tap_distances() -> vec3i { return select(vec3i(1), dilations(), DILATED != 0); }

#if WEIGHTED || PICK
fn table_rows(output: vec3i) -> vec3i { return pads() + output * (2 + kernel()); }
fn look_up(at: vec3i) -> vec3u { return vec3u(load_table(at.x), load_table(at.y), load_table(at.z)); }

fn span_of(output: vec3i) -> Span {
  return Span(vec3i(look_up(table_rows(output))), vec3i(look_up(table_rows(output) + 1)));
}
#else
// How many taps lie within so many inputs.
fn taps_in(length: vec3i) -> vec3i {
#if DILATED
  return ceil_div(length, dilations());
#else
  return max(length, vec3i());
#endif
}

// The taps of the window at `start` that lie from 0 to `end`.
fn clip(start: vec3i, end: vec3i) -> Span {
  let skipped = taps_in(-start);
  let reached = min(taps_in(end - start), kernel());
  return Span(start + skipped * tap_distances(), max(reached - skipped, vec3i()));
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

fn term(at: i32, output: vec3i, tap: vec3i) -> vec4f {
  let x = vec4f(channels_at(at));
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

fn tap_numbered(number: i32, count: vec3i) -> vec3i {
  let line = divide(number, count.x);
  let plane = divide(line.quotient, count.y);
  return vec3i(line.remainder, plane.remainder, plane.quotient);
}

// The tap whose number is the sum of those of two others, with no division.
fn sum_with_carries(a: vec3i, b: vec3i, count: vec3i) -> vec3i {
  var sum = a + b;
  sum += select(vec3i(), vec3i(-count.x, 1, 0), sum.x >= count.x);
  return sum + select(vec3i(), vec3i(0, -count.y, 1), sum.y >= count.y);
}
#endif

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
  let lane = i32(index);
#if SHARED
  // Neighbouring lanes read neighbouring memory, whether that is along the window or across it.
  let sharer_bits = firstTrailingBit(u32(u.sharers));
  let width_bits = 8u - sharer_bits;
  let apart_bits = select(width_bits, 0u, SINGLE != 0);
  let share = (lane >> apart_bits) & (u.sharers - 1);
  let quad = (group_number(group) << width_bits) + select(lane & ((1 << width_bits) - 1), lane >> sharer_bits, SINGLE != 0);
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
  let steps = tap_distances() * u.x_strides.near.yzw;
#if SHARED
  // Four taps at a time, so that their loads overlap. Those past the last read the first instead.
  let taps = volume(span.count);
  let leap = tap_numbered(u.sharers, span.count);
  var tap = tap_numbered(share, span.count);
  for (var next = share; next < taps; next += 4 * u.sharers) {
    var four = mat4x4f();
#for i in 4
    let within = select(vec3i(), tap, next + i * u.sharers < taps);
    four[i] = term(first + dot(within, steps), output, within);
    tap = sum_with_carries(tap, leap, span.count);
#endfor
#for i in 4
    total = join(total, select(nothing(), four[i], next + i * u.sharers < taps));
#endfor
  }
  parts[lane] = total;
  for (var half = u.sharers >> 1u; half > 0; half >>= 1u) {
    workgroupBarrier();
    if (share < half) { parts[lane] = join(parts[lane], parts[lane + (half << apart_bits)]); }
  }
  if (share > 0 || quad >= u.quads) { return; }
  total = parts[lane];
#else
  for (var z = 0; z < span.count.z; z++) {
    var row = first + z * steps.z;
    for (var y = 0; y < span.count.y; y++) {
      var at = row;
      for (var x = 0; x < span.count.x; x++) {
        total = join(total, term(at, output, vec3i(x, y, z)));
        at += steps.x;
      }
      row += steps.y;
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
