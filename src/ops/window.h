// The sliding window that convolutions and pools share: its attributes and its arithmetic.
#ifndef LN_OPS_WINDOW_H
#define LN_OPS_WINDOW_H

#include "device/jobs/window.h"
#include "ops/op.h"

typedef enum { LN_PAD_NOTSET, LN_PAD_SAME_UPPER, LN_PAD_SAME_LOWER, LN_PAD_VALID } ln_auto_pad;

// Each list is NULL if absent.
typedef struct {
  const ln_tensor *kernel_shape, *strides, *dilations, *pads;
  ln_auto_pad auto_pad;
  bool ceil_mode;
} ln_window_attributes;

bool ln_window_configure(ln_config *config, ln_window_attributes *attributes);

// Checks the attributes against the input's shape and sets all but the outputs and automatic
// padding. `weights` is the shape [M, C, ...] that gives the kernel, or NULL for a pool.
bool ln_window_read(ln_window *window, const ln_window_attributes *attributes,
                    const ln_shape *input, const ln_shape *weights);
// The same, then the outputs and automatic padding of a convolution or a pool.
bool ln_window_resolve(ln_window *window, const ln_window_attributes *attributes,
                       const ln_shape *input, const ln_shape *weights);

// [batch, channels, outputs...]
ln_shape ln_window_output_shape(const ln_window *window, size_t batch, size_t channels);

#endif
