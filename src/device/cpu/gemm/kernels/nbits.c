// Chooses the kernel for a matmul with n-bit weights, and holds the two that compute in float32.
// One unpacks weights in registers for a few rows. The other dequantises a few panels at a time for
// the float32 GEMM. A vector holds one word of weights for each of four columns, so no kernel has
// to sum across lanes.
#include "device/cpu/gemm/kernels/nbits.h"

#include <assert.h>

#include "core/threads.h"
#include "device/cpu/gemm/kernels/nbits_activations.h"

typedef struct {
  const ln_nbits_matmul *matmul;
  void *rows; // of A, as a kernel wants them
  size_t row_bytes;
  // V8 would rebuild literal vectors at each use.
  uint32_t mask, exponent_bits;
  uint32_t masks[4]; // of the first four weights in a word, each with the exponent of its bias
  float biases[4];
} nbits_work;

// ---- A few rows of floats
//
// A weight becomes a float without a conversion: under the right exponent, its bits read as a power
// of two, the bias, plus the weight. One subtraction removes both the bias and the zero point,
// exactly. So a weight that equals its zero point adds nothing, however large its activation is.

// This many neighbouring weights are masked where they lie, without a shift.
LN_INLINE size_t span_of(size_t bits) { return bits == 8 ? 2 : 4; }

// Each block is its elements and then their sum, in a vector's room.
static LN_NOINLINE void prepare_floats(const ln_nbits_matrix *b, const float *a, float *prepared) {
  const f32x4 zero = f32x4_splat(0);
  for (size_t block = 0, at = 0; block < b->blocks; block++, prepared += 4) {
    f32x4 sum = zero;
    for (size_t end = at + b->block_size; at < end; at += 4, prepared += 4) {
      f32x4 values = at + 4 <= b->k ? f32x4_load(a + at) : zero;
      if (at < b->k && at + 4 > b->k) memcpy(&values, a + at, (b->k - at) * sizeof *a);
      sum += values;
      f32x4_store(prepared, values);
    }
    *prepared = f32x4_sum(sum);
  }
}

LN_INLINE void float_row(const size_t bits, const nbits_work *work, size_t row, size_t panel) {
  const ln_nbits_matrix matrix = work->matmul->b, *b = &matrix;
  const size_t span = span_of(bits), per_word = 32 / bits;
  const float *a = (const float *)((char *)work->rows + row * work->row_bytes);
  const uint32_t *words = block_at(b, panel * b->blocks);
  const u32x4 exponents = (u32x4)i32x4_splat((int32_t)work->exponent_bits);
  u32x4 masks[4];
  f32x4 centres[4][VECTORS], totals[VECTORS] = {0};
  LN_EACH (i, span) {
    masks[i] = (u32x4)i32x4_splat((int32_t)work->masks[i]);
    centres[i][0] = centres[i][1] = f32x4_splat(work->biases[i] + (float)(1 << (bits - 1)));
  }
  for (size_t index = panel * b->blocks, last = index + b->blocks; index < last; index++, a += 4) {
    f32x4 sums[2][VECTORS] = {0};
    if (b->zeros || b->float_zeros) {
      i32x4 zeros[VECTORS];
      f32x4 fractions[VECTORS];
      load_whole_zeros(b, index, zeros, fractions);
      LN_EACH (v, VECTORS) {
        if (b->float_zeros) sums[0][v] = fractions[v] * -a[b->block_size];
        const f32x4 zero = f32x4_from_i32(zeros[v]);
        LN_EACH (i, span) centres[i][v] = zero + work->biases[i];
      }
    }
    const uint32_t *block = words;
    words += PANEL;
    for (const float *end = a + b->block_size; a < end; a += per_word, words += PANEL) {
      u32x4 rest[VECTORS];
      LN_EACH (v, VECTORS) rest[v] = load_words(words + 4 * v);
      // Unrolled, this would run out of registers.
      for (size_t first = 0; first < per_word; first += span) {
        const u32x4 with_exponents[] = {rest[0] | exponents, rest[1] | exponents};
        LN_EACH (i, span) {
          const f32x4 factor = f32x4_splat(a[first + i]);
          LN_EACH (v, VECTORS) {
            f32x4 weights = (f32x4)(with_exponents[v] & masks[i]) - centres[i][v];
            sums[i % 2][v] = f32x4_madd(weights, factor, sums[i % 2][v]);
          }
        }
        LN_EACH (v, VECTORS) rest[v] >>= span * bits;
      }
    }
    LN_EACH (v, VECTORS)
      totals[v] = f32x4_madd(sums[0][v] + sums[1][v], load_scales(block, v), totals[v]);
  }
  store_row(work->matmul, row, panel, totals);
}

static LN_NOINLINE void nbits_f32_1x8(const nbits_work *work, size_t row, size_t panel) {
  switch (work->matmul->b.bits) {
    case 2: float_row(2, work, row, panel); break;
    case 4: float_row(4, work, row, panel); break;
    default: float_row(8, work, row, panel);
  }
}

static void float_task(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const nbits_work *work = context;
  for (size_t panel = begin; panel < end; panel++) {
    for (size_t row = 0; row < work->matmul->m; row++) nbits_f32_1x8(work, row, panel);
  }
  finish_tile(work->matmul, 0, work->matmul->m, begin, end);
}

LN_NOINLINE void ln_nbits_add_residuals(const ln_nbits_matrix *matrix,
                                        const ln_residuals *residuals, size_t panel,
                                        f32x4 totals[VECTORS]) {
  assert(residuals->count <= residuals->capacity);
  const ln_nbits_matrix b = *matrix;
  const u32x4 mask = (u32x4)i32x4_splat((1 << b.bits) - 1);
  const int block_log = __builtin_ctzl(b.block_size);
  f32x4 sums[VECTORS] = {0};
  for (const ln_residual *r = residuals->items, *end = r + residuals->count; r < end; r++) {
    const size_t block = panel * b.blocks + (r->index >> block_log);
    const size_t bit = (r->index & (b.block_size - 1)) * b.bits;
    const uint32_t *items = block_at(&b, block), *words = items + (1 + bit / 32) * PANEL;
    f32x4 offsets[VECTORS];
    load_offsets(&b, block, offsets);
    LN_EACH (v, VECTORS) {
      f32x4 weights = f32x4_from_i32((i32x4)(load_words(words + 4 * v) >> bit % 32 & mask));
      weights = (weights + offsets[v]) * load_scales(items, v);
      sums[v] = f32x4_madd(weights, f32x4_splat(r->value), sums[v]);
    }
  }
  LN_EACH (v, VECTORS) totals[v] += sums[v];
}

// ---- Many rows of floats: a few panels at a time are expanded for the float32 GEMM

// The commonest width has its shifts written out. Returns the first word after those expanded.
LN_INLINE const uint32_t *expand_4_bit_words(const uint32_t *words, size_t count, uint32_t mask,
                                             const f32x4 offsets[VECTORS],
                                             const f32x4 scales[VECTORS], float *expanded) {
  for (; count; count--, words += PANEL, expanded += 8 * PANEL) {
    LN_OPAQUE(words);
    LN_OPAQUE(expanded);
    const u32x4 packed[] = {load_words(words), load_words(words + 4)};
    LN_EACH (i, 8) {
      f32x4 weights[VECTORS];
      LN_EACH (v, VECTORS)
        weights[v] = (f32x4_from_i32((i32x4)(packed[v] >> 4 * i & mask)) + offsets[v]) * scales[v];
      f32x4_store_pair(expanded + i * PANEL, weights[0], weights[1]);
    }
  }
  return words;
}

static LN_NOINLINE void expand_panel(const nbits_work *work, size_t panel, float *expanded) {
  const ln_nbits_matrix *b = &work->matmul->b;
  const size_t bits = b->bits, per_word = 32 / bits, run = b->block_of ? 1 : b->block_size;
  const uint32_t *words = block_at(b, panel * b->blocks), mask = work->mask;
  u32x4 packed[VECTORS] = {0};
  for (size_t at = 0, block = 0; at < b->k; block++) {
    size_t index = panel * b->blocks + (b->block_of ? (size_t)b->block_of[at] : block);
    f32x4 offsets[VECTORS], scales[VECTORS];
    load_offsets(b, index, offsets);
    LN_EACH (v, VECTORS) scales[v] = load_scales(block_at(b, index), v);
    if (!(at & (b->block_size - 1))) words += PANEL;
    if (bits == 4 && run > 1 && at + run <= b->k) {
      words = expand_4_bit_words(words, run / 8, mask, offsets, scales, expanded);
      at += run;
      expanded += run * PANEL;
      continue;
    }
    for (size_t end = ln_min(at + run, b->k); at < end; at++, expanded += PANEL) {
      if (!(at & (per_word - 1))) {
        LN_EACH (v, VECTORS) packed[v] = load_words(words + 4 * v);
        words += PANEL;
      }
      LN_EACH (v, VECTORS) {
        f32x4 weights = f32x4_from_i32((i32x4)(packed[v] & mask));
        f32x4_store(expanded + 4 * v, (weights + offsets[v]) * scales[v]);
        packed[v] >>= bits;
      }
    }
  }
}

static void expand_panels(const void *context, size_t first, size_t count, float *to) {
  const nbits_work *work = context;
  for (size_t i = 0; i < count; i += PANEL) {
    expand_panel(work, (first + i) / PANEL, to + i * work->matmul->b.k);
  }
}

LN_NOINLINE void ln_expand_codebook(const ln_codebook_weights *weights, size_t at, size_t end,
                                    float *to) {
  assert(at % 2 == 0);
  while (at < end) {
    size_t block = at / weights->block_size, stop = ln_min(end, (block + 1) * weights->block_size);
    float values[16];
    LN_EACH (v, 4) {
      f32x4_store(values + 4 * v, f32x4_load(weights->codebook + 4 * v) * weights->scales[block]);
    }
    for (const uint8_t *indices = weights->indices + at / 2; at < stop; at += 2, to += 2) {
      uint8_t both = *indices++;
      to[0] = values[both >> 4];
      to[1] = values[both & 15];
    }
  }
}

const char *ln_nbits_multiply(const ln_nbits_matmul *matmul) {
  assert(matmul->m && matmul->b.k && matmul->b.n);
  assert(matmul->b.bits == 2 || matmul->b.bits == 4 || matmul->b.bits == 8);
  assert(matmul->b.block_size >= 16 && __builtin_popcountl(matmul->b.block_size) == 1);
  assert(!matmul->b.zeros || !matmul->b.float_zeros);
  const ln_nbits_matrix *b = &matmul->b;
  const bool has_chunks = b->bits == 4 && b->block_size >= CHUNK && !b->block_of;
  if (matmul->may_quantize && has_chunks)
    return ln_nbits_multiply_int8(matmul) ? "nbits-int8" : NULL;
  size_t m = matmul->m, panels = ln_ceil_div(b->n, PANEL);
  const bool has_few_rows = m <= LN_MOST_GEMV_ROWS && !b->block_of;
  if (HAS_DIGITS && has_few_rows && has_chunks) {
    if (ln_nbits_multiply_int8(matmul)) return "nbits-int24";
  } else if (has_few_rows && !b->float_zeros && ln_is_x86()) {
    if (ln_nbits_multiply_int16(matmul)) return "nbits-int16";
  }
  if (ln_failed()) return NULL;
  nbits_work work = {.matmul = matmul, .mask = (1U << b->bits) - 1, .exponent_bits = 0x7f800000};
  for (size_t i = 0; i < span_of(b->bits); i++) {
    const size_t shift = i * b->bits;
    work.biases[i] = (float)(1 << (23 - shift));
    work.masks[i] = work.mask << shift | (uint32_t)(127 + 23 - shift) << 23;
  }
  if (!has_few_rows || !ln_may_scale_after_sum(matmul->a, m * b->k)) {
    bool done = ln_multiply_slices(&(ln_sliced_matmul){.whole = {.m = m,
                                                                 .n = b->n,
                                                                 .k = b->k,
                                                                 .a = matmul->a,
                                                                 .a_stride = b->k,
                                                                 .c = matmul->c,
                                                                 .c_stride = b->n,
                                                                 .epilogue = matmul->epilogue},
                                                       .expand = expand_panels,
                                                       .context = &work,
                                                       .packs = true,
                                                       .expansion_cost = 2});
    return done ? "nbits-gemm" : NULL;
  }
  work.row_bytes = ln_size_mul(b->blocks, (b->block_size + 4) * sizeof(float));
  work.rows = ln_alloc(m, work.row_bytes);
  if (!work.rows) return NULL;
  for (size_t row = 0; row < m; row++) {
    prepare_floats(b, matmul->a + row * b->k, (float *)((char *)work.rows + row * work.row_bytes));
  }
  ln_parallel(panels, 2 * (uint64_t)m * b->k, float_task, &work);
  ln_free(work.rows);
  return "nbits-rows";
}
