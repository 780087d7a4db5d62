// 4-bit weights times rows that are rounded to 8 bits, a chunk of 32 at a time. A chunk's sum is an
// exact integer, so a row gives the same bits alone as in a tile.
#include "core/threads.h"
#include "device/cpu/gemm/nbits_panels.h"
#include "device/cpu/qgemm/byte_dot.h"

enum { CHUNK = 32, CHUNK_WORDS = 4, TILE_ROWS = 4, LARGEST_WEIGHT = 15 };

// ---- A step: some of each word's weights meet four bytes of A

#ifdef __wasm_relaxed_simd__

// A word's low nibbles make a step, then its high ones. The relaxed products are exact for weights
// below 128. Where the CPU has no 32-bit sum of bytes, the sums are IN_HALVES, of 16 bits each.
enum { WORD_STEPS = 2, GAIN = 1 };

LN_INLINE void arrange(i16x8 first, i16x8 second, uint8_t *to) {
  u8x16_store(to, LN_SHUFFLE((u8x16)first, (u8x16)second, 0, 4, 8, 12, 2, 6, 10, 14, 16, 20, 24, 28,
                             18, 22, 26, 30));
}
LN_INLINE u32x4 unpack(u32x4 words, size_t step, uint32_t mask) {
  return words >> 4 * step & mask * 0x01010101;
}
LN_INLINE i32x4 multiply_add(const bool IN_HALVES, i32x4 a, u32x4 weights, i32x4 sums) {
  return IN_HALVES ? (i32x4)((u16x8)sums + (u16x8)i16x8_dot_bytes(a, (i32x4)weights))
                   : i32x4_dot_bytes_add(a, (i32x4)weights, sums);
}
static bool sums_in_halves(void) { return ln_probe_dot() == LN_DOT_SATURATING; }

#else

// One nibble of each half of a word meets two 16-bit elements of A. Three of the four are masked
// where they lie, so A's elements are scaled to make every product GAIN times too large.
enum { WORD_STEPS = 4, GAIN = 256 };

LN_INLINE void arrange(i16x8 first, i16x8 second, uint8_t *to) {
  const i16x8 gains = {GAIN, GAIN, GAIN / 16, GAIN / 16, 1, 1, GAIN, GAIN};
  u8x16_store(to, (u8x16)(LN_SHUFFLE(first, first, 0, 4, 1, 5, 2, 6, 3, 7) * gains));
  u8x16_store(to + 16, (u8x16)(LN_SHUFFLE(second, second, 0, 4, 1, 5, 2, 6, 3, 7) * gains));
}
LN_INLINE u32x4 unpack(u32x4 words, size_t step, uint32_t mask) {
  return step == 3 ? (u32x4)((u16x8)words >> 12) : words & mask * (0x00010001U << 4 * step);
}
LN_INLINE i32x4 multiply_add(const bool IN_HALVES, i32x4 a, u32x4 weights, i32x4 sums) {
  (void)IN_HALVES;
  return sums + i32x4_dot((i16x8)a, (i16x8)weights);
}
static bool sums_in_halves(void) { return false; }

#endif

enum { STEPS = CHUNK_WORDS * WORD_STEPS };

LN_INLINE f32x4 finish(const bool IN_HALVES, i32x4 sums) {
  return f32x4_from_i32(IN_HALVES ? i32x4_add_pairs((i16x8)sums) : sums);
}

// Of a row of A.
typedef struct {
  uint8_t steps[STEPS][4];
  float scale, sum; // the sum is of the rounded numbers, before the scale
  uint32_t start;   // of a tile's sums: minus the product with weights that are all the largest
} chunk;

// Of a panel. Each weight is less its zero point and plus LARGEST_WEIGHT, which keeps it positive.
typedef struct {
  u32x4 steps[STEPS][VECTORS];
  f32x4 scales[VECTORS];
} unpacked_chunk;

typedef struct {
  const ln_nbits_product *product;
  chunk *rows;         // [tile, chunk, row of the tile]
  size_t chunks;       // in a row
  unsigned chunks_log; // in a block
  size_t tiled_rows;
  bool in_halves;
  // Constants, which the compilers would otherwise rebuild or unroll by.
  uint32_t mask;
  int32_t usual_zero;
  size_t steps;
} bytes_job;

static chunk *first_chunk(const bytes_job *job, size_t row) {
  return job->rows + (row - row % TILE_ROWS) * job->chunks + row % TILE_ROWS;
}

// ---- Rounding A

static LN_NOINLINE void round_chunks(const float *a, size_t count, bool in_halves, chunk *to) {
  static const volatile float limit = INT8_MAX, rounder = 0x1.8p23F;
  const f32x4 high = f32x4_splat(limit), low = -high, round = f32x4_splat(rounder);
  for (; count--; a += CHUNK, to += TILE_ROWS) {
    f32x4 largest = f32x4_splat(0), poison = largest;
    LN_EACH (i, CHUNK / 4) {
      f32x4 x = f32x4_load(a + 4 * i);
      largest = f32x4_max(largest, f32x4_abs(x));
      poison = f32x4_madd(x, f32x4_splat(0), poison); // so that NaN is not rounded away
    }
    f32x4 scale = f32x4_splat(f32x4_largest(largest)) / high;
    i16x8 sums = {0};
    for (size_t half = 0; half < 2; half++) {
      i32x4 levels[4];
      LN_EACH (i, 4) {
        f32x4 ratio = f32x4_load(a + 16 * half + 4 * i) / scale;
        levels[i] = (i32x4)(f32x4_min(f32x4_max(low, ratio), high) + round) - (i32x4)round;
      }
      i16x8 first = i16x8_narrow(levels[0], levels[1]), second = i16x8_narrow(levels[2], levels[3]);
      arrange(first, second, to->steps[half * STEPS / 2]);
      sums += first + second;
    }
    // The halves of a word, which are what the two sums of a pair take.
    i32x4 quarters = i32x4_add_pairs(sums);
    quarters += LN_SHUFFLE(quarters, quarters, 1, 0, 3, 2);
    int32_t front = quarters[0], back = quarters[2];
    to->scale = (scale[0] + f32x4_sum(poison)) / GAIN;
    to->sum = (float)((front + back) * GAIN);
    to->start = in_halves
                    ? (uint16_t)(-LARGEST_WEIGHT * front) | (uint32_t)(-LARGEST_WEIGHT * back) << 16
                    : (uint32_t)(-LARGEST_WEIGHT * GAIN * (front + back));
  }
}

static void round_rows(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const bytes_job *job = context;
  size_t k = job->product->b.k, whole = k / CHUNK;
  for (size_t row = begin; row < end; row++) {
    const float *a = job->product->a + row * k;
    round_chunks(a, whole, job->in_halves, first_chunk(job, row));
    if (k % CHUNK == 0) continue;
    float last[CHUNK] = {0};
    memcpy(last, a + whole * CHUNK, k % CHUNK * sizeof *a);
    round_chunks(last, 1, job->in_halves, first_chunk(job, row) + whole * TILE_ROWS);
  }
}

// ---- One row, from the weights as they lie

// Memory serves a few long streams faster than one, so pairs that lie far apart take turns.
enum { STREAMS = 3 };

typedef struct {
  size_t first, step, end;
} pair_range;

typedef f32x4 pair_totals[2][VECTORS];

// One chunk of both panels of a pair, which share the loads of A. `block` is the left one's.
LN_INLINE void add_chunk(const bool IN_HALVES, const bytes_job *job, const chunk *a, size_t block,
                         size_t first_word, pair_totals totals) {
  const ln_nbits_matrix *b = &job->product->b;
  const size_t apart = ln_nbits_block_items(b->block_size, 4) * PANEL;
  const uint32_t *left = b->items + block * apart, mask = job->mask;
  const uint32_t *words[] = {left + first_word, left + apart + first_word};
  size_t steps = job->steps;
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
            multiply_add(IN_HALVES, factors, unpack(word, step % WORD_STEPS, mask), sums[p][v]);
      }
    }
  }
  const f32x4 row_sum = f32x4_splat(a->sum), row_scale = f32x4_splat(a->scale);
  const f32x4 usual_offset = f32x4_splat(-(float)job->usual_zero);
  LN_EACH (p, 2) {
    f32x4 offsets[VECTORS] = {usual_offset, usual_offset};
    if (b->zeros || b->float_zeros) load_offsets(b, block + p, offsets);
    LN_EACH (v, VECTORS) {
      f32x4 sum = f32x4_madd(offsets[v], row_sum, finish(IN_HALVES, sums[p][v])) * row_scale;
      totals[p][v] = f32x4_madd(sum, load_scales(left + p * apart, v), totals[p][v]);
    }
  }
}

// At most STREAMS pairs.
LN_INLINE void multiply_row(const bool IN_HALVES, const bytes_job *shared, size_t row,
                            pair_range pairs) {
  // Copies, which the stores of the totals cannot change.
  const ln_nbits_product product = *shared->product;
  bytes_job job = *shared;
  job.product = &product;
  const size_t blocks = product.b.blocks, in_block = product.b.block_size / CHUNK - 1;
  const chunk *a = first_chunk(&job, row);
  pair_totals totals[STREAMS] = {0}, *next;
  for (size_t at = 0; at < job.chunks; at++, a += TILE_ROWS) {
    size_t first_word = (1 + (at & in_block) * CHUNK_WORDS) * PANEL;
    next = totals;
    for (size_t pair = pairs.first; pair < pairs.end; pair += pairs.step) {
      add_chunk(IN_HALVES, &job, a, ln_nbits_index(blocks, 2 * pair, at >> job.chunks_log),
                first_word, *next++);
    }
  }
  next = totals;
  for (size_t pair = pairs.first; pair < pairs.end; pair += pairs.step, next++) {
    LN_EACH (p, 2) store_row(shared->product, row, 2 * pair + p, (*next)[p]);
  }
}

// ---- Tiles of rows, from a panel that is unpacked once for many of them

static LN_NOINLINE void unpack_pair(const bytes_job *job, size_t pair, unpacked_chunk *panels) {
  const ln_nbits_matrix b = job->product->b;
  const size_t chunks = job->chunks, chunks_log = job->chunks_log;
  const uint32_t mask = job->mask;
  const u32x4 usual_raises = (mask - (u32x4)i32x4_splat(job->usual_zero)) * 0x11111111;
  for (size_t at = 0; at < chunks; at++) {
    size_t block = ln_nbits_index(b.blocks, 2 * pair, at >> chunks_log);
    size_t first_word = (1 + (at & (b.block_size / CHUNK - 1)) * CHUNK_WORDS) * PANEL;
    for (unpacked_chunk *to = panels + at; to < panels + 2 * chunks; to += chunks, block++) {
      const uint32_t *items = block_at(&b, block), *words = items + first_word;
      LN_OPAQUE(to);
      LN_OPAQUE(words);
      LN_EACH (v, VECTORS) {
        u32x4 raises = usual_raises;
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
}

typedef f32x4 tile_totals[TILE_ROWS][VECTORS];

// The registers go to a chunk's sums, so the totals stay in memory. Testing for the end after each
// step keeps the compilers from mixing the steps, which would spill.
LN_INLINE void multiply_tile(const bool IN_HALVES, const bytes_job *job, const chunk *first,
                             const unpacked_chunk *b, tile_totals totals) {
  size_t steps = job->steps;
  for (const unpacked_chunk *end = b + job->chunks; b < end; b++, first += TILE_ROWS) {
    // V8 spends an instruction on each offset of a repeated word, unless the rows share it.
    const chunk *a[TILE_ROWS];
    LN_EACH (r, TILE_ROWS) {
      a[r] = first + r;
      LN_OPAQUE(a[r]);
    }
    LN_OPAQUE(b);
    LN_OPAQUE(steps);
    i32x4 sums[TILE_ROWS][VECTORS];
    LN_EACH (r, TILE_ROWS) sums[r][0] = sums[r][1] = i32x4_load_splat(&a[r]->start);
    LN_EACH (step, STEPS) {
      if (step && step == steps) break;
      u32x4 weights[VECTORS] = {b->steps[step][0], b->steps[step][1]};
      LN_EACH (r, TILE_ROWS) {
        i32x4 factors = i32x4_load_splat(a[r]->steps[step]);
        LN_EACH (v, VECTORS) sums[r][v] = multiply_add(IN_HALVES, factors, weights[v], sums[r][v]);
      }
    }
    const f32x4 scales[VECTORS] = {b->scales[0], b->scales[1]};
    LN_EACH (r, TILE_ROWS) {
      const f32x4 scale = f32x4_splat(a[r]->scale);
      LN_EACH (v, VECTORS)
        totals[r][v] = f32x4_madd(finish(IN_HALVES, sums[r][v]) * scale, scales[v], totals[r][v]);
    }
  }
}

#define MICROKERNELS(name, in_halves)                                                              \
  static LN_NOINLINE void name##_row(const bytes_job *job, size_t row, pair_range pairs) {         \
    multiply_row(in_halves, job, row, pairs);                                                      \
  }                                                                                                \
  static LN_NOINLINE void name##_tile(const bytes_job *job, const chunk *a,                        \
                                      const unpacked_chunk *b, tile_totals totals) {               \
    multiply_tile(in_halves, job, a, b, totals);                                                   \
  }
MICROKERNELS(nbits_whole, false)
MICROKERNELS(nbits_halved, WORD_STEPS == 2)

static void multiply_pairs(const void *context, size_t first_pair, size_t last_pair,
                           void *scratch) {
  enum { CACHED_ROWS = 48 * TILE_ROWS };
  const bytes_job *job = context;
  const ln_nbits_product *product = job->product;
  const bool in_halves = WORD_STEPS == 2 && job->in_halves;
  const size_t begin = 2 * first_pair,
               end = ln_min(2 * last_pair, ln_ceil_div(product->b.n, PANEL));
  for (size_t first = 0; first < job->tiled_rows; first += CACHED_ROWS) {
    size_t last = ln_min(first + CACHED_ROWS, job->tiled_rows);
    for (size_t panel = begin; panel < end; panel++) {
      if (panel % 2 == 0) unpack_pair(job, panel / 2, scratch);
      const unpacked_chunk *weights = (unpacked_chunk *)scratch + panel % 2 * job->chunks;
      for (size_t row = first; row < last; row += TILE_ROWS) {
        tile_totals totals = {0};
        (in_halves ? nbits_halved_tile : nbits_whole_tile)(job, first_chunk(job, row), weights,
                                                           totals);
        for (size_t r = 0; r < TILE_ROWS; r++) store_row(product, row + r, panel, totals[r]);
      }
    }
    finish_tile(product, first, last, begin, end);
  }
  if (job->tiled_rows == product->m) return;
  const size_t step = ln_ceil_div(last_pair - first_pair, STREAMS);
  for (size_t pair = first_pair; pair < first_pair + step; pair++) {
    for (size_t row = job->tiled_rows; row < product->m; row++) {
      (in_halves ? nbits_halved_row : nbits_whole_row)(job, row,
                                                       (pair_range){pair, step, last_pair});
    }
  }
  finish_tile(product, job->tiled_rows, product->m, begin, end);
}

bool ln_nbits_multiply_bytes(const ln_nbits_product *product) {
  const ln_nbits_matrix *b = &product->b;
  size_t m = product->m;
  bytes_job job = {product,
                   .chunks = ln_ceil_div(b->k, CHUNK),
                   .chunks_log = (unsigned)__builtin_ctzl(b->block_size / CHUNK),
                   .tiled_rows = b->float_zeros ? 0 : m - m % TILE_ROWS,
                   .in_halves = sums_in_halves(),
                   .mask = LARGEST_WEIGHT,
                   .usual_zero = 8,
                   .steps = STEPS};
  job.rows = ln_alloc(ln_round_up(m, TILE_ROWS), ln_size_mul(job.chunks, sizeof(chunk)));
  if (!job.rows) return false;
  ln_parallel(m, 2 * (uint64_t)b->k, round_rows, &job);
  bool done = ln_parallel_with_scratch(
      ln_ceil_div(b->n, LN_NBITS_PAIR), (uint64_t)(m + 1) * b->k, multiply_pairs, &job,
      job.tiled_rows ? ln_size_mul(job.chunks, 2 * sizeof(unpacked_chunk)) : 0);
  ln_free(job.rows);
  return done;
}
