// The matmul of float32 rows with block-quantised weights of 2, 4 or 8 bits. Each block of a column
// has a scale and a zero point. The weights stay packed, beside their scales, and are never
// dequantised as a whole. There are five methods:
//
// - If the model allows it, activations are quantised to 8 bits and multiplied by 4-bit weights in
//   integers (nbits_int8.c).
// - Otherwise a few rows are converted to fixed point, which keeps float32's accuracy. With relaxed
//   SIMD and 4-bit weights they are split into three 8-bit digits (nbits_int8.c).
// - For other widths, or without relaxed SIMD, x86 splits them into two 16-bit digits
//   (nbits_int16.c).
// - Failing those, a few rows are multiplied in float32 (nbits.c).
// - Many rows share panels that are dequantised in cache for the float32 GEMM (nbits.c).
#ifndef LN_CPU_GEMM_KERNELS_NBITS_H
#define LN_CPU_GEMM_KERNELS_NBITS_H

#include "device/cpu/gemm/column_slices.h"

// The arrays are panels of LN_GEMM_PANEL columns, the last filled out with zeros. A block's scales
// lie with its weights, so that a panel is one stream.
typedef struct {
  size_t k, n, bits;
  size_t block_size, blocks; // a power of two from 16 up, and how many cover k
  // [panel, block, item, column]. A block's items are its float32 scale and then its words, in
  // which the first weight has the lowest bits.
  const uint32_t *items;
  // At most one of these is set, as [panel, block, column]. The default is 2^(bits - 1).
  const uint8_t *zeros;
  const float *float_zeros;
  const int32_t *block_of; // if set, the block whose scale and zero point each of k rows takes
} ln_nbits_matrix;

// The items of one column in one block.
static inline size_t ln_nbits_block_items(size_t block_size, size_t bits) {
  return 1 + block_size / 16 * bits / 2;
}

typedef struct {
  ln_nbits_matrix b;
  size_t m;
  const float *a;    // [m, k]
  float *c;          // [m, n]
  bool may_quantize; // whether A may be rounded to 8 bits, in blocks of 32
  ln_stages epilogue;
} ln_nbits_matmul;

// Shares the work between threads. Returns the name of the kernel, or NULL for lack of memory.
const char *ln_nbits_multiply(const ln_nbits_matmul *matmul);

// Weights that are each a 4-bit index into a codebook, the first in the high half of its byte.
typedef struct {
  const uint8_t *indices;
  const float *codebook, *scales;
  size_t block_size;
} ln_codebook_weights;

// Writes weights [at, end), and one more if that finishes a byte. The first starts a byte.
void ln_expand_codebook(const ln_codebook_weights *weights, size_t at, size_t end, float *to);

#endif
