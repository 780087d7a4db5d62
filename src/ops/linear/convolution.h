// What the convolutions of every type share. They take any order in memory and give channels-last.
#ifndef LN_OPS_LINEAR_CONVOLUTION_H
#define LN_OPS_LINEAR_CONVOLUTION_H

#include "device/cpu/conv/conv.h"
#include "ops/epilogue.h"
#include "ops/window.h"

typedef struct {
  ln_window_attributes window;
  size_t groups;
} ln_conv_params;

bool ln_conv_configure(ln_config *config, void *params);

// For each group, a product of [pixels, k] patches with [k, n] weights.
typedef struct {
  ln_window window;
  size_t order[LN_MAX_RANK]; // channels-last
  ln_tensor *input;          // channels-last
  ln_shape result;
  size_t groups, pixels, k, n;
  size_t in_channels, out_channels; // of all the groups
  ln_patches patches;               // of one group
  bool is_pointwise;                // the patches are just the input's pixels
} ln_convolution;

bool ln_convolution_plan(ln_call *call, ln_convolution *conv, const ln_conv_params *params,
                         ln_tensor *input, const ln_shape *weights);

// The job for a float32 kernel, if the window has one axis or two.
ln_conv_2d ln_conv_plane(const ln_window *window, const ln_tensor *input, const ln_tensor *weights,
                         const ln_tensor *result, const ln_chain *chain);

// Whether weights [M, C / groups, ...] can be divided into that many groups, and so be packed.
bool ln_conv_weights_fit(const ln_tensor *weights, size_t groups);
// The weights in channels-last order, which makes them a matrix [M, k].
ln_tensor *ln_conv_weight_matrix(ln_call *call, ln_tensor *weights);

#endif
