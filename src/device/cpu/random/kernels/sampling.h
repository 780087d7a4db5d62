// The steps of sampling a token: temperature, top-k and top-p filtering, and the random choice.
// Each takes time linear in the size of the vocabulary. Weights are probabilities that need not add
// up to 1; they are finite and not negative.
#ifndef LN_CPU_RANDOM_KERNELS_SAMPLING_H
#define LN_CPU_RANDOM_KERNELS_SAMPLING_H

#include "core/memory.h"

// x = (x - largest) / temperature
void ln_apply_temperature(float *x, size_t count, float largest, float temperature);
double ln_total_weight(const float *weights, size_t count);
// Keeps the fewest of the largest weights whose sum (top-p) or number (top-k) reaches the goal, and
// any that tie with them. The others become 0.
void ln_keep_top(float *weights, size_t count, double goal, bool by_sum);
// The first index at which the running sum passes `point`. Its weight is not 0.
size_t ln_sample_index(const float *weights, size_t count, double point);

#endif
