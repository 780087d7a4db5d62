// The matmul of 4-bit weights with activations of 8 bits, or in three 8-bit digits, by integer dot
// products. Each chunk of 32 is summed exactly and then scaled in float32, so a row gives the same
// bits alone as in a tile.
//
// Whole tiles of four rows go to nbits_int8_tiles.c. Each other row unpacks the weights in
// registers, from two panels at once. A kernel's name gives the width of its sums, the activations'
// type and its tile, as in nbits4_acc32_i8_1x16.
#include <assert.h>

#include "core/threads.h"
#include "device/cpu/gemm/kernels/nbits_activations.h"

// A row is multiplied by two panels at once. They lie far apart, as memory serves two long streams
// faster than one or than short ones.
typedef struct {
  size_t block;                  // the place of the first panel's, among all
  size_t gap;                    // in blocks, to the second panel's
  const uint32_t *items, *words; // of the first panel's block, and of this chunk in it
  size_t items_gap;
} pair_place;

typedef f32x4 pair_totals[2][VECTORS];

// One chunk of both panels, which share the loads of A.
LN_INLINE void add_chunk(const bool SUMS_16_BITS, const int8_work *work, const chunk *a,
                         pair_place at, pair_totals totals) {
  const ln_nbits_matrix *b = &work->matmul->b;
  const uint32_t *words[] = {at.words, at.words + at.items_gap}, mask = work->mask;
  size_t steps = work->steps;
  LN_OPAQUE(a);
  LN_OPAQUE(steps);
  LN_EACH (p, 2) LN_OPAQUE(words[p]);
  i32x4 sums[2][VECTORS] = {0};
  LN_EACH (step, STEPS) {
    if (step && step % WORD_STEPS == 0 && step == steps) break;
    i32x4 factors = i32x4_load_splat(a->steps[step]);
    LN_EACH (p, 2) {
      LN_EACH (v, VECTORS) {
        u32x4 word = load_words(words[p] + step / WORD_STEPS * PANEL + 4 * v);
        sums[p][v] =
            multiply_add(SUMS_16_BITS, factors, unpack(word, step % WORD_STEPS, mask), sums[p][v]);
      }
    }
  }
  const f32x4 row_sum = f32x4_splat(a->sum), row_scale = f32x4_splat(a->scale);
  const f32x4 default_offset = f32x4_splat(-(float)work->default_zero);
  LN_EACH (p, 2) {
    f32x4 offsets[VECTORS] = {default_offset, default_offset};
    if (b->zeros || b->float_zeros) load_offsets(b, at.block + p * at.gap, offsets);
    LN_EACH (v, VECTORS) {
      f32x4 sum = f32x4_madd(offsets[v], row_sum, finish(SUMS_16_BITS, sums[p][v])) * row_scale;
      totals[p][v] = f32x4_madd(sum, load_scales(at.items + p * at.items_gap, v), totals[p][v]);
    }
  }
}

// The same for a row in digits, which leaves registers for one panel at a time. The loop over them
// is written out, because the CPU's prefetcher follows one stream for each load instruction.
LN_INLINE void add_digits(const bool SUMS_16_BITS, const int8_work *work, const chunk *a,
                          pair_place at, pair_totals totals) {
  const ln_nbits_matrix *b = &work->matmul->b;
  size_t steps = work->steps;
  LN_EACH (p, 2) {
    const uint32_t *words = at.words + p * at.items_gap;
    const chunk *digits[DIGITS];
    LN_EACH (d, DIGITS) {
      digits[d] = a + d;
      LN_OPAQUE(digits[d]);
    }
    LN_OPAQUE(steps);
    LN_OPAQUE(words);
    i32x4 sums[VECTORS][DIGITS] = {0};
    if (!SUMS_16_BITS) sums[0][0] = sums[1][0] = i32x4_load_splat(&a->start);
    LN_EACH (step, STEPS) {
      if (step && step % WORD_STEPS == 0 && step == steps) break;
      LN_EACH (v, VECTORS) {
        u32x4 weights = unpack(load_words(words + step / WORD_STEPS * PANEL + 4 * v),
                               step % WORD_STEPS, work->mask);
        LN_EACH (d, DIGITS)
          sums[v][d] = multiply_add(SUMS_16_BITS, i32x4_load_splat(digits[d]->steps[step]), weights,
                                    sums[v][d]);
      }
    }
    // The whole part of a zero point is taken off in integers, where nothing is lost if a weight
    // cancels it. The sum wraps on the way, but fits at the end.
    u32x4 centred[VECTORS];
    LN_EACH (v, VECTORS) {
      centred[v] = (u32x4)widen_sums(SUMS_16_BITS, sums[v][0]);
      if (SUMS_16_BITS) centred[v] += (u32x4)i32x4_load_splat(&a->start);
      LN_EACH (d, DIGITS - 1)
        centred[v] += (u32x4)widen_sums(SUMS_16_BITS, sums[v][d + 1]) << 8 * (d + 1);
    }
    f32x4 products[VECTORS];
    if (b->zeros || b->float_zeros) {
      const size_t block = at.block + p * at.gap;
      const u32x4 row_sum = (u32x4)i32x4_load_splat(&a[1].start);
      i32x4 zeros[VECTORS];
      f32x4 fractions[VECTORS];
      load_whole_zeros(b, block, zeros, fractions);
      LN_EACH (v, VECTORS) {
        products[v] =
            f32x4_from_i32((i32x4)(centred[v] + (u32x4)(work->default_zero - zeros[v]) * row_sum));
        if (b->float_zeros) products[v] -= fractions[v] * a->sum;
      }
    } else {
      LN_EACH (v, VECTORS) products[v] = f32x4_from_i32((i32x4)centred[v]);
    }
    LN_EACH (v, VECTORS) {
      totals[p][v] = f32x4_madd(products[v] * a->scale, load_scales(at.items + p * at.items_gap, v),
                                totals[p][v]);
    }
  }
}

// The two panels may be one.
LN_INLINE void multiply_row(const bool SUMS_16_BITS, const bool IN_DIGITS, const int8_work *shared,
                            size_t row, size_t first, size_t second) {
  // Copies, which the stores of the totals cannot change.
  const ln_nbits_matmul matmul = *shared->matmul;
  int8_work work = *shared;
  work.matmul = &matmul;
  const size_t blocks = matmul.b.blocks,
               size = ln_nbits_block_items(matmul.b.block_size, 4) * PANEL;
  pair_place at = {.block = first * blocks,
                   .gap = (second - first) * blocks,
                   .items = block_at(&matmul.b, first * blocks)};
  at.words = at.items + PANEL;
  at.items_gap = at.gap * size;
  pair_totals totals = {0};
  const chunk *a = first_chunk(&work, row);
  for (const chunk *end = a + work.chunks * TILE_ROWS; a < end; a += TILE_ROWS) {
    (IN_DIGITS ? add_digits : add_chunk)(SUMS_16_BITS, &work, a, at, totals);
    at.words += (size_t)CHUNK_WORDS * PANEL;
    if (at.words < at.items + size) continue;
    at.block++;
    at.items = at.words;
    at.words += PANEL;
  }
  LN_EACH (p, 2) {
    if (IN_DIGITS && work.residuals[row].count)
      ln_nbits_add_residuals(&shared->matmul->b, work.residuals + row, p ? second : first,
                             totals[p]);
    store_row(shared->matmul, row, p ? second : first, totals[p]);
  }
}

#define MICROKERNELS(name, sums_16_bits)                                                           \
  static LN_NOINLINE void name##_i8_1x16(const int8_work *work, size_t row, size_t first,          \
                                         size_t second) {                                          \
    multiply_row(sums_16_bits, false, work, row, first, second);                                   \
  }                                                                                                \
  static LN_NOINLINE void name##_i8x3_1x16(const int8_work *work, size_t row, size_t first,        \
                                           size_t second) {                                        \
    multiply_row(sums_16_bits, true, work, row, first, second);                                    \
  }
MICROKERNELS(nbits4_acc32, false)
MICROKERNELS(nbits4_acc16, WORD_STEPS == 2)

static void multiply_pairs(const void *context, size_t first_pair, size_t last_pair,
                           void *scratch) {
  const int8_work *work = context;
  const ln_nbits_matmul *matmul = work->matmul;
  const bool sums_16_bits = WORD_STEPS == 2 && work->sums_16_bits;
  const size_t begin = 2 * first_pair, end = ln_min(2 * last_pair, ln_ceil_div(matmul->b.n, PANEL));
  ln_nbits_multiply_tiles(work, begin, end, scratch);
  if (work->tiled_rows == matmul->m) return;
  void (*multiply)(const int8_work *, size_t, size_t, size_t) =
      sums_16_bits ? nbits4_acc16_i8_1x16 : nbits4_acc32_i8_1x16;
  if (HAS_DIGITS && work->residuals)
    multiply = sums_16_bits ? nbits4_acc16_i8x3_1x16 : nbits4_acc32_i8x3_1x16;
  const size_t half = ln_ceil_div(end - begin, 2);
  for (size_t panel = begin; panel < begin + half; panel++) {
    for (size_t row = work->tiled_rows; row < matmul->m; row++)
      multiply(work, row, panel, panel + half < end ? panel + half : panel);
  }
  finish_tile(matmul, work->tiled_rows, matmul->m, begin, end);
}

// Returns false if a row has more residuals than `items` can hold for it.
static bool prepare_rows(const int8_work *work, ln_residual *items) {
  const size_t k = work->matmul->b.k, rows = work->residuals ? work->matmul->m : 0;
  const size_t capacity = ln_residual_capacity(k);
  for (size_t row = 0; row < rows; row++) {
    work->residuals[row] =
        ln_residuals_for_row(items + row * capacity, work->matmul->a + row * k, k, DIGITS);
  }
  ln_nbits_quantize_rows(work);
  for (size_t row = 0; row < rows; row++) {
    if (work->residuals[row].count > capacity) return false;
  }
  return true;
}

bool ln_nbits_multiply_int8(const ln_nbits_matmul *matmul) {
  assert(matmul->b.bits == 4 && matmul->b.block_size >= CHUNK && !matmul->b.block_of);
  assert(matmul->may_quantize || (HAS_DIGITS && matmul->m <= LN_MOST_GEMV_ROWS));
  const ln_nbits_matrix *b = &matmul->b;
  const size_t m = matmul->m;
  const bool in_digits = HAS_DIGITS && !matmul->may_quantize;
  ln_residuals residuals[LN_MOST_GEMV_ROWS];
  int8_work work = {.matmul = matmul,
                    .chunks = ln_ceil_div(b->k, CHUNK),
                    .chunks_log = (unsigned)__builtin_ctzl(b->block_size / CHUNK),
                    .tiled_rows = b->float_zeros || in_digits ? 0 : m - m % TILE_ROWS,
                    .sums_16_bits = cpu_sums_in_16_bits(),
                    .residuals = in_digits ? residuals : NULL,
                    .mask = LARGEST_WEIGHT,
                    .default_zero = MIDDLE_WEIGHT,
                    .steps = STEPS};
  work.rows = ln_alloc(in_digits ? m * TILE_ROWS : ln_round_up(m, TILE_ROWS),
                       ln_size_mul(work.chunks, sizeof(chunk)));
  ln_residual *items = in_digits ? ln_alloc(m * ln_residual_capacity(b->k), sizeof *items) : NULL;
  bool done = work.rows && (items || !in_digits) && prepare_rows(&work, items);
  done = done &&
         ln_parallel_with_scratch(ln_ceil_div(b->n, (size_t)2 * PANEL), (uint64_t)(m + 1) * b->k,
                                  multiply_pairs, &work, ln_nbits_tile_scratch(&work));
  ln_free(items);
  ln_free(work.rows);
  return done;
}
