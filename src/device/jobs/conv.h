// Convolutions. They take any order in memory and give channels-last.
#ifndef LN_JOBS_CONV_H
#define LN_JOBS_CONV_H

#include "device/jobs/stages.h"
#include "device/jobs/window.h"

// The sizes of a convolution of any type: for each group, a product of [pixels, k] patches with
// [k, n] weights. A patch counts over the taps, and then the group's channels.
typedef struct {
  ln_window window;
  size_t order[LN_MAX_RANK]; // channels-last
  ln_shape result;
  size_t groups, pixels, k, n;
  size_t in_channels, out_channels; // of all the groups
  bool is_pointwise;                // the patches are just the input's pixels
} ln_convolution;

// A tensor [N, C, ...] itself, or a temporary copy, with its channels last in memory. That makes
// weights [M, C / groups, ...] a matrix [M, k]. NULL stays NULL.
ln_tensor *ln_as_channels_last(ln_call *call, ln_tensor *tensor);

#endif
