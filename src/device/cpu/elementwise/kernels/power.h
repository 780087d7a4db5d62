// Powers of float32, worked out in float64. So one that float32 can hold is exact.
#ifndef LN_CPU_ELEMENTWISE_KERNELS_POWER_H
#define LN_CPU_ELEMENTWISE_KERNELS_POWER_H

#include "device/cpu/elementwise/kernels/compare.h"

// The output may be one of the inputs.
void ln_power_f32(float *out, ln_row bases, ln_row exponents, size_t count);

#endif
