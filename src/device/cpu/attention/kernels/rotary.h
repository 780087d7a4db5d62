// Rotary position embedding (RoPE), which rotates pairs of a head's channels by angles that depend
// on the token's position.
#ifndef LN_CPU_ATTENTION_KERNELS_ROTARY_H
#define LN_CPU_ATTENTION_KERNELS_ROTARY_H

#include "core/memory.h"

// Rotates the first `pairs` pairs of x, in place. Pair i is (x[2i], x[2i + 1]) if they are
// interleaved, and else (x[i], x[pairs + i]).
void ln_apply_rotary(float *x, const float *cosines, const float *sines, size_t pairs,
                     bool interleaved);

#endif
