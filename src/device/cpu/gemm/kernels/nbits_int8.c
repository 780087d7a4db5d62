// The matmul of 4-bit weights with activations of 8 bits, or in three 8-bit digits, by integer dot
// products. Each chunk of 32 is summed exactly and then scaled in float32, so a row gives the same
// bits alone as in a tile.
//
// A single row unpacks the weights in registers, from two panels at once. Tiles of four rows share
// one or two panels that have been unpacked into bytes in cache. A kernel's name gives the width of
// its sums, the activations' type and its tile, as in nbits4_acc32_i8_4x8.
#include <assert.h>

#include "core/threads.h"
#include "device/cpu/gemm/kernels/nbits_activations.h"
#include "device/cpu/vector/kernels/registers.h"

// ---- One row, from the weights as they lie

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

// ---- Tiles of rows, from a panel that is unpacked once for many of them

// One chunk of a panel. Each weight is less its zero point and plus LARGEST_WEIGHT, which keeps it
// positive.
typedef struct {
  u32x4 steps[STEPS][VECTORS];
  f32x4 scales[VECTORS];
} unpacked_chunk;

static LN_NOINLINE void unpack_panel(const int8_work *work, size_t panel, unpacked_chunk *to) {
  const ln_nbits_matrix b = work->matmul->b;
  const size_t chunks = work->chunks, chunks_log = work->chunks_log;
  const uint32_t mask = work->mask;
  const u32x4 default_raises = (mask - (u32x4)i32x4_splat(work->default_zero)) * 0x11111111;
  for (size_t at = 0; at < chunks; at++, to++) {
    size_t block = panel * b.blocks + (at >> chunks_log);
    size_t first_word = (1 + (at & (b.block_size / CHUNK - 1)) * CHUNK_WORDS) * PANEL;
    const uint32_t *items = block_at(&b, block), *words = items + first_word;
    LN_OPAQUE(to);
    LN_OPAQUE(words);
    LN_EACH (v, VECTORS) {
      u32x4 raises = default_raises;
      if (b.zeros) {
        LN_EACH (i, 4) raises[i] = b.zeros[block * PANEL + 4 * v + i];
        raises = (mask - raises) * 0x11111111;
      }
      LN_EACH (step, STEPS) {
        u32x4 word = load_words(words + step / WORD_STEPS * PANEL + 4 * v);
        to->steps[step][v] =
            unpack(word, step % WORD_STEPS, mask) + unpack(raises, step % WORD_STEPS, mask);
      }
      to->scales[v] = load_scales(items, v);
    }
  }
}

typedef f32x4 tile_totals[TILE_ROWS][VECTORS];

// The registers go to a chunk's sums, so the totals stay in memory. Testing for the end after each
// step keeps the compilers from mixing the steps, which would spill. With two panels there are
// registers to load four steps of A at once.
LN_INLINE void multiply_tile(const bool SUMS_16_BITS, const size_t PANELS, const int8_work *work,
                             const chunk *first, const unpacked_chunk *unpacked,
                             tile_totals *totals) {
  size_t steps = work->steps;
  const unpacked_chunk *b[] = {unpacked, unpacked + work->chunks};
  for (const unpacked_chunk *end = b[1]; b[0] < end; first += TILE_ROWS) {
    // V8 spends an instruction on each offset of a repeated word, unless the rows share it.
    const chunk *a[TILE_ROWS];
    LN_EACH (r, TILE_ROWS) {
      a[r] = first + r;
      LN_OPAQUE(a[r]);
    }
    LN_OPAQUE(totals);
    LN_OPAQUE(steps);
    i32x4 sums[TILE_ROWS][2 * VECTORS], fours[TILE_ROWS];
    LN_EACH (r, TILE_ROWS) {
      const i32x4 start = i32x4_load_splat(&a[r]->start);
      LN_EACH (v, PANELS * VECTORS) sums[r][v] = start;
    }
    LN_EACH (step, STEPS) {
      if (step && step == steps) break;
      LN_EACH (p, PANELS) LN_OPAQUE(b[p]);
      u32x4 weights[2 * VECTORS];
      LN_EACH (v, PANELS * VECTORS) weights[v] = b[v / VECTORS]->steps[step][v % VECTORS];
      LN_EACH (r, TILE_ROWS) {
        if (PANELS == 2 && step % 4 == 0) fours[r] = (i32x4)u8x16_load(a[r]->steps[step]);
        const i32x4 factors = PANELS == 2 ? i32x4_splat_lane(fours[r], step % 4)
                                          : i32x4_load_splat(a[r]->steps[step]);
        LN_EACH (v, PANELS * VECTORS)
          sums[r][v] = multiply_add(SUMS_16_BITS, factors, weights[v], sums[r][v]);
      }
    }
    LN_EACH (p, PANELS) LN_OPAQUE(b[p]);
    f32x4 scales[2 * VECTORS];
    LN_EACH (v, PANELS * VECTORS) scales[v] = b[v / VECTORS]->scales[v % VECTORS];
    LN_EACH (r, TILE_ROWS) {
      const f32x4 scale = f32x4_splat(a[r]->scale);
      LN_EACH (p, PANELS) {
        f32x4 pair[VECTORS];
        LN_EACH (v, VECTORS) {
          const f32x4 sum = finish(SUMS_16_BITS, sums[r][p * VECTORS + v]);
          pair[v] = f32x4_madd(sum * scale, scales[p * VECTORS + v], totals[p][r][v]);
        }
        f32x4_store_pair(totals[p][r], pair[0], pair[1]);
      }
    }
    LN_EACH (p, PANELS) b[p]++;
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
  }                                                                                                \
  static LN_NOINLINE void name##_i8_4x8(const int8_work *work, const chunk *a,                     \
                                        const unpacked_chunk *b, tile_totals *totals) {            \
    multiply_tile(sums_16_bits, 1, work, a, b, totals);                                            \
  }
MICROKERNELS(nbits4_acc32, false)
MICROKERNELS(nbits4_acc16, WORD_STEPS == 2)

#ifdef LN_HAS_WIDE_TILES
static LN_NOINLINE void nbits4_acc32_i8_4x16(const int8_work *work, const chunk *a,
                                             const unpacked_chunk *b, tile_totals *totals) {
  multiply_tile(false, 2, work, a, b, totals);
}
#endif

// Rows [first, last) with one panel or two of the `most` from `panel` on. Returns how many. Between
// many tiles, the next panels are fetched a little at a time, which memory can do beside
// arithmetic.
static size_t multiply_panels(const int8_work *work, size_t first, size_t last, size_t panel,
                              size_t most, unpacked_chunk *unpacked) {
  enum { MANY_TILES = 10 };
  const ln_nbits_matrix *b = &work->matmul->b;
  const bool sums_16_bits = WORD_STEPS == 2 && work->sums_16_bits;
  void (*multiply)(const int8_work *, const chunk *, const unpacked_chunk *, tile_totals *) =
      sums_16_bits ? nbits4_acc16_i8_4x8 : nbits4_acc32_i8_4x8;
  size_t count = 1;
#ifdef LN_HAS_WIDE_TILES
  if (ln_probe_registers((last - first) * b->k) != LN_REGISTERS_USUAL && !sums_16_bits &&
      most > 1) {
    multiply = nbits4_acc32_i8_4x16;
    count = 2;
  }
#endif
  for (size_t p = 0; p < count; p++) unpack_panel(work, panel + p, unpacked + p * work->chunks);
  const uint32_t *next = block_at(b, (panel + count) * b->blocks);
  const uint32_t *end = block_at(b, (panel + ln_min(2 * count, most)) * b->blocks);
  const size_t tiles = (last - first) / TILE_ROWS;
  const size_t share = tiles >= MANY_TILES ? (size_t)(end - next) / tiles : 0;
  for (size_t row = first; row < last; row += TILE_ROWS, next += share) {
    ln_prefetch(next, share * sizeof *next);
    tile_totals totals[2];
    for (size_t p = 0; p < count; p++) {
      LN_EACH (r, TILE_ROWS) f32x4_store_pair(totals[p][r], f32x4_splat(0), f32x4_splat(0));
    }
    multiply(work, first_chunk(work, row), unpacked, totals);
    for (size_t p = 0; p < count; p++) {
      for (size_t r = 0; r < TILE_ROWS; r++)
        store_row(work->matmul, row + r, panel + p, totals[p][r]);
    }
  }
  return count;
}

static void multiply_pairs(const void *context, size_t first_pair, size_t last_pair,
                           void *scratch) {
  enum { CACHED_ROWS = 48 * TILE_ROWS };
  const int8_work *work = context;
  const ln_nbits_matmul *matmul = work->matmul;
  const bool sums_16_bits = WORD_STEPS == 2 && work->sums_16_bits;
  const size_t begin = 2 * first_pair, end = ln_min(2 * last_pair, ln_ceil_div(matmul->b.n, PANEL));
  for (size_t first = 0; first < work->tiled_rows; first += CACHED_ROWS) {
    size_t last = ln_min(first + CACHED_ROWS, work->tiled_rows);
    for (size_t panel = begin; panel < end;)
      panel += multiply_panels(work, first, last, panel, end - panel, scratch);
    finish_tile(matmul, first, last, begin, end);
  }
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
         ln_parallel_with_scratch(
             ln_ceil_div(b->n, (size_t)2 * PANEL), (uint64_t)(m + 1) * b->k, multiply_pairs, &work,
             work.tiled_rows ? ln_size_mul(work.chunks, 2 * sizeof(unpacked_chunk)) : 0);
  ln_free(items);
  ln_free(work.rows);
  return done;
}
