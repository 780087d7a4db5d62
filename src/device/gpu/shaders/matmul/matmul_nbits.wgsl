// A block-quantised B, for matmul_blocks.wgsl: bit fields of BITS bits, column after column, with a
// scale and a zero point for each block of 2^u.block_log. They are dequantised in registers; see
// ln_nbits_job. Without a CODEBOOK or a list of blocks, a word's weights share their scale, and
// WHOLE_WORDS is set. The including shader makes column_of_b from quantized_column.

// Where a column starts in `b`, among the scales, and among zero points that are bit fields.
struct ColumnOfB { start: i32, first_scale: i32, first_zeros: i32 }

#if CODEBOOK
fn quantized_column(in_binding: i32, in_scales: i32) -> ColumnOfB { return ColumnOfB(in_binding * u.k, 0, 0); }

fn weight_at(column: ColumnOfB, k: i32) -> f32 {
  let at = column.start + k;
  let field = (load_b(at >> 1u) >> u32(4 - (at & 1) * 4)) & 15u;
  return load_codebook(i32(field)) * load_scales((u.first_column * u.k + at) >> u32(u.block_log));
}
#else
const FIELD = (1u << BITS) - 1u;
const PER_WORD = 32 / BITS;
const PER_BYTE = 8 / BITS;
// Centred weights are divided by HEADROOM, and scales multiplied, so that a sum of 64 products
// cannot overflow before it is scaled.
const HEADROOM_LOG = 6 + BITS;
const HEADROOM = f32(1 << HEADROOM_LOG);

// A column by its number among those that `b` holds, and among those that have scales.
fn quantized_column(in_binding: i32, in_scales: i32) -> ColumnOfB {
  return ColumnOfB(in_binding * u.column_words, in_scales * u.blocks, in_scales * ((u.blocks + PER_BYTE - 1) / PER_BYTE));
}

// The words that hold a block's scale and zero point.
struct Block { scale: u32, zero: u32 }

fn index_of_zero(column: ColumnOfB, block: i32) -> i32 {
#if zeros_FLOAT
  return column.first_scale + block;
#else
  return column.first_zeros + i32(u32(block) / PER_BYTE);
#endif
}

fn fetch_block(column: ColumnOfB, block: i32) -> Block {
#if zeros
  return Block(fetch_scales(column.first_scale + block), fetch_zeros(index_of_zero(column, block)));
#else
  return Block(fetch_scales(column.first_scale + block), 0);
#endif
}

fn scale_of(column: ColumnOfB, block: i32, stored: Block) -> f32 {
  return unpack_scales(stored.scale, column.first_scale + block);
}

// `centred` gives the four weights at the low end of a word, less their zero point, over HEADROOM.
#if zeros_FLOAT
fn zero_of(column: ColumnOfB, block: i32, stored: Block) -> f32 {
  return unpack_zeros(stored.zero, index_of_zero(column, block));
}

fn centred(word: u32, zero: f32) -> vec4f {
  return (vec4f((vec4u(word) >> (vec4u(0, 1, 2, 3) * BITS)) & vec4u(FIELD)) - zero) / HEADROOM;
}
#else
fn zero_of(column: ColumnOfB, block: i32, stored: Block) -> u32 {
#if zeros
  return (unpack_zeros(stored.zero, index_of_zero(column, block)) >> (u32(block) % PER_BYTE * BITS)) & FIELD;
#else
  return 1u << (BITS - 1);
#endif
}

// Converting an integer is slow on most GPUs. So a field stays where it is, as part of a float's
// mantissa, under the exponent that makes its lowest bit worth 1 / HEADROOM. The zero point is put
// into a float in the same way, and the difference of the two is exact.
const SHIFTS = vec4u(0, 1, 2, 3) * BITS / 16 * 16;
const POSITIONS = vec4u(0, 1, 2, 3) * BITS % 16;
const EXPONENTS = (vec4u(127 + 23 - HEADROOM_LOG) - POSITIONS) << vec4u(23);

fn centred(word: u32, zero: u32) -> vec4f {
  let fields = (vec4u(word) >> SHIFTS) & (vec4u(FIELD) << POSITIONS);
  return bitcast<vec4f>(fields | EXPONENTS) - bitcast<vec4f>((vec4u(zero) << POSITIONS) | EXPONENTS);
}
#endif

fn fetch_word(column: ColumnOfB, k: i32) -> u32 { return fetch_b(column.start + i32(u32(k) / PER_WORD)); }

// The four weights from k on.
fn dequantize(column: ColumnOfB, k: i32, block: i32, word: u32, stored: Block) -> vec4f {
  return centred(word >> (u32(k) % PER_WORD * BITS), zero_of(column, block, stored)) *
         (scale_of(column, block, stored) * HEADROOM);
}

#if !WHOLE_WORDS
fn weight_at(column: ColumnOfB, k: i32) -> f32 {
  let block = load_block_of(k);
  return dequantize(column, k, block, fetch_word(column, k), fetch_block(column, block)).x;
}
#endif
#endif

#if !WHOLE_WORDS
alias StoredB = vec4f;

fn fetch_from_b(column: ColumnOfB, k: i32) -> StoredB {
  return vec4f(weight_at(column, k), weight_at(column, k + 1), weight_at(column, k + 2), weight_at(column, k + 3));
}

fn decode_from_b(column: ColumnOfB, k: i32, stored: StoredB) -> vec4f { return stored; }
#elif !ROWS
struct StoredB { word: u32, block: Block }

fn fetch_from_b(column: ColumnOfB, k: i32) -> StoredB {
  return StoredB(fetch_word(column, k), fetch_block(column, k >> u32(u.block_log)));
}

fn decode_from_b(column: ColumnOfB, k: i32, stored: StoredB) -> vec4f {
  return dequantize(column, k, k >> u32(u.block_log), stored.word, stored.block);
}
#else
// The GEMV loads up to 16 bytes of each column at once, and scales their sum.
const UNIT = UNIT_WORDS * PER_WORD;

fn add_unit(sums: ptr<function, Sums>, rows: Rows, columns: Columns, k: i32) {
  let block = k >> u32(u.block_log);
  var words: array<vec4u, 4>;
  var blocks: array<Block, 4>;
#for i in 4
#if b_VECTORS
  words[i] = load4_b(columns[i].start + i32(u32(k) / PER_WORD));
#else
#for w in UNIT_WORDS
  words[i][w] = fetch_word(columns[i], k + w * PER_WORD);
#endfor
#endif
  blocks[i] = fetch_block(columns[i], block);
#endfor
  // Registers hold one row's part of A, whose loads then overlap those of the weights.
  var first_row: array<vec4f, UNIT / 4>;
#for part in UNIT / 4
  first_row[part] = load_from_a(rows[0], k + 4 * part);
#endfor
  var unscaled = Sums();
#for part in UNIT / 4
  var weights: mat4x4f;
#for i in 4
  weights[i] = centred(words[i][4 * part / PER_WORD] >> (4 * part % PER_WORD * BITS), zero_of(columns[i], block, blocks[i]));
#endfor
#for r in ROWS
  var a = first_row[part];
  if (r > 0) { a = load_from_a(rows[r], k + 4 * part); }
#if ENDS_WITHIN_UNIT
  a = first_of(a, u.k - k - 4 * part);
#endif
  unscaled[r] = add_row(unscaled[r], a, transpose(weights));
#endfor
#endfor
  var scales: vec4f;
#for i in 4
  scales[i] = scale_of(columns[i], block, blocks[i]) * HEADROOM;
#endfor
#for r in ROWS
  (*sums)[r] = fma(unscaled[r], scales, (*sums)[r]);
#endfor
}
#endif
