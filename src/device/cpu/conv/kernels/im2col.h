// im2col: the windows of a convolution over a channels-last image, laid out as the rows of a matrix
// so that a GEMM can multiply them by the filters. The rows are gathered a block at a time, so the
// whole matrix never exists.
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
} ln_im2col;

// The windows over one group's channels.
static inline ln_im2col ln_im2col_of(const ln_convolution *conv) {
  return (ln_im2col){conv->window.rank, conv->window.axes, conv->in_channels / conv->groups,
                     conv->in_channels};
}

// A line runs along the last axis; lines and their taps are counted over all the other axes.
size_t ln_im2col_line_taps(const ln_im2col *im2col);
// The line of the input that this tap of a line of the output reads, or -1 if it reads padding.
ptrdiff_t ln_im2col_line(const ln_im2col *im2col, size_t output_line, size_t line_tap);

// Writes rows [first, first + count), `row_bytes` apart. Padding is the byte `fill`.
void ln_im2col_gather(const ln_im2col *im2col, const void *image, size_t element_size, uint8_t fill,
                      size_t first, size_t count, void *rows, size_t row_bytes);

#endif
