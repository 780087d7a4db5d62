// The sliding window of convolutions and pools, over the spatial axes of an [N, C, ...] tensor.
#ifndef LN_JOBS_WINDOW_H
#define LN_JOBS_WINDOW_H

#include "core/shape.h"

// How a window slides along one axis. Tap t of output o reads o * stride + t * dilation - pad.
typedef struct {
  size_t input, output, kernel, stride, dilation;
  ptrdiff_t pad;     // before the first element
  ptrdiff_t pad_end; // after the last
} ln_window_axis;

// Every position that a window reaches, padding included, fits an int32.
typedef struct {
  size_t rank;
  ln_window_axis axes[LN_MAX_RANK - 2];
} ln_window;

// The axis that lies `from_end` before the last. A window has as many of length 1 as are asked for.
static inline ln_window_axis ln_window_axis_from_end(const ln_window *window, size_t from_end) {
  return from_end < window->rank
             ? window->axes[window->rank - 1 - from_end]
             : (ln_window_axis){.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
}

// The order in memory, 0, 2, 3, ..., 1, that convolutions give their results.
void ln_channels_last_order(size_t rank, size_t *order);

#endif
