// The frame of a shader that reduces along lines; see device/gpu/lines.h. Each invocation summarises
// some of a line's quads, which are runs of four elements, and a tree in workgroup memory merges
// the summaries. A place is `near` along its line and `far` across the lines. The shader defines
//
//   Summary                               what some elements come to, as a vec4
//   nothing()                             that of no elements
//   summarize(place, quad)                that of the four from a place on, less any past the axis
//   merged(a, b)                          in either order
//   finish(share, summary)                given that of the whole line
//
// A line has `u.lanes` invocations, `u.lane_step` apart: few for a short one, so that a workgroup
// takes many. A line in several parts takes two dispatches, and the first only writes `summaries`.
#include divide

const WORKGROUP_SIZE = 256;
var<workgroup> exchange: array<Summary, WORKGROUP_SIZE>;

// An invocation's share of the work.
struct Share {
  line: i32,
  across: vec4i,
  lane: i32,
  invocation: i32,
  neighbour: i32, // the line's number within the workgroup
  // The quads of this part, of which a lane takes every `u.lanes`th. Past the last line, none.
  first: i32,
  end: i32,
  leads: bool, // true for one invocation of each line
}

fn unraveled(index: i32, dims: vec4i) -> vec4i {
  let x = divide(index, dims.x);
  if (x.quotient < dims.y) { return vec4i(x.remainder, x.quotient, 0, 0); }
  let y = divide(x.quotient, dims.y);
  let z = divide(y.quotient, dims.z);
  return vec4i(x.remainder, y.remainder, z.remainder, z.quotient);
}

// Most lines have one axis along them and one across. The other positions are then constant zeros,
// so that an address takes no division and few multiplications.
fn place_in(share: Share, quad: i32) -> Place {
#if AXES_ALONG
  return Place(unraveled(quad, u.dims.near) * vec4i(4, 1, 1, 1), share.across);
#else
  return Place(vec4i(4 * quad, 0, 0, 0), share.across);
#endif
}

fn position_across(line: i32) -> vec4i {
#if AXES_ACROSS
  return unraveled(line, u.dims.far);
#else
  return vec4i(line, 0, 0, 0);
#endif
}

// Which of the four from a place on lie within the first axis.
fn within_axis(place: Place) -> vec4<bool> { return vec4i(0, 1, 2, 3) < vec4i(count_in(place)); }

fn count_in(place: Place) -> i32 {
#if WHOLE_QUADS
  return 4;
#else
  return count_at(place);
#endif
}

// `values`, with `padding` for those that lie past the first axis.
fn padded(values: vec4f, place: Place, padding: f32) -> vec4f {
  return select(vec4f(padding), values, within_axis(place));
}

// Gives every lane the summary of all. The summaries lie lane by lane, so each round leaves a
// quarter of them at the front, and the waves that have none to merge skip it.
fn merged_over_lanes(own: Summary, share: Share) -> Summary {
  if (u.lanes == 1) { return own; }
  let neighbours = WORKGROUP_SIZE >> u32(u.lane_bits);
  let at = share.invocation;
  exchange[share.lane * neighbours + share.neighbour] = own;
  workgroupBarrier();
  var count = WORKGROUP_SIZE;
  if ((u.lane_bits & 1) != 0) {
    count /= 2;
    if (at < count) { exchange[at] = merged(exchange[at], exchange[at + count]); }
    workgroupBarrier();
  }
  while (count > neighbours) {
    count >>= 2u;
    if (at < count) {
      let four = array(exchange[at], exchange[at + count], exchange[at + 2 * count], exchange[at + 3 * count]);
      exchange[at] = merged(merged(four[0], four[1]), merged(four[2], four[3]));
    }
    workgroupBarrier();
  }
  let all = exchange[share.neighbour];
  workgroupBarrier();
  return all;
}

fn summarize_quad(share: Share, quad: i32) -> Summary { return summarize(place_in(share, quad), quad); }

// Four quads at a time while there are so many, so that their loads overlap.
fn summarize_share(share: Share) -> Summary {
  var summary = nothing();
  var quad = share.first + share.lane;
  for (; quad + 3 * u.lanes < share.end; quad += 4 * u.lanes) {
    var four = array<Summary, 4>();
#for i in 4
    four[i] = summarize_quad(share, quad + i * u.lanes);
#endfor
    summary = merged(summary, merged(merged(four[0], four[1]), merged(four[2], four[3])));
  }
  for (; quad < share.end; quad += u.lanes) { summary = merged(summary, summarize_quad(share, quad)); }
  return summary;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
#if summaries
  let by_parts = divide(group_number(group), u.parts);
#else
  let by_parts = Division(group_number(group), 0);
#endif
  if (by_parts.quotient >= u.groups) { return; }
  let part = by_parts.remainder;
  let invocation = i32(index);
  let lane_bits = u32(u.lane_bits);
  let neighbour_bits = 8u - lane_bits;
  let are_rows = u.lane_step == 1;
  let lane = select(invocation >> neighbour_bits, invocation & (u.lanes - 1), are_rows);
  let neighbour = select(invocation & (u.lane_step - 1), invocation >> lane_bits, are_rows);
  let line = (by_parts.quotient << neighbour_bits) + neighbour;
  let exists = line < u.lines;
  let first = part * u.part_quads;
  let share = Share(line, position_across(line), lane, invocation, neighbour, first,
                    select(0, min(u.quads, first + u.part_quads), exists),
                    exists && lane == 0 && part == 0);

  var summary = nothing();
#if summaries && !summaries_WRITTEN
  for (var other = lane; exists && other < u.summary_count; other += u.lanes) {
#if PREFIX_SUM
    if (select(other >= part, other <= part, u.is_reversed != 0)) { continue; }
#endif
    summary = merged(summary, bitcast<Summary>(load4_summaries((line * u.summary_count + other) * 4)));
  }
#elif summaries_WRITTEN || !PREFIX_SUM
  summary = summarize_share(share);
#endif
#if summaries || !PREFIX_SUM
  summary = merged_over_lanes(summary, share);
#endif

#if summaries_WRITTEN
  if (exists && lane == 0) { store4_summaries((line * u.parts + part) * 4, bitcast<vec4u>(summary), 4); }
#else
  finish(share, summary);
#endif
}
