// The matmul of float64, and of 64-bit integers that wrap: C [m, n] = A [m, k] * B [k, n].
#ifndef LN_CPU_GEMM_KERNELS_GEMM_64BIT_H
#define LN_CPU_GEMM_KERNELS_GEMM_64BIT_H

#include "core/type.h"

typedef struct {
  ln_type type;
  size_t m, n, k;
  const void *a, *b;
  ptrdiff_t a_stride, b_row_stride, b_column_stride;
  void *c;
  size_t c_stride;
} ln_gemm_64bit;

// On the calling thread.
void ln_gemm_64bit_run(const ln_gemm_64bit *gemm);

#endif
