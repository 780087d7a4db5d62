// The 8-bit GEMM: (A - a_zero) * (B - b_zero) + bias, in 32 bits that wrap. It serves quantised
// matmuls and convolutions.
//
// It is exact over the whole range of both types, on every CPU: B is packed to suit the way in
// which this CPU multiplies bytes (see byte_dot.h). A tile of 4x8 sums, or 4x16 with more
// registers, is scaled and biased in its registers. Where the CPU has no 32-bit sum of bytes, small
// weights are summed in 16 bits for as long as that cannot overflow.
#ifndef LN_CPU_QGEMM_KERNELS_QGEMM_H
#define LN_CPU_QGEMM_KERNELS_QGEMM_H

#include "core/memory.h"
#include "device/cpu/conv/kernels/im2col.h"
#include "device/cpu/elementwise/kernels/stages.h"

// The size of packed B in bytes, which is a multiple of 16.
size_t ln_qgemm_packed_size(size_t k, size_t n);
// B's element (i, j) is b[i * k_stride + j * n_stride].
void ln_qgemm_pack(void *packed, const void *b, bool is_signed, size_t k, size_t n,
                   ptrdiff_t k_stride, ptrdiff_t n_stride);

typedef enum {
  LN_QGEMM_INT32,   // the sums
  LN_QGEMM_FLOAT32, // epilogue(sums as floats)
  LN_QGEMM_UINT8,   // those floats rounded, ties to even, plus c_zero, saturated
  LN_QGEMM_INT8,
} ln_qgemm_output;

typedef struct {
  size_t m, n, k;
  const void *a;
  size_t a_stride;
  const ln_im2col *im2col; // if set, A's rows are these windows of the image at `a`
  bool a_signed;
  int32_t a_zero;
  const void *b;
  bool b_signed;
  const void *b_zeros; // of B's own type; NULL for none
  size_t b_zero_step;  // 1 for one for each column, 0 for one for all
  const int32_t *bias; // one for each column, or NULL
  ln_qgemm_output output;
  void *c;
  size_t c_stride;
  int32_t c_zero;
  ln_stages epilogue;
} ln_qgemm;

// Shares the work between threads. Fails only for lack of memory.
bool ln_qgemm_run(const ln_qgemm *qgemm);

#endif
