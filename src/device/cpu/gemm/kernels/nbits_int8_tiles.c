// The matmul of 4-bit weights with many rows of 8-bit activations. One panel, or two, is unpacked
// into bytes in cache, and tiles of four rows then share it. Kernels are named as in nbits_int8.c.
#include "device/cpu/gemm/kernels/nbits_activations.h"
#include "device/cpu/vector/kernels/registers.h"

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

static LN_NOINLINE void nbits4_acc32_i8_4x8(const int8_work *work, const chunk *a,
                                            const unpacked_chunk *b, tile_totals *totals) {
  multiply_tile(false, 1, work, a, b, totals);
}
static LN_NOINLINE void nbits4_acc16_i8_4x8(const int8_work *work, const chunk *a,
                                            const unpacked_chunk *b, tile_totals *totals) {
  multiply_tile(WORD_STEPS == 2, 1, work, a, b, totals);
}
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

size_t ln_nbits_tile_scratch(const int8_work *work) {
  return work->tiled_rows ? ln_size_mul(work->chunks, 2 * sizeof(unpacked_chunk)) : 0;
}

void ln_nbits_multiply_tiles(const int8_work *work, size_t begin, size_t end, void *scratch) {
  enum { CACHED_ROWS = 48 * TILE_ROWS };
  for (size_t first = 0; first < work->tiled_rows; first += CACHED_ROWS) {
    size_t last = ln_min(first + CACHED_ROWS, work->tiled_rows);
    for (size_t panel = begin; panel < end;)
      panel += multiply_panels(work, first, last, panel, end - panel, scratch);
    finish_tile(work->matmul, first, last, begin, end);
  }
}
