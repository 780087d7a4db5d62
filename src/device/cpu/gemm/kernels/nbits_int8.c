// 4-bit weights times rows that are rounded to integers, a chunk at a time. A chunk's sum is exact,
// so a row gives the same bits alone as in a tile.
#include "core/threads.h"
#include "device/cpu/gemm/kernels/nbits_activations.h"

// ---- One row, from the weights as they lie

// A row meets two panels at once. They lie far apart, as memory serves two long streams faster
// than one or than short ones.
typedef struct {
  size_t block;                  // the place of the first panel's, among all
  size_t gap;                    // in blocks, to the second panel's
  const uint32_t *items, *words; // of the first panel's block, and of this chunk in it
  size_t items_gap;
} pair_place;

typedef f32x4 pair_totals[2][VECTORS];

// One chunk of both panels, which share the loads of A.
LN_INLINE void add_chunk(const bool IN_HALVES, const bytes_job *job, const chunk *a, pair_place at,
                         pair_totals totals) {
  const ln_nbits_matrix *b = &job->product->b;
  const uint32_t *words[] = {at.words, at.words + at.items_gap}, mask = job->mask;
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
    if (b->zeros || b->float_zeros) load_offsets(b, at.block + p * at.gap, offsets);
    LN_EACH (v, VECTORS) {
      f32x4 sum = f32x4_madd(offsets[v], row_sum, finish(IN_HALVES, sums[p][v])) * row_scale;
      totals[p][v] = f32x4_madd(sum, load_scales(at.items + p * at.items_gap, v), totals[p][v]);
    }
  }
}

// The same for a row in digits, which leaves registers for one panel at a time.
LN_INLINE void add_digits(const bool IN_HALVES, const bytes_job *job, const chunk *a, pair_place at,
                          pair_totals totals) {
  const ln_nbits_matrix *b = &job->product->b;
  size_t steps = job->steps;
  for (size_t p = 0; p < 2; p++) {
    const uint32_t *words = at.words + p * at.items_gap;
    const chunk *digits[DIGITS];
    LN_EACH (d, DIGITS) {
      digits[d] = a + d;
      LN_OPAQUE(digits[d]);
    }
    LN_OPAQUE(steps);
    LN_OPAQUE(words);
    i32x4 sums[VECTORS][DIGITS] = {0};
    if (!IN_HALVES) sums[0][0] = sums[1][0] = i32x4_load_splat(&a->start);
    LN_EACH (step, STEPS) {
      if (step && step % WORD_STEPS == 0 && step == steps) break;
      LN_EACH (v, VECTORS) {
        u32x4 weights = unpack(load_words(words + step / WORD_STEPS * PANEL + 4 * v),
                               step % WORD_STEPS, job->mask);
        LN_EACH (d, DIGITS)
          sums[v][d] = multiply_add(IN_HALVES, i32x4_load_splat(digits[d]->steps[step]), weights,
                                    sums[v][d]);
      }
    }
    // The whole part of a zero point is taken off in integers, where nothing is lost if a weight
    // cancels it. The sum wraps on the way, but fits at the end.
    u32x4 centred[VECTORS];
    LN_EACH (v, VECTORS) {
      centred[v] = (u32x4)whole_sums(IN_HALVES, sums[v][0]);
      if (IN_HALVES) centred[v] += (u32x4)i32x4_load_splat(&a->start);
      LN_EACH (d, DIGITS - 1)
        centred[v] += (u32x4)whole_sums(IN_HALVES, sums[v][d + 1]) << 8 * (d + 1);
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
            f32x4_from_i32((i32x4)(centred[v] + (u32x4)(job->usual_zero - zeros[v]) * row_sum));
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
LN_INLINE void multiply_row(const bool IN_HALVES, const bool IN_DIGITS, const bytes_job *shared,
                            size_t row, size_t first, size_t second) {
  // Copies, which the stores of the totals cannot change.
  const ln_nbits_matmul product = *shared->product;
  bytes_job job = *shared;
  job.product = &product;
  const size_t blocks = product.b.blocks,
               size = ln_nbits_block_items(product.b.block_size, 4) * PANEL;
  pair_place at = {.block = first * blocks,
                   .gap = (second - first) * blocks,
                   .items = block_at(&product.b, first * blocks)};
  at.words = at.items + PANEL;
  at.items_gap = at.gap * size;
  pair_totals totals = {0};
  const chunk *a = first_chunk(&job, row);
  for (const chunk *end = a + job.chunks * TILE_ROWS; a < end; a += TILE_ROWS) {
    (IN_DIGITS ? add_digits : add_chunk)(IN_HALVES, &job, a, at, totals);
    at.words += (size_t)CHUNK_WORDS * PANEL;
    if (at.words < at.items + size) continue;
    at.block++;
    at.items = at.words;
    at.words += PANEL;
  }
  LN_EACH (p, 2) {
    if (IN_DIGITS && job.residuals[row].count)
      ln_nbits_add_residuals(&shared->product->b, job.residuals + row, p ? second : first,
                             totals[p]);
    store_row(shared->product, row, p ? second : first, totals[p]);
  }
}

// ---- Tiles of rows, from a panel that is unpacked once for many of them

// Of a panel. Each weight is less its zero point and plus LARGEST_WEIGHT, which keeps it positive.
typedef struct {
  u32x4 steps[STEPS][VECTORS];
  f32x4 scales[VECTORS];
} unpacked_chunk;

static LN_NOINLINE void unpack_panel(const bytes_job *job, size_t panel, unpacked_chunk *to) {
  const ln_nbits_matrix b = job->product->b;
  const size_t chunks = job->chunks, chunks_log = job->chunks_log;
  const uint32_t mask = job->mask;
  const u32x4 usual_raises = (mask - (u32x4)i32x4_splat(job->usual_zero)) * 0x11111111;
  for (size_t at = 0; at < chunks; at++, to++) {
    size_t block = panel * b.blocks + (at >> chunks_log);
    size_t first_word = (1 + (at & (b.block_size / CHUNK - 1)) * CHUNK_WORDS) * PANEL;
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
  static LN_NOINLINE void name##_row(const bytes_job *job, size_t row, size_t first,               \
                                     size_t second) {                                              \
    multiply_row(in_halves, false, job, row, first, second);                                       \
  }                                                                                                \
  static LN_NOINLINE void name##_digits(const bytes_job *job, size_t row, size_t first,            \
                                        size_t second) {                                           \
    multiply_row(in_halves, true, job, row, first, second);                                        \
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
  const ln_nbits_matmul *product = job->product;
  const bool in_halves = WORD_STEPS == 2 && job->in_halves;
  const size_t begin = 2 * first_pair,
               end = ln_min(2 * last_pair, ln_ceil_div(product->b.n, PANEL));
  for (size_t first = 0; first < job->tiled_rows; first += CACHED_ROWS) {
    size_t last = ln_min(first + CACHED_ROWS, job->tiled_rows);
    for (size_t panel = begin; panel < end; panel++) {
      unpack_panel(job, panel, scratch);
      for (size_t row = first; row < last; row += TILE_ROWS) {
        tile_totals totals = {0};
        (in_halves ? nbits_halved_tile : nbits_whole_tile)(job, first_chunk(job, row), scratch,
                                                           totals);
        for (size_t r = 0; r < TILE_ROWS; r++) store_row(product, row + r, panel, totals[r]);
      }
    }
    finish_tile(product, first, last, begin, end);
  }
  if (job->tiled_rows == product->m) return;
  void (*multiply)(const bytes_job *, size_t, size_t, size_t) =
      in_halves ? nbits_halved_row : nbits_whole_row;
  if (HAS_DIGITS && job->residuals) multiply = in_halves ? nbits_halved_digits : nbits_whole_digits;
  const size_t half = ln_ceil_div(end - begin, 2);
  for (size_t panel = begin; panel < begin + half; panel++) {
    for (size_t row = job->tiled_rows; row < product->m; row++)
      multiply(job, row, panel, panel + half < end ? panel + half : panel);
  }
  finish_tile(product, job->tiled_rows, product->m, begin, end);
}

bool ln_nbits_multiply_integers(const ln_nbits_matmul *product) {
  const ln_nbits_matrix *b = &product->b;
  const size_t m = product->m;
  const bool in_digits = HAS_DIGITS && !product->may_quantize;
  ln_residuals residuals[LN_FEW_ROWS];
  bytes_job job = {.product = product,
                   .chunks = ln_ceil_div(b->k, CHUNK),
                   .chunks_log = (unsigned)__builtin_ctzl(b->block_size / CHUNK),
                   .tiled_rows = b->float_zeros || in_digits ? 0 : m - m % TILE_ROWS,
                   .in_halves = sums_in_halves(),
                   .residuals = in_digits ? residuals : NULL,
                   .mask = LARGEST_WEIGHT,
                   .usual_zero = MIDDLE_WEIGHT,
                   .steps = STEPS};
  job.rows = ln_alloc(in_digits ? m * TILE_ROWS : ln_round_up(m, TILE_ROWS),
                      ln_size_mul(job.chunks, sizeof(chunk)));
  const size_t capacity = ln_residual_capacity(b->k);
  ln_residual *items = in_digits ? ln_alloc(m * capacity, sizeof *items) : NULL;
  bool done = job.rows && (items || !in_digits);
  for (size_t row = 0; done && in_digits && row < m; row++) {
    residuals[row] =
        ln_residuals_for_row(items + row * capacity, product->a + row * b->k, b->k, DIGITS);
  }
  if (done) ln_nbits_round_rows(&job);
  for (size_t row = 0; done && in_digits && row < m; row++) done = residuals[row].count <= capacity;
  done = done && ln_parallel_with_scratch(
                     ln_ceil_div(b->n, (size_t)2 * PANEL), (uint64_t)(m + 1) * b->k, multiply_pairs,
                     &job, job.tiled_rows ? ln_size_mul(job.chunks, sizeof(unpacked_chunk)) : 0);
  ln_free(items);
  ln_free(job.rows);
  return done;
}
