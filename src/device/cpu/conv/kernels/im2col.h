// A convolution's windows over a channels-last image, as the rows of a matrix. They are gathered
// a few rows at a time, so the whole matrix never exists.
#ifndef LN_CPU_CONV_KERNELS_IM2COL_H
#define LN_CPU_CONV_KERNELS_IM2COL_H

#include "device/jobs/conv.h"

// Row r is the window of output position r, counted over images and then the axes. Its columns
// count over the taps and then the channels.
typedef struct {
  size_t rank;
  const ln_window_axis *axes;
  size_t channels;     // taken from each pixel
  size_t pixel_stride; // in elements; more than `channels` for one group of several
} ln_patches;

// Those of one group.
static inline ln_patches ln_patches_of(const ln_convolution *conv) {
  return (ln_patches){conv->window.rank, conv->window.axes, conv->in_channels / conv->groups,
                      conv->in_channels};
}

// A line runs along the last axis; lines and their taps are counted over all the other axes.
size_t ln_patches_line_taps(const ln_patches *patches);
// The line of the input that this tap of a line of the output reads, or -1 if it reads padding.
ptrdiff_t ln_patches_line(const ln_patches *patches, size_t output_line, size_t line_tap);

// Writes rows [first, first + count), `row_bytes` apart. Padding is the byte `fill`.
void ln_patches_gather(const ln_patches *patches, const void *image, size_t element_size,
                       uint8_t fill, size_t first, size_t count, void *rows, size_t row_bytes);

#endif
