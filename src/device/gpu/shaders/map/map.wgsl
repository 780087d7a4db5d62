// y = a function of a, b and c, broadcast. A flag names its kind; see device/jobs/map.h.
#if SELECT
fn mapped(a: a_type4, b: b_type4, c: c_type4) -> y_type4 {
  return y_type4(select(c[0], b[0], a[0] != 0u), select(c[1], b[1], a[1] != 0u),
                 select(c[2], b[2], a[2] != 0u), select(c[3], b[3], a[3] != 0u));
}
#elif LOGIC
fn mapped(a: vec4u, b: vec4u, count: i32) -> vec4u { return (vec4u(u32(u.cases)) >> (a + b)) & vec4u(1u); }
#elif a_FLOAT
#include map_floats
#else
#include map_integers
#endif

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
  let a = read4_a(place);
  let count = count_at(place);
#if SELECT
  write4_y(place, mapped(a, read4_b(place), read4_c(place)), count);
#elif b_STRIDED
  write4_y(place, mapped(a, read4_b(place), count), count);
#else
  write4_y(place, mapped(a, a, count), count);
#endif
}
