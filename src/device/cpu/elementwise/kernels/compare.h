// Comparisons, masks, and choices between two arrays. The output may be one of the inputs.
#ifndef LN_CPU_ELEMENTWISE_KERNELS_COMPARE_H
#define LN_CPU_ELEMENTWISE_KERNELS_COMPARE_H

#include "device/jobs/numbers.h"

// Adjacent elements if the step is 1, or one repeated element if it is 0.
typedef struct {
  const void *data;
  size_t step;
} ln_row;

void ln_compare_f32(uint8_t *out, ln_row a, ln_row b, size_t count, unsigned outcomes);
// For signed integers of 4 or 8 bytes.
void ln_compare_integers(uint8_t *out, ln_row a, ln_row b, size_t count, unsigned outcomes,
                         size_t size);
// Whether each element of 4 bytes has just these bits under the mask.
void ln_match_bits(uint8_t *out, ln_row a, size_t count, int32_t mask, int32_t bits);
// The lesser or the greater of each pair, as `outcome` says, or NaN if either is.
void ln_extreme_f32(float *out, ln_row a, ln_row b, size_t count, unsigned outcome);
// For bools. Bit n of `truth` is the result where n of the two are true.
void ln_logic(uint8_t *out, ln_row a, ln_row b, size_t count, unsigned truth);
// `a` where the bool is true, else `b`. Elements are `size` bytes.
void ln_select(void *out, ln_row condition, ln_row a, ln_row b, size_t count, size_t size);

#endif
