// Conversion between any two LN_CONVERTIBLE types, by the rules of ONNX's Cast.
#ifndef LN_CPU_CONVERT_H
#define LN_CPU_CONVERT_H

#include "core/type.h"

typedef enum { LN_ROUND_UP, LN_ROUND_DOWN, LN_ROUND_NEAREST } ln_round_mode;

// All zeros gives ONNX's defaults.
typedef struct {
  bool overflow;            // saturate=0: what an 8-bit float cannot hold becomes infinity or NaN
  ln_round_mode round_mode; // for float8e8m0; every other float rounds to nearest, ties to even
} ln_convert_options;

// The arrays do not overlap. A float that does not fit an integer type is undefined in ONNX: here
// NaN gives 0, types of 32 and 64 bits saturate, and narrower ones keep the low bits of an int32.
void ln_convert_with(void *to, ln_type to_type, const void *from, ln_type from_type, size_t count,
                     ln_convert_options options);
// With the default options.
void ln_convert(void *to, ln_type to_type, const void *from, ln_type from_type, size_t count);

#endif
