// Conversion between any two LN_CONVERTIBLE types, by the rules of ONNX's Cast.
#ifndef LN_KERNELS_CONVERT_H
#define LN_KERNELS_CONVERT_H

#include "core/type.h"

// Floats saturate where the target is an 8-bit float. The arrays do not overlap.
void ln_convert(void *to, ln_type to_type, const void *from, ln_type from_type, size_t count);

#endif
