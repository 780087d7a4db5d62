// MT19937, seeded and read as by numpy.random.RandomState, which ONNX's reference uses.
#ifndef LN_CPU_RANDOM_KERNELS_MERSENNE_TWISTER_H
#define LN_CPU_RANDOM_KERNELS_MERSENNE_TWISTER_H

#include <stddef.h>
#include <stdint.h>

enum { LN_TWISTER_WORDS = 624 };

typedef struct {
  uint32_t words[LN_TWISTER_WORDS + 1]; // the last is for the new first, as the end wraps around
  double numbers[LN_TWISTER_WORDS / 2]; // made of those
  size_t left;
} ln_twister;

void ln_twister_seed(ln_twister *twister, uint32_t seed);
// Numbers in [0, 1), with 53 random bits.
void ln_random_uniform(ln_twister *twister, double *values, size_t count);
// Standard normal numbers. They come in pairs, so an odd count writes one more.
void ln_random_normal(ln_twister *twister, double *values, size_t count);

#endif
