#include "device/cpu/random/kernels/sampling.h"

void ln_row_temper(float *x, size_t count, float largest, float temperature) {
  for (size_t i = 0; i < count; i++) x[i] = (x[i] - largest) / temperature;
}

double ln_total(const float *weights, size_t count) {
  double total = 0;
  for (size_t i = 0; i < count; i++) total += weights[i];
  return total;
}

// The bits of such floats are in their order, so the lightest to keep is found a byte at a time.
void ln_keep_heaviest(float *weights, size_t count, double goal, bool by_sum) {
  const uint32_t *bits = (const uint32_t *)weights;
  uint32_t lightest = 0, known = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    double amounts[256] = {0};
    for (size_t i = 0; i < count; i++) {
      if ((bits[i] & known) == lightest) amounts[bits[i] >> shift & 255] += by_sum ? weights[i] : 1;
    }
    uint32_t byte = 255;
    for (; byte && (amounts[byte] == 0 || amounts[byte] < goal); byte--) goal -= amounts[byte];
    lightest |= byte << shift;
    known |= 255U << shift;
  }
  for (size_t i = 0; i < count; i++) weights[i] = bits[i] < lightest ? 0 : weights[i];
}

size_t ln_draw(const float *weights, size_t count, double point) {
  size_t drawn = 0;
  for (size_t i = 0; i < count && point >= 0; i++) {
    if (weights[i] > 0) drawn = i;
    point -= weights[i];
  }
  return drawn;
}
