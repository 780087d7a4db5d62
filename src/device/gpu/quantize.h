// How the shaders of quantised jobs are given scales and zero points: as a uniform, or as a
// binding.
#ifndef LN_GPU_QUANTIZE_H
#define LN_GPU_QUANTIZE_H

#include "device/gpu/dispatch.h"
#include "device/jobs/quantize.h"

// For scales and zero points. One number of the host, or `absent` for NULL, takes no binding: it is
// the float `u.NAME`. Others are bound, and `u.NAME` is their step: 1, or 0 for one number.
void ln_dispatch_numbers(ln_dispatch *dispatch, const char *name, const ln_tensor *numbers,
                         float absent);

// The numbers if they take a binding there, or else NULL.
static inline const ln_tensor *ln_if_bound(const ln_tensor *numbers) {
  return numbers && (numbers->count > 1 || ln_device_of(numbers) == LN_GPU) ? numbers : NULL;
}

#endif
