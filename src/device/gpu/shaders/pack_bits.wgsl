// Packs rows of u.length integers, less u.lowest, into fields of BITS bits, the first in the lowest
// bits. A packed row is padded with zeros to u.bytes. Each invocation writes one word.

fn packed_byte(index: i32) -> u32 {
  const PER_BYTE = 8 / BITS;
  let row = index / u.bytes;
  let first = index % u.bytes * PER_BYTE;
  var byte = 0u;
  for (var i = 0; row < u.rows && i < min(PER_BYTE, u.length - first); i++) {
    byte |= u32(i32(load_x(row * u.length + first + i)) - u.lowest) << u32(i * BITS);
  }
  return byte;
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let at = 4 * (group_number(group) * 64 + i32(lane));
  if (at >= u.rows * u.bytes) { return; }
  store4_y(at, vec4u(packed_byte(at), packed_byte(at + 1), packed_byte(at + 2), packed_byte(at + 3)), 4);
}
