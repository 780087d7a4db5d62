// float32 reductions over the middle axis of a dense [outer, length, inner] array.
#ifndef LN_CPU_REDUCE_KERNELS_REDUCE_H
#define LN_CPU_REDUCE_KERNELS_REDUCE_H

#include "device/jobs/reduce.h"

// Writes [outer, inner]. No size is zero, and `kind` is at most LN_REDUCE_MIN. Both share the work
// between threads.
void ln_reduce_f32(float *out, const float *x, ln_lines lines, ln_reduction kind);
// The position of the first, or else the last, maximum or minimum.
void ln_locate_f32(int64_t *out, const float *x, ln_lines lines, ln_reduction kind, bool last);

#endif
