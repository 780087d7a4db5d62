// float32 functions that are common enough for vector code, but are never fused as stages.
#ifndef LN_CPU_ELEMENTWISE_KERNELS_UNARY_H
#define LN_CPU_ELEMENTWISE_KERNELS_UNARY_H

#include <stddef.h>

// `count` is a multiple of 4, and `y` may be `x`.
typedef void ln_unary_kernel(const float *x, float *y, size_t count, const float parameters[2]);

ln_unary_kernel ln_floor_f32, ln_ceil_f32, ln_round_f32;
ln_unary_kernel ln_log_f32, ln_log1p_f32, ln_expm1_f32, ln_sin_f32, ln_cos_f32, ln_atan_f32;
ln_unary_kernel ln_sign_f32, ln_reciprocal_f32;
ln_unary_kernel ln_softsign_f32, ln_softplus_f32, ln_mish_f32;
// x > parameters[0] ? x : 0
ln_unary_kernel ln_thresholded_f32;
// parameters[1] * (x < 0 ? parameters[0] * (e^x - 1) : x)
ln_unary_kernel ln_selu_f32;
// x < 0 ? parameters[0] * (e^(x / parameters[0]) - 1) : x
ln_unary_kernel ln_celu_f32;

#endif
