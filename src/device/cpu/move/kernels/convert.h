// Conversion between any two LN_CONVERTIBLE types, by ONNX's rules.
#ifndef LN_CPU_MOVE_KERNELS_CONVERT_H
#define LN_CPU_MOVE_KERNELS_CONVERT_H

#include "device/jobs/movement.h"

// The arrays do not overlap. A float that does not fit an integer type is undefined in ONNX: here
// NaN gives 0, types of 32 and 64 bits saturate, and narrower ones keep the low bits of an int32.
void ln_convert_with(void *to, ln_type to_type, const void *from, ln_type from_type, size_t count,
                     ln_convert_options options);
// The same, with the default options.
void ln_convert(void *to, ln_type to_type, const void *from, ln_type from_type, size_t count);

#endif
