// The B of matmul.wgsl as quantised values of BITS bits, column after column, with a scale for each
// block of 2^u.block_log. They are unpacked in registers; see ln_nbits_job.

fn matrix_of_b(batch: i32) -> i32 { return 0; }

#if CODEBOOK
fn weight_at(k: i32, column: i32) -> f32 {
  let at = column * u.k + k;
  let code = (load_b(at / 2) >> u32(4 - (at & 1) * 4)) & 15u;
  return load_codebook(i32(code)) * load_scales((u.first_column * u.k + at) >> u32(u.block_log));
}
#else
const FIELD = (1u << BITS) - 1u;

// Centred weights are divided by this, and scales multiplied, so that a sum of sixteen products
// cannot overflow before it is scaled.
const HEADROOM = f32(16 << BITS);

fn scale_of(column: i32, block: i32) -> f32 {
  return load_scales((u.first_column + column) * u.blocks + block) * HEADROOM;
}

// The fields of four weights, less their zero point.
#if zeros_FLOAT
fn zero_of(column: i32, block: i32) -> f32 {
  return load_zeros((u.first_column + column) * u.blocks + block);
}

fn centred(fields: vec4u, zero: f32) -> vec4f { return (vec4f(fields) - zero) / HEADROOM; }
#else
// Under these bits, a small integer reads as itself plus 2^23, over HEADROOM. Converting it would
// be slower.
const WHOLE = u32(127 + 23 - 4 - BITS) << 23u;

fn zero_of(column: i32, block: i32) -> f32 {
#if zeros_BITS8
  const PER_BYTE = 8 / BITS;
  let row = (u.first_column + column) * ((u.blocks + PER_BYTE - 1) / PER_BYTE);
  let byte = load_zeros(row + block / PER_BYTE);
  return bitcast<f32>(WHOLE | ((byte >> u32(block % PER_BYTE * BITS)) & FIELD));
#else
  return bitcast<f32>(WHOLE | (1u << (BITS - 1)));
#endif
}

fn centred(fields: vec4u, zero: f32) -> vec4f { return bitcast<vec4f>(fields | vec4u(WHOLE)) - zero; }
#endif

// Sixteen weights, which share a block, are one load. Those that hold weight k:
fn unit_at(k: i32, column: i32) -> vec4u {
  let at = ((column * u.blocks) << u32(u.block_log - 4)) + (k >> 4u);
#if b_BITS64
  return load_b(at).xyxy;
#elif WIDE_FIELDS
  return load4_b(4 * at);
#else
  return vec4u(load_b(at));
#endif
}

fn fields_of(unit: vec4u, quad: u32) -> vec4u {
  let bit = quad * 4u * BITS;
  return (vec4u(unit[bit / 32u] >> (bit % 32u)) >> (vec4u(0, 1, 2, 3) * BITS)) & vec4u(FIELD);
}

fn quad_in_block(k: i32, column: i32, block: i32) -> vec4f {
  let fields = fields_of(unit_at(k, column), u32(k) / 4u % 4u);
  return centred(fields, zero_of(column, block)) * scale_of(column, block);
}

#if !WHOLE_WORDS
fn weight_at(k: i32, column: i32) -> f32 { return quad_in_block(k, column, load_block_of(k))[k & 3]; }
#endif
#endif

fn quad_of_b(matrix: i32, k: i32, column: i32) -> vec4f {
#if WHOLE_WORDS
  return quad_in_block(k, column, k >> u32(u.block_log));
#else
  return vec4f(weight_at(k, column), weight_at(k + 1, column), weight_at(k + 2, column),
               weight_at(k + 3, column));
#endif
}

#if ROWS && WHOLE_WORDS
const UNIT = 16;

fn add_unit(sums: ptr<function, Sums>, rows: Rows, matrix: i32, k: i32, first: i32) {
  let block = k >> u32(u.block_log);
  let columns = min(first + vec4i(0, 1, 2, 3), vec4i(u.n - 1));
  var units: array<vec4u, 4>;
  var zeros: vec4f;
  var scales: vec4f;
  for (var i = 0; i < 4; i++) {
    units[i] = unit_at(k, columns[i]);
    zeros[i] = zero_of(columns[i], block);
    scales[i] = scale_of(columns[i], block);
  }
  var unscaled = Sums();
  for (var quad = 0u; quad < 4u; quad++) {
    var weights: mat4x4f;
    for (var i = 0; i < 4; i++) { weights[i] = centred(fields_of(units[i], quad), zeros[i]); }
    let at = k + 4 * i32(quad);
    for (var r = 0; r < ROWS; r++) {
      unscaled[r] = add_row(unscaled[r], within_k(quad_of_a(rows[r], at), at), transpose(weights));
    }
  }
  for (var r = 0; r < ROWS; r++) { (*sums)[r] = fma(unscaled[r], scales, (*sums)[r]); }
}
#endif
