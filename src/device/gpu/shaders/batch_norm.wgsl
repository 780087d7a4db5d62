// Batch normalisation at inference: y = (x - mean) / sqrt(variance + epsilon) * scale + shift, by
// channel.

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let quad = group_number(group) * 64 + i32(lane);
  if (quad >= u.quads) { return; }
  let place = place_of(quad);
  let factor = read4_scale(place) * inverseSqrt(read4_variance(place) + u.epsilon);
  write4_y(place, (read4_x(place) - read4_mean(place)) * factor + read4_shift(place), count_at(place));
}
