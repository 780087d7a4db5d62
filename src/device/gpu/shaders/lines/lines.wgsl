// The frame of a shader that works along lines; see device/gpu/lines.h. A place is `near` along its
// line and `far` across the lines. The shader defines
//
//   Summary                               what some elements come to, as a vec4
//   nothing()                             that of no elements
//   summarize(place, quad)                that of the four from a place on, less any past the axis
//   merged(a, b)
//   finish(share, summary)                given that of the whole line
//
// A line has `u.lanes` invocations, `u.lane_step` apart: few for a short one, so that a workgroup
// takes many. A line in several parts takes two dispatches, and the first only writes `summaries`.
#if SUBGROUPS
enable subgroups;
#endif

const WORKGROUP_SIZE = 256;
var<workgroup> exchange: array<Summary, WORKGROUP_SIZE>;

struct Share {
  line: i32,
  across: vec4i,
  lane: i32,
  invocation: i32,
  // The quads of this part, of which a lane takes every `u.lanes`th. Past the last line, none.
  first: i32,
  end: i32,
  leads: bool, // true for one invocation of each line
}

fn unraveled(index: i32, dims: vec4i) -> vec4i {
  if (index < dims.x) { return vec4i(index, 0, 0, 0); }
  let y = index / dims.x;
  let z = y / dims.y;
  let w = z / dims.z;
  return vec4i(index, y, z, w) - vec4i(y, z, w, 0) * dims;
}

fn place_in(share: Share, quad: i32) -> Place {
  return Place(unraveled(quad, u.dims.near) * vec4i(4, 1, 1, 1), share.across);
}

// `values`, with `padding` for those that lie past the first axis.
fn padded(values: vec4f, place: Place, padding: f32) -> vec4f {
  return select(vec4f(padding), values, vec4i(0, 1, 2, 3) < vec4i(count_at(place)));
}

// Gives every lane the summary of all.
fn merged_over_lanes(own: Summary, invocation: i32, subgroup_size: i32) -> Summary {
  var all = own;
  var distance = u.lane_step;
  let reach = u.lane_step * u.lanes;
#if SUBGROUPS
  for (; distance < min(reach, subgroup_size); distance *= 2) {
    all = merged(all, subgroupShuffleXor(all, u32(distance)));
  }
#endif
  for (; distance < reach; distance *= 8) {
    let span = min(reach, distance * 8);
    let first = invocation & ~(span - distance);
    exchange[invocation] = all;
    workgroupBarrier();
    all = exchange[first];
    for (var other = distance; other < span; other += distance) {
      all = merged(all, exchange[first + other]);
    }
    workgroupBarrier();
  }
  return all;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
#if SUBGROUPS
  @builtin(subgroup_size) subgroup_size: u32,
#endif
  @builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32
) {
#if !SUBGROUPS
  let subgroup_size = 1;
#endif
  let block = group_number(group) / u.parts;
  let part = group_number(group) % u.parts;
  if (block >= u.groups) { return; }
  let invocation = i32(index);
  let lane = invocation / u.lane_step % u.lanes;
  let line = block * (WORKGROUP_SIZE / u.lanes) +
             select(invocation % u.lane_step, invocation / u.lanes, u.lane_step == 1);
  let exists = line < u.lines;
  let part_quads = (u.quads + u.parts - 1) / u.parts;
  let first = part * part_quads;
  let share = Share(line, unraveled(line, u.dims.far), lane, invocation, first,
                    select(0, min(u.quads, first + part_quads), exists),
                    exists && lane == 0 && part == 0);

  var summary = nothing();
#if summaries_BITS32 && !summaries_WRITTEN
  for (var other = lane; exists && other < u.summary_count; other += u.lanes) {
#if RUNS
    if (select(other >= part, other <= part, u.is_reversed != 0)) { continue; }
#endif
    summary = merged(summary, bitcast<Summary>(load4_summaries((line * u.summary_count + other) * 4)));
  }
#elif summaries_WRITTEN || !RUNS
  for (var quad = first + lane; quad < share.end; quad += u.lanes) {
    summary = merged(summary, summarize(place_in(share, quad), quad));
  }
#endif
#if summaries_BITS32 || !RUNS
  summary = merged_over_lanes(summary, invocation, i32(subgroup_size));
#endif

#if summaries_WRITTEN
  if (exists && lane == 0) { store4_summaries((line * u.parts + part) * 4, bitcast<vec4u>(summary), 4); }
#else
  finish(share, summary);
#endif
}
