// Bilinear samples of all the channels of float32 images, at the points of a grid.
#ifndef LN_CPU_IMAGE_KERNELS_BILINEAR_H
#define LN_CPU_IMAGE_KERNELS_BILINEAR_H

#include "core/memory.h"

typedef struct {
  const float *x;
  size_t dims[4];       // images, channels, rows, columns; none is 0
  ptrdiff_t strides[4]; // of those
  const float *grid;    // [images, points, 2]: across then down, from -1 to 1 over the image
  size_t points;
  bool align_corners; // -1 and 1 are the middles of the outer pixels, and not their edges
  bool clamps;        // the border goes on outside the image, in place of zeros
  float *y;           // [images, points, channels]
} ln_bilinear;

// Shares the work between threads.
void ln_bilinear_run(const ln_bilinear *work);

#endif
