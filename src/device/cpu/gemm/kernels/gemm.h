// The float32 GEMM: C = epilogue(A * B), with A [m, k], B [k, n] and C [m, n]. It serves matmuls,
// convolutions, attention and recurrent layers.
//
// B is packed into panels of 8 columns, once at load if it is a weight. A is read in place, or for
// a convolution is gathered by im2col one block at a time. The microkernel computes a tile of 6x8
// results with relaxed SIMD, and of 4x8 without. With more registers it is 4x16 or 5x16.
#ifndef LN_CPU_GEMM_KERNELS_GEMM_H
#define LN_CPU_GEMM_KERNELS_GEMM_H

#include "core/memory.h"
#include "device/cpu/conv/kernels/im2col.h"
#include "device/cpu/elementwise/kernels/stages.h"

// Packed B is panels of this many columns, each [k, LN_GEMM_PANEL], the last filled out with zeros.
enum { LN_GEMM_PANEL = 8 };

// The size of packed B, in floats.
static inline size_t ln_gemm_packed_size(size_t k, size_t n) {
  return ln_size_mul(k, ln_round_up(n, LN_GEMM_PANEL));
}

// B's element (i, j) is b[i * k_stride + j * n_stride]. Runs on the calling thread.
void ln_gemm_pack(float *packed, const float *b, size_t k, size_t n, ptrdiff_t k_stride,
                  ptrdiff_t n_stride);

typedef struct {
  size_t m, n, k;
  const float *a;
  size_t a_stride;
  const ln_im2col *im2col; // if set, A's rows are these windows of the image at `a`
  const float *b;
  float *c;
  size_t c_stride;
  // A leading addition of a row (a bias), one of a matrix (a residual) and a clamp, in that order,
  // cost next to nothing. The residual may be C itself, which accumulates into it.
  ln_stages epilogue;
} ln_gemm;

// Shares the work between threads. Fails only for lack of memory.
bool ln_gemm_run(const ln_gemm *gemm);
// On the calling thread, as within a task. Does not take im2col.
void ln_gemm_serial(const ln_gemm *gemm);

// For a B that is used once by a few rows, so that packing it would not pay. Both run on the
// calling thread, with B's rows `b_stride` apart and no epilogue.
void ln_gemm_unpacked(const ln_gemm *gemm, size_t b_stride);            // B is [k, n]
void ln_gemm_unpacked_transposed(const ln_gemm *gemm, size_t b_stride); // B is [n, k]

#endif
