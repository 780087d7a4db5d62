// Top-k and top-p filtering by radix select, and sampling by a running sum. Nothing is sorted.
#include "device/cpu/random/kernels/sampling.h"

void ln_apply_temperature(float *x, size_t count, float largest, float temperature) {
  for (size_t i = 0; i < count; i++) x[i] = (x[i] - largest) / temperature;
}

double ln_total_weight(const float *weights, size_t count) {
  double total = 0;
  for (size_t i = 0; i < count; i++) total += weights[i];
  return total;
}

// Radix select. The bits of floats that are not negative sort as the floats do, so the smallest
// weight to keep is found one byte at a time, from a histogram of that byte.
void ln_keep_top(float *weights, size_t count, double goal, bool by_sum) {
  const uint32_t *bits = (const uint32_t *)weights;
  uint32_t threshold = 0, known = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    double amounts[256] = {0};
    for (size_t i = 0; i < count; i++) {
      if ((bits[i] & known) == threshold)
        amounts[bits[i] >> shift & 255] += by_sum ? weights[i] : 1;
    }
    uint32_t byte = 255;
    for (; byte && (amounts[byte] == 0 || amounts[byte] < goal); byte--) goal -= amounts[byte];
    threshold |= byte << shift;
    known |= 255U << shift;
  }
  for (size_t i = 0; i < count; i++) weights[i] = bits[i] < threshold ? 0 : weights[i];
}

size_t ln_sample_index(const float *weights, size_t count, double point) {
  size_t chosen = 0;
  for (size_t i = 0; i < count && point >= 0; i++) {
    if (weights[i] > 0) chosen = i;
    point -= weights[i];
  }
  return chosen;
}
