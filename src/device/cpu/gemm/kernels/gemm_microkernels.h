// The interface of the float32 GEMM's microkernels, which multiply a strip of rows of A by whole
// panels of packed B.
#ifndef LN_CPU_GEMM_KERNELS_GEMM_MICROKERNELS_H
#define LN_CPU_GEMM_KERNELS_GEMM_MICROKERNELS_H

#include "device/cpu/gemm/kernels/gemm.h"

// x86-64 has 16 vector registers, of which V8 keeps one. Twelve accumulators, two of B and one of A
// fill the rest; without a fused multiply-add the product needs one too.
#ifdef __wasm_relaxed_simd__
enum { LN_GEMM_ROWS = 6 };
#else
enum { LN_GEMM_ROWS = 4 };
#endif

// C = clamp(A * B + bias + residual), in whole panels. `k` may be zero.
typedef struct {
  size_t rows, panels, k;
  const float *a, *b;
  float *c;
  size_t a_stride, c_stride;
  const float *bias;   // or NULL
  ln_operand residual; // its data may be NULL
  bool clamps;
  float low, high;
  bool is_half; // only the first four columns of each panel are wanted
} ln_gemm_strip;

// Takes any number of rows from 1 on.
void ln_gemm_tiles(const ln_gemm_strip *strip);

#endif
