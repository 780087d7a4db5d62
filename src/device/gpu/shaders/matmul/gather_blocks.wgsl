// Gathers from a block-quantised table (ln_gather_blocks_job). An invocation dequantises one element,
// if that is among the u.bytes of the table that are bound, from u.first on.
const PER_BYTE = 8u / BITS;

fn field_of(byte: table_type, index: u32) -> f32 {
  if (BITS == 8) { return f32(byte); }
  return f32(extractBits(byte, index % PER_BYTE * BITS, BITS));
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let element = group_number(group) * 64 + i32(lane);
  if (element >= u.count) { return; }
  let pick = element / u.slice;
#if indices_BITS64
  let wide = load_indices(pick % u.picks);
#else
  let narrow = load_indices(pick % u.picks);
  let wide = vec2u(vec2i(narrow, narrow >> 31u));
#endif
  let index = i32(wide.x);
  if (i32(wide.y) != (index >> 31u) || index < -u.rows || index >= u.rows) {
    report(wide);
    return;
  }
  let picked = pick / u.picks * u.rows + select(index, index + u.rows, index < 0);
  let at = u32(picked * u.slice + element % u.slice);
  let byte = at / PER_BYTE - u32(u.first);
  if (byte >= u32(u.bytes)) { return; }

  let inner = u32(u.inner);
  let outer = at / inner / u32(u.length);
  let block = at / inner % u32(u.length) / u32(u.block_size);
  let blocks = u32((u.length - 1) / u.block_size + 1);
#if HAS_ZEROS
  // Each row of zero points that share bytes starts a byte.
  let zero_at = (outer * ((blocks + PER_BYTE - 1u) / PER_BYTE * PER_BYTE) + block) * inner + at % inner;
  let zero = field_of(load_zeros(i32(zero_at / PER_BYTE)), zero_at);
#else
  let zero = f32(u.zero);
#endif
  let scale = load_scales(i32((outer * blocks + block) * inner + at % inner));
  store_y(element, (field_of(load_table(i32(byte)), at) - zero) * scale);
}
