// A float16 B that stays at two bytes a weight, in the panels of gemm.h. For a few rows the weights
// are widened in registers, and for many a slice at a time in cache. They are stored 2^10 times as
// large, so that none is subnormal and each widens exactly, in two instructions.
#ifndef LN_CPU_GEMM_KERNELS_GEMM_F16_H
#define LN_CPU_GEMM_KERNELS_GEMM_F16_H

#include "device/cpu/gemm/kernels/gemm.h"

// Whether all of these float16 are finite, and small enough to be stored so.
bool ln_gemm_f16_can_pack(const uint16_t *weights, size_t count);
// As ln_gemm_pack, for weights that fit.
void ln_gemm_f16_pack(uint16_t *packed, const uint16_t *b, size_t k, size_t n, ptrdiff_t k_stride,
                      ptrdiff_t n_stride);

// `count` is a multiple of LN_GEMM_PANEL.
void ln_gemm_f16_widen(float *to, const uint16_t *packed, size_t count);
// Scales a row to make up for the weights' stored scale. Returns false if it is too large for that.
bool ln_gemv_f16_prepare_row(float *prepared, const float *a, size_t k);
// Such a row times `n` columns, with the bits that the widened weights would give.
void ln_gemv_f16(float *c, const float *a, const uint16_t *packed, size_t k, size_t n);

#endif
