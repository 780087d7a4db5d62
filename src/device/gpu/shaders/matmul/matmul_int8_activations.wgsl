// The `main` of a 4-bit matmul at accuracy_level 4, on packed int8 dot products (DP4A). `a` and
// `a_scales` come from quantize_activations.wgsl. The tiling is that of matmul_tiles.wgsl, in steps
// of two blocks of 32. Weights are widened to centred bytes on their way into workgroup memory, and
// each block's integer sum is scaled and added to a float32 one.
#include byte_dots
#include tile_position

const TILE = 64;
const ROWS_EACH = 8;
const ACROSS = TILE / 4;
const DOWN = TILE / ROWS_EACH;
// For each of a step's two blocks, A's rows and then B's columns, of which an invocation's four lie
// ACROSS apart. The units have all the first halves of a block before the second.
const LINES = 2 * TILE;
var<workgroup> units: array<vec4u, 2 * 2 * LINES>;
var<workgroup> block_scales: array<f32, 2 * LINES>;

// Sixteen 4-bit weights as signed bytes. Setting each byte's top bit keeps borrows within it.
fn widened(words: vec2u, zero: u32) -> vec4u {
  let fields = (words.xxyy >> vec4u(0, 4, 0, 4)) & vec4u(0x0f0f0f0fu);
  return (fields + (0x80808080u - zero * 0x01010101u)) ^ vec4u(0x80808080u);
}

@compute @workgroup_size(ACROSS * DOWN)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let tile = tile_of(group);
  if (tile.batch > 0) { return; }
  let top = tile.down * TILE;
  let left = tile.across * TILE;
  let x = lane % ACROSS;
  let y = lane / ACROSS;

  // Each invocation brings one block of a row and one of a column into workgroup memory.
  let line = lane % TILE;
  let own_block = lane / TILE;
  let row = min(top + i32(line), u.m - 1);
  let column = column_of_b(0, min(left + i32(line % ACROSS * 4 + line / ACROSS), u.n - 1));
  let unit_writes = own_block * (2 * LINES) + line;
  let scale_writes = own_block * LINES + line;

  var sums: array<vec4f, ROWS_EACH>;
  for (var k = 0; ; k += 64) {
    let own_k = min(k + 32 * i32(own_block), u.k - 32);
    let block = own_k >> u32(u.block_log);
    let first = (own_k >> 5u) * u.m;
    let next_a = array(load4_a(4 * (2 * first + row)), load4_a(4 * (2 * first + u.m + row)));
    let next_a_scale = load_a_scales(first + row);
    let next_b = load4_b(column.start + (own_k >> 3u));
    let next_block = fetch_block(column, block);

    // This never runs; see matmul_tiles.wgsl.
    if (u.m < 0) {
      units[0] = next_a[0];
      units[1] = next_a[1];
      units[2] = widened(next_b.xw, next_block.zero);
      block_scales[0] = next_a_scale * scale_of(column, block, next_block);
    }

#for part in 2
    if (k > 0 && k + (part - 2) * 32 < u.k) {
      const AT = 2 * part * LINES;
      var b: array<Units, 2>;
      var b_scales: vec4f;
#for i in 4
      b[0][i] = units[x + (AT + TILE + i * ACROSS)];
      b[1][i] = units[x + (AT + LINES + TILE + i * ACROSS)];
      b_scales[i] = block_scales[x + (part * LINES + TILE + i * ACROSS)];
#endfor
      // Each row is read while the one before it is multiplied.
      var a = array(units[y + AT], units[y + (AT + LINES)]);
#for r in ROWS_EACH
      const NEXT = AT + (r + 1) % ROWS_EACH * DOWN;
      let a_scale = block_scales[y + (part * LINES + r * DOWN)];
      let next = array(units[y + NEXT], units[y + (NEXT + LINES)]);
      let dots = add_dots(add_dots(vec4i(), a[0], b[0]), a[1], b[1]);
      sums[r] = fma(vec4f(dots) * b_scales, vec4f(a_scale), sums[r]);
      a = next;
#endfor
    }
#endfor
    if (k >= u.k) { break; }

    workgroupBarrier();
    let zero = zero_of(column, block, next_block);
    units[unit_writes] = next_a[0];
    units[unit_writes + LINES] = next_a[1];
    units[unit_writes + TILE] = widened(next_b.xy, zero);
    units[unit_writes + (LINES + TILE)] = widened(next_b.zw, zero);
    block_scales[scale_writes] = next_a_scale;
    block_scales[scale_writes + TILE] = scale_of(column, block, next_block);
    workgroupBarrier();
  }

  if (left + 4 * i32(x) >= u.n) { return; }
#for r in ROWS_EACH
  if (top + i32(y) + r * DOWN >= u.m) { return; }
  finish(0, top + i32(y) + r * DOWN, left + 4 * i32(x), sums[r]);
#endfor
}
