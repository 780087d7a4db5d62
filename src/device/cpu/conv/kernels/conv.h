// The float32 convolution kernels that are quicker than im2col and GEMM for certain shapes. All
// take channels-last images with one or two spatial axes.
#ifndef LN_CPU_CONV_KERNELS_CONV_H
#define LN_CPU_CONV_KERNELS_CONV_H

#include "device/cpu/gemm/kernels/gemm.h"

// The epilogue's rows are the output's pixels, and its columns the channels.
typedef struct {
  size_t images, in_channels, out_channels;
  ln_window_axis y, x;
  const float *input, *weights;
  float *output;
  ln_stages epilogue;
} ln_conv_2d;

// Describes a convolution for a float32 kernel, if the window has one axis or two.
ln_conv_2d ln_conv_plane(const ln_window *window, const ln_tensor *input, const ln_tensor *weights,
                         const ln_tensor *result, const ln_chain *chain);

// Each channel with a filter of its own; there are at least four. Weights are [y, x, channel].
void ln_depthwise_run(const ln_conv_2d *conv);
// The same on the calling thread, as within a task.
void ln_depthwise_serial(const ln_conv_2d *conv);

// Groups of so few filters that a GEMM's tile would be mostly empty; there are at least four in
// all. Weights are [y, the group's channel, x, filter]. Fails only for lack of memory.
enum { LN_MOST_NARROW_FILTERS = 4 };
bool ln_narrow_groups_run(const ln_conv_2d *conv, size_t groups);

// A depthwise convolution with the pointwise ones around it, a band of rows at a time. A GEMM
// without a B is absent. Only the first layer's input and the last one's output are set.
typedef struct {
  ln_gemm expand;
  ln_conv_2d depthwise;
  ln_gemm project;
} ln_banded_block;

bool ln_banded_block_pays(const ln_banded_block *block);
// On the calling thread. Fails only for lack of memory.
bool ln_banded_block_run(const ln_banded_block *block);

// Whether Winograd's method is accurate with these filters, each [taps, channels].
bool ln_winograd_suits(const float *filters, size_t count, size_t taps, size_t channels);
// Whether the window suits Winograd's method, on an image and channels that repay its transforms.
bool ln_winograd_pays(const ln_conv_2d *conv);
// Weights are the packed B of the same convolution as a GEMM. Fails only for lack of memory.
bool ln_winograd_run(const ln_conv_2d *conv);

// A new reference to weights [C, M / groups, ...] as each group's packed B in turn, which is
// [C / groups, taps * M / groups].
ln_tensor *ln_pack_transposed_filters(ln_call *call, ln_tensor *weights, size_t groups);
// A transposed convolution whose windows cover the output exactly once. Weights are the packed B
// [in_channels, taps * out_channels]. Fails only for lack of memory.
bool ln_disjoint_transpose_run(const ln_conv_2d *conv);

#endif
