// The form in which the integer kernels for 4-bit weights read activations, and the vector
// operations that multiply it. A row is cut into chunks of 32 with a scale each. Within a chunk,
// the values are in the order in which the kernels unpack the weights.
#ifndef LN_CPU_GEMM_KERNELS_NBITS_ACTIVATIONS_H
#define LN_CPU_GEMM_KERNELS_NBITS_ACTIVATIONS_H

#include "device/cpu/gemm/kernels/nbits_panels.h"
#include "device/cpu/qgemm/kernels/byte_dot.h"

enum { CHUNK = 32, CHUNK_WORDS = 4, TILE_ROWS = 4, LARGEST_WEIGHT = 15, MIDDLE_WEIGHT = 8 };

// A row that keeps float32's precision is rounded to 24 bits. It has a tile to itself, whose first
// rows are its digits of 8 bits, the lowest first.
enum { DIGITS = 3 };

// ---- A step: some of each word's weights are multiplied by four bytes of A

#ifdef __wasm_relaxed_simd__

// A word's low nibbles make a step, then its high ones. The relaxed products are exact for weights
// below 128. Where the CPU has no 32-bit sum of bytes, each lane holds two sums of 16 bits
// (SUMS_16_BITS).
enum { WORD_STEPS = 2, GAIN = 1, HAS_DIGITS = true };

LN_INLINE void store_in_step_order(i16x8 first, i16x8 second, uint8_t *to) {
  u8x16_store(to, LN_SHUFFLE((u8x16)first, (u8x16)second, 0, 4, 8, 12, 2, 6, 10, 14, 16, 20, 24, 28,
                             18, 22, 26, 30));
}
LN_INLINE u32x4 unpack(u32x4 words, size_t step, uint32_t mask) {
  return words >> 4 * step & mask * 0x01010101;
}
LN_INLINE i32x4 multiply_add(const bool SUMS_16_BITS, i32x4 a, u32x4 weights, i32x4 sums) {
  return SUMS_16_BITS ? (i32x4)((u16x8)sums + (u16x8)i16x8_dot_bytes(a, (i32x4)weights))
                      : i32x4_dot_bytes_add(a, (i32x4)weights, sums);
}
static inline bool cpu_sums_in_16_bits(void) { return ln_probe_dot() == LN_DOT_SATURATING; }

#else

// One nibble of each half of a word is multiplied by two 16-bit elements of A. Three of the four
// are masked where they lie, so A's elements are scaled to make every product GAIN times too large.
enum { WORD_STEPS = 4, GAIN = 256, HAS_DIGITS = false };

LN_INLINE void store_in_step_order(i16x8 first, i16x8 second, uint8_t *to) {
  const i16x8 gains = {GAIN, GAIN, GAIN / 16, GAIN / 16, 1, 1, GAIN, GAIN};
  u8x16_store(to, (u8x16)(LN_SHUFFLE(first, first, 0, 4, 1, 5, 2, 6, 3, 7) * gains));
  u8x16_store(to + 16, (u8x16)(LN_SHUFFLE(second, second, 0, 4, 1, 5, 2, 6, 3, 7) * gains));
}
LN_INLINE u32x4 unpack(u32x4 words, size_t step, uint32_t mask) {
  return step == 3 ? (u32x4)((u16x8)words >> 12) : words & mask * (0x00010001U << 4 * step);
}
LN_INLINE i32x4 multiply_add(const bool SUMS_16_BITS, i32x4 a, u32x4 weights, i32x4 sums) {
  (void)SUMS_16_BITS;
  return sums + i32x4_dot((i16x8)a, (i16x8)weights);
}
static inline bool cpu_sums_in_16_bits(void) { return false; }

#endif

enum { STEPS = CHUNK_WORDS * WORD_STEPS };

LN_INLINE i32x4 widen_sums(const bool SUMS_16_BITS, i32x4 sums) {
  return SUMS_16_BITS ? i32x4_add_pairs((i16x8)sums) : sums;
}
LN_INLINE f32x4 finish(const bool SUMS_16_BITS, i32x4 sums) {
  return f32x4_from_i32(widen_sums(SUMS_16_BITS, sums));
}

// 32 activations of one row of A.
typedef struct {
  uint8_t steps[STEPS][4];
  float scale, sum; // the sum is of the rounded numbers, before the scale
  // Of a tile's sums: minus the product with weights that are all the largest. The first of the
  // digits has that with the middle weight, and the second has `sum` as an integer.
  uint32_t start;
} chunk;

typedef struct {
  const ln_nbits_matmul *matmul;
  chunk *rows;         // [tile, chunk, row of the tile]
  size_t chunks;       // in a row
  unsigned chunks_log; // in a block
  size_t tiled_rows;
  ln_residuals *residuals; // of each row, if the rows are in digits
  bool sums_16_bits;
  // Constants, which the compilers would otherwise rebuild or unroll by.
  uint32_t mask;
  int32_t default_zero;
  size_t steps;
} int8_work;

static inline chunk *first_chunk(const int8_work *work, size_t row) {
  if (work->residuals) row *= TILE_ROWS;
  return work->rows + (row - row % TILE_ROWS) * work->chunks + row % TILE_ROWS;
}

// The matmul with A quantised to 8 bits if it may be, and otherwise in digits, which take at most
// LN_MOST_GEMV_ROWS rows. The weights have 4 bits, in blocks of a chunk or more that lie in order.
// Returns false for lack of memory, or with no error set if a row has too many residuals.
bool ln_nbits_multiply_int8(const ln_nbits_matmul *matmul);
// Fills the job's rows. Shares the work between threads.
void ln_nbits_quantize_rows(const int8_work *work);
// The tiled rows with panels [begin, end), on the calling thread, and the bytes of scratch for it.
void ln_nbits_multiply_tiles(const int8_work *work, size_t begin, size_t end, void *scratch);
size_t ln_nbits_tile_scratch(const int8_work *work);

#endif
