// For operators that are written once for every type, on numbers widened to 64 bits.
#ifndef LN_OPS_MATH_WIDE_H
#define LN_OPS_MATH_WIDE_H

#include "device/jobs/numbers.h"
#include "ops/epilogue.h"

// The elements of a tensor without gaps, in their order in memory, until the operator returns.
// They may be the tensor's own.
const ln_number *ln_widened(ln_call *call, const ln_tensor *tensor, ln_type wide);
// Makes an output of `type` from the elements of a dense tensor, or NULL from a failed call.
bool ln_output_converted(ln_call *call, size_t index, ln_tensor *tensor, ln_type type);

#endif
