// Convolutions of channels-last float32 images that have something quicker than patches and GEMM.
#ifndef LN_KERNELS_CONV_H
#define LN_KERNELS_CONV_H

#include "kernels/patches.h"
#include "kernels/stages.h"

// The epilogue's rows are the output's pixels, and its columns the channels.
typedef struct {
  size_t images, in_channels, out_channels;
  ln_window_axis y, x;
  const float *input, *weights;
  float *output;
  ln_stages epilogue;
} ln_conv_2d;

// Each channel with a filter of its own; there are at least four. Weights are [y, x, channel].
void ln_depthwise_run(const ln_conv_2d *conv);
// The same on the calling thread, as within a task.
void ln_depthwise_serial(const ln_conv_2d *conv);

// Whether the window is a plain 3x3, on an image and channels large enough to repay the transforms.
bool ln_winograd_pays(const ln_conv_2d *conv);
// Winograd's F(4x4, 3x3), with a quarter of the multiplications. Weights are the packed B of the
// same convolution as a GEMM. Fails only for lack of memory.
bool ln_winograd_run(const ln_conv_2d *conv);

#endif
