// Rotary position embedding.
#ifndef LN_CPU_ATTENTION_KERNELS_ROTARY_H
#define LN_CPU_ATTENTION_KERNELS_ROTARY_H

#include "core/memory.h"

// Turns the first `pairs` pairs of x, in place. Pair i is (x[2i], x[2i + 1]) if they are
// interleaved, and else (x[i], x[pairs + i]).
void ln_rotate_pairs(float *x, const float *cosines, const float *sines, size_t pairs,
                     bool interleaved);

#endif
