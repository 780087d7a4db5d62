// Drawing an index by weight, in time linear in their number. Weights are finite and not negative.
#ifndef LN_CPU_RANDOM_KERNELS_SAMPLING_H
#define LN_CPU_RANDOM_KERNELS_SAMPLING_H

#include "core/memory.h"

// x = (x - largest) / temperature
void ln_row_temper(float *x, size_t count, float largest, float temperature);
double ln_total(const float *weights, size_t count);
// Keeps the fewest of the heaviest whose sum, or else whose number, reaches the goal, and those
// that tie with them. The others become 0.
void ln_keep_heaviest(float *weights, size_t count, double goal, bool by_sum);
// The first index at which the running sum passes `point`. Its weight is not 0.
size_t ln_draw(const float *weights, size_t count, double point);

#endif
