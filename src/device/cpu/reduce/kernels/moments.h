// The means of an image's channels, or their mean squared distances from given centres.
#ifndef LN_CPU_REDUCE_KERNELS_MOMENTS_H
#define LN_CPU_REDUCE_KERNELS_MOMENTS_H

#include <stdbool.h>
#include <stddef.h>

// `data` is [images, channels, pixels], or [images, pixels, channels] if channels come last.
typedef struct {
  const float *data;
  size_t images, channels, pixels;
  bool channels_last;
} ln_planes;

size_t ln_moments_scratch_floats(const ln_planes *planes);
// `centres`, which may be NULL, and `means` are [images, channels]. Shares the work between
// threads, with results that do not depend on how many there are.
void ln_moments(const ln_planes *planes, const float *centres, float *means, float *scratch);

#endif
