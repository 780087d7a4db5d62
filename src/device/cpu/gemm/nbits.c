// A vector of words holds a few weights of each of four columns, so no kernel here sums across
// lanes. Those for a few rows leave the zero points out of the inner loop, by
// sum(a * (w - zero)) = sum(a * w) - zero * sum(a).
#include "device/cpu/gemm/nbits.h"

#include "core/threads.h"
#include "device/cpu/elementwise/quantize.h"
#include "device/cpu/gemm/gemm_bytes.h"
#include "device/cpu/vector/simd.h"

enum { PANEL = LN_GEMM_PANEL, VECTORS = PANEL / 4 };

LN_INLINE u32x4 load_words(const uint32_t *from) { return (u32x4)u8x16_load(from); }

static const uint32_t *panel_words(const ln_nbits_matrix *b, size_t panel) {
  return b->words + panel * b->blocks * (b->block_size / 16 * b->bits / 2) * PANEL;
}

// The negated zero points of one block of one panel. `index` counts blocks over all panels.
LN_INLINE void load_offsets(const ln_nbits_matrix *b, size_t index, f32x4 offsets[VECTORS]) {
  if (b->zeros) {
    i16x8 both = -i16x8_load_u8(b->zeros + index * PANEL);
    offsets[0] = f32x4_from_i32(__builtin_convertvector(LN_SHUFFLE(both, both, 0, 1, 2, 3), i32x4));
    offsets[1] = f32x4_from_i32(__builtin_convertvector(LN_SHUFFLE(both, both, 4, 5, 6, 7), i32x4));
  } else if (b->float_zeros) {
    LN_EACH (v, VECTORS) offsets[v] = -f32x4_load(b->float_zeros + index * PANEL + 4 * v);
  } else {
    static const float defaults[] = {[2] = -2, [4] = -8, [8] = -128};
    offsets[0] = offsets[1] = f32x4_splat(defaults[b->bits]);
  }
}

typedef struct {
  const ln_nbits_product *product;
  void *rows; // of A, as a kernel wants them
  size_t row_bytes;
  // Of the first four weights in a word. V8 would rebuild literal vectors at each use, and the
  // compiler converts numbers that it knows are positive with the slow unsigned instruction.
  uint32_t masks[4];
} nbits_job;

static void store_row(const ln_nbits_product *product, size_t row, size_t panel,
                      const f32x4 sums[VECTORS]) {
  size_t n = product->b.n, column = panel * PANEL;
  for (size_t v = 0; v < VECTORS && column < n; v++, column += 4) {
    f32x4_store_part(product->c + row * n + column, sums[v], n - column);
  }
}

// Applies the epilogue to rows [first, last) of panels [begin, end).
static void finish_tile(const ln_nbits_product *product, size_t first, size_t last, size_t begin,
                        size_t end) {
  size_t n = product->b.n, column = begin * PANEL;
  ln_stages_apply(product->epilogue, &(ln_tile){product->c + first * n + column, n, last - first,
                                                ln_min(end * PANEL, n) - column, first, column});
}

// ---- A few rows of floats

// This many neighbouring weights are masked where they lie, without a shift. A's elements are
// divided by the powers of two that this leaves in them.
LN_INLINE size_t span_of(size_t bits) { return bits == 8 ? 2 : 4; }

// Each block is its elements and then their sum, in a vector's room.
static LN_NOINLINE void prepare_floats(const ln_nbits_matrix *b, const float *a, float *prepared) {
  f32x4 shrink, zero = f32x4_splat(0);
  LN_EACH (i, 4) shrink[i] = 1.0F / (float)(1 << i % span_of(b->bits) * b->bits);
  for (size_t block = 0, at = 0; block < b->blocks; block++, prepared += 4) {
    f32x4 sum = zero;
    for (size_t end = at + b->block_size; at < end; at += 4, prepared += 4) {
      f32x4 values = at + 4 <= b->k ? f32x4_load(a + at) : zero;
      if (at < b->k && at + 4 > b->k) memcpy(&values, a + at, (b->k - at) * sizeof *a);
      sum += values;
      f32x4_store(prepared, values * shrink);
    }
    *prepared = f32x4_sum(sum);
  }
}

LN_INLINE void float_row(const size_t bits, const nbits_job *job, size_t row, size_t panel) {
  const ln_nbits_matrix *b = &job->product->b;
  const size_t span = span_of(bits), per_word = 32 / bits;
  const float *a = (const float *)((char *)job->rows + row * job->row_bytes);
  const uint32_t *words = panel_words(b, panel);
  u32x4 masks[4];
  LN_EACH (i, span) masks[i] = (u32x4)i32x4_splat((int32_t)job->masks[i]);
  f32x4 totals[VECTORS] = {0};
  for (size_t index = panel * b->blocks, last = index + b->blocks; index < last; index++, a += 4) {
    f32x4 sums[2][VECTORS] = {0}, offsets[VECTORS];
    for (const float *end = a + b->block_size; a < end; a += per_word, words += PANEL) {
      u32x4 fields[VECTORS];
      LN_EACH (v, VECTORS) fields[v] = load_words(words + 4 * v);
      // Unrolled, this would run out of registers.
      for (size_t first = 0; first < per_word; first += span) {
        LN_EACH (i, span) {
          f32x4 factor = f32x4_splat(a[first + i]);
          LN_EACH (v, VECTORS) {
            f32x4 weights = f32x4_from_i32((i32x4)(fields[v] & masks[i]));
            sums[i % 2][v] = f32x4_madd(weights, factor, sums[i % 2][v]);
          }
        }
        LN_EACH (v, VECTORS) fields[v] >>= span * bits;
      }
    }
    load_offsets(b, index, offsets);
    LN_EACH (v, VECTORS) {
      f32x4 sum = f32x4_madd(offsets[v], f32x4_splat(*a), sums[0][v] + sums[1][v]);
      totals[v] = f32x4_madd(sum, f32x4_load(b->scales + index * PANEL + 4 * v), totals[v]);
    }
  }
  store_row(job->product, row, panel, totals);
}

static LN_NOINLINE void float_row_any(const nbits_job *job, size_t row, size_t panel) {
  switch (job->product->b.bits) {
    case 2: float_row(2, job, row, panel); break;
    case 4: float_row(4, job, row, panel); break;
    default: float_row(8, job, row, panel);
  }
}

static void float_task(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const nbits_job *job = context;
  for (size_t panel = begin; panel < end; panel++) {
    for (size_t row = 0; row < job->product->m; row++) float_row_any(job, row, panel);
  }
  finish_tile(job->product, 0, job->product->m, begin, end);
}

// ---- Rows rounded to 8 bits, with 4-bit weights

enum { CHUNK = 32, CHUNK_WORDS = 4, TILE_ROWS = 4 };

#ifdef __wasm_relaxed_simd__

// A word's low nibbles meet four bytes of A, then its high ones. The relaxed product is exact for
// such weights, and the sums of a chunk fit 16 bits.
enum { STEPS = 2, GAIN = 1 };
typedef i16x8 partial_sums;

LN_INLINE void arrange(const int8_t *q, uint8_t *to) {
  LN_EACH (half, 2) {
    u8x16 x = u8x16_load(q + 16 * half);
    u8x16_store(to + 16 * half,
                LN_SHUFFLE(x, x, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15));
  }
}
LN_INLINE u32x4 unpack(u32x4 words, size_t step, uint32_t mask) {
  return words >> 4 * step & mask * 0x01010101;
}
LN_INLINE partial_sums multiply(i32x4 a, u32x4 weights) {
  return (i16x8)wasm_i16x8_relaxed_dot_i8x16_i7x16((v128_t)a, (v128_t)weights);
}
LN_INLINE i32x4 finish(partial_sums sums) {
  return (i32x4)wasm_i32x4_extadd_pairwise_i16x8((v128_t)sums);
}

#else

// One nibble of each half of a word meets two 16-bit elements of A. Three of the four are masked
// where they lie, so A's elements are scaled to make every product GAIN times too large.
enum { STEPS = 4, GAIN = 256 };
typedef i32x4 partial_sums;

LN_INLINE void arrange(const int8_t *q, uint8_t *to) {
  const i16x8 gains = {GAIN, GAIN, GAIN / 16, GAIN / 16, 1, 1, GAIN, GAIN};
  LN_EACH (word, CHUNK_WORDS) {
    i16x8 x = i16x8_load_i8(q + 8 * word);
    u8x16_store(to + 16 * word, (u8x16)(LN_SHUFFLE(x, x, 0, 4, 1, 5, 2, 6, 3, 7) * gains));
  }
}
LN_INLINE u32x4 unpack(u32x4 words, size_t step, uint32_t mask) {
  return step == 3 ? (u32x4)((u16x8)words >> 12) : words & mask * (0x00010001U << 4 * step);
}
LN_INLINE partial_sums multiply(i32x4 a, u32x4 weights) {
  return i32x4_dot((i16x8)a, (i16x8)weights);
}
LN_INLINE i32x4 finish(partial_sums sums) { return sums; }

#endif

typedef struct {
  uint8_t steps[CHUNK_WORDS * STEPS * 4];
  float scale, sum;
} chunk;

static LN_NOINLINE void prepare_chunk(const float *a, chunk *prepared) {
  f32x4 largest = f32x4_splat(0), poison = largest;
  for (size_t i = 0; i < CHUNK; i += 4) {
    largest = f32x4_max(largest, f32x4_abs(f32x4_load(a + i)));
    poison += f32x4_load(a + i) * 0; // so that NaN is not rounded away
  }
  float scale = f32x4_largest(largest) / INT8_MAX;
  int8_t q[CHUNK];
  ln_quantize(&(ln_quantization){scale, 0, -INT8_MAX, INT8_MAX}, a, q, CHUNK);
  i16x8 sums = {0};
  LN_EACH (i, CHUNK / 8) sums += i16x8_load_i8(q + 8 * i);
  arrange(q, prepared->steps);
  prepared->scale = scale / GAIN;
  prepared->sum = f32x4_sum(f32x4_from_i32(i32x4_dot(sums, i16x8_splat(1))) + poison) * scale;
}

static void prepare_task(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const nbits_job *job = context;
  size_t k = job->product->b.k;
  chunk *prepared = (chunk *)((char *)job->rows + begin * job->row_bytes);
  for (size_t row = begin; row < end; row++) {
    const float *a = job->product->a + row * k;
    for (size_t at = 0; at + CHUNK <= k; at += CHUNK) prepare_chunk(a + at, prepared++);
    if (k % CHUNK == 0) continue;
    float last[CHUNK] = {0};
    prepare_chunk(memcpy(last, a + k - k % CHUNK, k % CHUNK * sizeof *a), prepared++);
  }
}

LN_INLINE void integer_rows(const size_t rows, const nbits_job *job, size_t row, size_t panel) {
  const ln_nbits_matrix *b = &job->product->b;
  const size_t chunks = job->row_bytes / sizeof(chunk);
  const unsigned chunks_log = (unsigned)__builtin_ctzl(b->block_size / CHUNK);
  const chunk *a = (const chunk *)job->rows + row * chunks;
  const uint32_t *words = panel_words(b, panel), mask = job->masks[0];
  f32x4 totals[TILE_ROWS][VECTORS];
  LN_EACH (r, rows)
    LN_EACH (v, VECTORS) totals[r][v] = f32x4_splat(0);
  for (size_t at = 0; at < chunks; at++, a++) {
    partial_sums sums[TILE_ROWS][VECTORS] = {0};
    for (size_t word = 0; word < CHUNK_WORDS; word++, words += PANEL) {
      LN_EACH (step, STEPS) {
        u32x4 weights[VECTORS];
        LN_EACH (v, VECTORS) weights[v] = unpack(load_words(words + 4 * v), step, mask);
        LN_EACH (r, rows) {
          i32x4 factors = i32x4_load_splat(a[r * chunks].steps + 4 * (word * STEPS + step));
          LN_EACH (v, VECTORS) sums[r][v] += multiply(factors, weights[v]);
        }
      }
    }
    size_t index = panel * b->blocks + (at >> chunks_log);
    f32x4 offsets[VECTORS];
    load_offsets(b, index, offsets);
    LN_EACH (r, rows)
      LN_EACH (v, VECTORS) {
        f32x4 sum = f32x4_madd(f32x4_from_i32(finish(sums[r][v])), f32x4_splat(a[r * chunks].scale),
                               offsets[v] * a[r * chunks].sum);
        totals[r][v] = f32x4_madd(sum, f32x4_load(b->scales + index * PANEL + 4 * v), totals[r][v]);
      }
  }
  LN_EACH (r, rows) store_row(job->product, row + r, panel, totals[r]);
}

static LN_NOINLINE void integer_row(const nbits_job *job, size_t row, size_t panel) {
  integer_rows(1, job, row, panel);
}

static LN_NOINLINE void integer_tile(const nbits_job *job, size_t row, size_t panel) {
  integer_rows(TILE_ROWS, job, row, panel);
}

static void integer_task(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  enum { CACHED_ROWS = 16 * TILE_ROWS };
  const nbits_job *job = context;
  for (size_t first = 0; first < job->product->m; first += CACHED_ROWS) {
    size_t last = ln_min(first + CACHED_ROWS, job->product->m);
    for (size_t panel = begin; panel < end; panel++) {
      size_t row = first;
      for (; row + TILE_ROWS <= last; row += TILE_ROWS) integer_tile(job, row, panel);
      for (; row < last; row++) integer_row(job, row, panel);
    }
    finish_tile(job->product, first, last, begin, end);
  }
}

// ---- Many rows of floats: a few panels at a time are expanded for the float product

static LN_NOINLINE void expand_panel(const nbits_job *job, size_t panel, float *expanded) {
  const ln_nbits_matrix *b = &job->product->b;
  const size_t bits = b->bits, per_word = 32 / bits, run = b->block_of ? 1 : b->block_size;
  const uint32_t *words = panel_words(b, panel), mask = job->masks[0];
  u32x4 fields[VECTORS] = {0};
  for (size_t at = 0, block = 0; at < b->k; block++) {
    size_t index = panel * b->blocks + (b->block_of ? (size_t)b->block_of[at] : block);
    f32x4 offsets[VECTORS], scales[VECTORS];
    load_offsets(b, index, offsets);
    LN_EACH (v, VECTORS) scales[v] = f32x4_load(b->scales + index * PANEL + 4 * v);
    for (size_t end = ln_min(at + run, b->k); at < end; at++, expanded += PANEL) {
      if (!(at & (per_word - 1))) {
        LN_EACH (v, VECTORS) fields[v] = load_words(words + 4 * v);
        words += PANEL;
      }
      LN_EACH (v, VECTORS) {
        f32x4 weights = f32x4_from_i32((i32x4)(fields[v] & mask));
        f32x4_store(expanded + 4 * v, (weights + offsets[v]) * scales[v]);
        fields[v] >>= bits;
      }
    }
  }
}

static void expand_panels(const void *context, size_t first, size_t count, float *to) {
  const nbits_job *job = context;
  for (size_t i = 0; i < count; i += PANEL) {
    expand_panel(job, (first + i) / PANEL, to + i * job->product->b.k);
  }
}

LN_NOINLINE void ln_expand_levels(const ln_level_codes *weights, size_t at, size_t end, float *to) {
  while (at < end) {
    size_t block = at / weights->block_size, stop = ln_min(end, (block + 1) * weights->block_size);
    float levels[16];
    LN_EACH (v, 4) {
      f32x4_store(levels + 4 * v, f32x4_load(weights->levels + 4 * v) * weights->scales[block]);
    }
    for (const uint8_t *codes = weights->codes + at / 2; at < stop; at += 2, to += 2) {
      uint8_t both = *codes++;
      to[0] = levels[both >> 4];
      to[1] = levels[both & 15];
    }
  }
}

const char *ln_nbits_multiply(const ln_nbits_product *product) {
  const ln_nbits_matrix *b = &product->b;
  size_t m = product->m, panels = ln_ceil_div(b->n, PANEL);
  nbits_job job = {product};
  LN_EACH (i, 4) job.masks[i] = ((1U << b->bits) - 1) << i * b->bits;
  bool in_integers =
      product->may_quantize && b->bits == 4 && b->block_size >= CHUNK && !b->block_of;
  uint64_t cycles = (uint64_t)m * b->k;
  if (!in_integers &&
      (m > LN_FEW_ROWS || b->block_of || !ln_may_factor_zero(product->a, m * b->k))) {
    bool done =
        ln_multiply_slices(&(ln_sliced_product){{m, b->n, b->k, product->a, b->k, .c = product->c,
                                                 .c_stride = b->n, .epilogue = product->epilogue},
                                                .expand = expand_panels,
                                                .context = &job,
                                                .packs = true,
                                                .expansion_cost = 2});
    return done ? "nbits-gemm" : NULL;
  }
  job.row_bytes = in_integers ? ln_size_mul(ln_ceil_div(b->k, CHUNK), sizeof(chunk))
                              : ln_size_mul(b->blocks, (b->block_size + 4) * sizeof(float));
  job.rows = ln_alloc(m, job.row_bytes);
  if (!job.rows) return NULL;
  if (in_integers) {
    ln_parallel(m, 2 * (uint64_t)b->k, prepare_task, &job);
    ln_parallel(panels, cycles / 2, integer_task, &job);
  } else {
    for (size_t row = 0; row < m; row++) {
      prepare_floats(b, product->a + row * b->k, (float *)((char *)job.rows + row * job.row_bytes));
    }
    ln_parallel(panels, 2 * cycles, float_task, &job);
  }
  ln_free(job.rows);
  return in_integers ? "nbits-int8" : "nbits-rows";
}
