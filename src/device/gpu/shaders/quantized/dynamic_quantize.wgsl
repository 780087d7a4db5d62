// ln_dynamic_quantize_job. Every workgroup finds the range of `seen`, and quantises its part of x.
// For a large x, a dispatch that MEASURES comes first, and leaves the ends of each part to be seen.
#include exact_rounding

const INVOCATIONS = 256;
// The sizes of the lowest and the highest number, as bits, which are in the same order.
var<workgroup> ends: array<atomic<u32>, 2>;

fn largest(x: vec4u) -> u32 { return max(max(x.x, x.y), max(x.z, x.w)); }

fn find_range(lane: u32, start: i32, step: i32) -> vec2f {
  var below = vec4u();
  var above = vec4u();
  // Four loads are under way at once.
  let last = (u.seen_count - 1) & ~3;
  for (var first = start; first < u.seen_count; first += 4 * step) {
    var loaded: array<vec4u, 4>;
#for i in 4
    loaded[i] = load4_seen(min(first + i * step, last));
#endfor
#for i in 4
    let size = loaded[i] & vec4u(0x7fffffffu);
    let counts = (size <= vec4u(0x7f800000u)) & (vec4i(0, 1, 2, 3) < vec4i(u.seen_count - first - i * step));
    below = max(below, select(vec4u(), size, counts & (loaded[i] != size)));
    above = max(above, select(vec4u(), size, counts & (loaded[i] == size)));
#endfor
  }
  atomicMax(&ends[0], largest(below));
  atomicMax(&ends[1], largest(above));
  workgroupBarrier();
  return bitcast<vec2f>(vec2u(atomicLoad(&ends[0]) | 0x80000000u, atomicLoad(&ends[1])));
}

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let start = 4 * (group_number(group) * INVOCATIONS + i32(lane));
  let step = 4 * INVOCATIONS * u.workgroups;
#if MEASURES
  let range = find_range(lane, start, step);
  if (lane < 2u) { store_y(2 * group_number(group) + i32(lane), range[lane]); }
#else
  let range = find_range(lane, 4 * i32(lane), 4 * INVOCATIONS);
  let scale = select(divided(range.y - range.x, 255.0), 1.0, range.x == range.y);
  let zero = levels_of(vec4f(-divided(range.x, scale)), vec4i(), 0, 255);
  if (start == 0) {
    store_scale(0, scale);
    store4_zero(0, vec4u(zero), 1);
  }
  for (var at = start; at < u.count; at += step) {
    store4_y(at, vec4u(levels_of(divided4(load4_x(at), vec4f(scale)), zero, 0, 255)), 4);
  }
#endif
}
