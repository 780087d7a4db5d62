// The jobs on linearly quantised tensors: quantising and dequantising, elementwise functions from
// one such tensor to another, and matmuls and convolutions with exact integer sums.
#ifndef LN_JOBS_QUANTIZE_H
#define LN_JOBS_QUANTIZE_H

#include "device/jobs/conv.h"
#include "device/jobs/matmul.h"

// The integer types whose elements take a byte in memory, and those that take at most two.
#define LN_SMALL_INTEGERS (LN_BYTES | LN_SUBBYTE_INTEGERS)
#define LN_QUANTIZED_INTEGERS (LN_SMALL_INTEGERS | LN_TYPE(INT16) | LN_TYPE(UINT16))

enum { LN_BYTE_VALUES = 256 };

// The integer q, from `low` to `high`, stands for (q - zero_point) * scale. It is signed if `low`
// is.
typedef struct {
  float scale;
  int32_t zero_point, low, high;
} ln_quantization;

// The range of one of LN_QUANTIZED_INTEGERS, with a scale of 1 and a zero point of 0.
ln_quantization ln_quantization_of(ln_type type);

// ---- Element by element. `x` has no gaps, and `y` is a new tensor that lies in the same order.

// y = (x - zero) * scale, or x / scale + zero, saturated. For integers, the quotient is rounded
// with ties to even, and NaN gives the lowest.
struct ln_quantize_job {
  const ln_tensor *x, *y;
  bool dequantizes;
  // Dense, or NULL for those of `uniform`.
  ln_tensor *scales, *zeros;
  ln_quantization uniform; // with the range of the integers, if that is what they are
  // With several scales, the elements lie as [outer, length, inner]. There is one scale for each
  // place along `length`, or else they are [outer, blocks, inner]. `length` is 0 with one scale.
  size_t length, inner, block_size;
  ln_type precision; // of the division
  bool overflows;    // small floats do, in place of saturating
};

// Dynamic quantisation: takes float32 to uint8, with the range that just covers zero and all of x
// but its NaNs.
struct ln_dynamic_quantize_job {
  const ln_tensor *x, *y, *scale, *zero;
};

// Each byte becomes its entry of a table. Without one, it is dequantised, passed through stages
// that have no operands, and quantised.
struct ln_look_up_job {
  const ln_tensor *x, *y, *table;
  const ln_quantization *from, *to;
  ln_stages stages;
};

// The sum or the product of what two 8-bit tensors stand for. They broadcast, and may be strided.
struct ln_quantized_binary_job {
  ln_tensor *inputs[2];
  ln_stage_kind kind;
  ln_quantization from[2], to;
  ln_tensor *result; // from ln_broadcast_result, and not empty
};

// ---- Matmuls and convolutions

// The sums of (a - a_zero) * (b - b_zero), plus the bias, in 32 bits that wrap. An int32 result is
// those. For a float32 one they are scaled and passed through the chain, and for an 8-bit one then
// rounded, raised by `result_zero` and saturated.
struct ln_integer_matmul_job {
  ln_tensor *a, *b; // may be strided; `b` may be as pack_integers gave it
  // Dense, or NULL. One number, or one for each row (column) of each matrix of the result.
  ln_tensor *a_zero, *b_zero;
  // One for each column, or NULL. One of float32 is first divided by the scale and rounded down.
  ln_tensor *bias;
  // The scale is b_scale * (factor * a_scale) / divisor, in float32, or 1 if `b_scale` is NULL.
  // That has one number, or one for each column. `a_scale` has one, or is NULL.
  ln_tensor *a_scale, *b_scale;
  float factor, divisor;
  int32_t result_zero;
  ln_chain chain;

  // One of these is set. The rows of a planned matmul are contiguous, and the input and the result
  // of a convolution are channels-last.
  const ln_matmul_plan *matrices;
  const ln_convolution *convolution;
  const ln_tensor *result; // not empty
};

// Lays out constant weights, which are not empty, to be the `b` of many matmuls.
struct ln_pack_integers_job {
  ln_tensor *weights;
  size_t groups;   // of a convolution, or 0 for a matrix
  bool transposed; // the matrix is [n, k]
};

#endif
