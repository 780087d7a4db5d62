// Converts float32 activations to fixed point, so that integer dot products can multiply them by
// quantised weights with the accuracy of float32.
//
// Activations that share a fixed-point unit keep as many bits as the largest of them leaves. So,
// as in LLM.int8() (Dettmers et al.), those that do not fit are listed as residuals, which the
// kernel multiplies in float32. There are two kinds:
//
// - An outlier, far above the row's geometric mean, is left out whole, so that it cannot coarsen
//   its neighbours' unit. Infinities and NaN are outliers too.
// - Of an activation so small that rounding would change it by more than 2^-14 of itself, the
//   rounding error is listed. That bounds the error even where only one weight is not zero.
#ifndef LN_CPU_GEMM_KERNELS_FIXED_POINT_H
#define LN_CPU_GEMM_KERNELS_FIXED_POINT_H

#include "core/memory.h"

typedef struct {
  size_t index; // in the row
  float value;
} ln_residual;

// The residuals of one row.
typedef struct {
  ln_residual *items;
  size_t count, capacity; // `count` goes on past the capacity
  float outlier_limit;
} ln_residuals;

// With more residuals than this, a row of `k` activations is quicker in float32 throughout.
static inline size_t ln_residual_capacity(size_t k) { return k / 8; }

// An empty list for the row `a`, in `items`, which has that capacity. `digits` is the number of
// signed bytes, 3 or 4, that hold each fixed-point number.
ln_residuals ln_residuals_for_row(ln_residual *items, const float *a, size_t k, size_t digits);

// Rounds `count` activations, a multiple of 4, to integers that share a unit, and returns the unit.
// It is a power of two, so that activations of few bits stay exact.
// `first` is the index of `a` in its row. With 3 digits, the magnitudes of the integers add up to
// at most 2^27 + count.
float ln_to_fixed_point(int32_t *integers, const float *a, size_t first, size_t count,
                        size_t digits, ln_residuals *residuals);

// The two's complement bytes of an integer, changed into digits from -128 to 127 of the same value.
#define LN_SIGNED_DIGITS(bits) (((bits) + 0x80808080U) ^ 0x80808080U)

// Whether the activations are finite, and small enough that their products with unscaled 8-bit
// weights cannot overflow when they are summed.
bool ln_may_scale_after_sum(const float *a, size_t count);

#endif
