// Interpolates all the channels of an image at a place between its pixels. Grid sampling,
// region-of-interest pooling and deformable convolution share this.
#ifndef LN_CPU_IMAGE_SAMPLER_H
#define LN_CPU_IMAGE_SAMPLER_H

#include "core/tensor.h"

// An element of a dense tensor of float32 or float64.
static inline double ln_real_at(const ln_tensor *tensor, size_t index) {
  return tensor->type == LN_FLOAT32 ? ((const float *)tensor->data)[index]
                                    : ((const double *)tensor->data)[index];
}

// The pixels that a sample reads along one axis, all inside the image.
typedef struct {
  size_t count, at[4];
  double weights[4];
} ln_taps;

// Adds a tap, unless `at`, a whole number, lies outside [0, length).
void ln_taps_add(ln_taps *taps, double at, size_t length, double weight);
// The taps of linear interpolation at `x`, with zeros all around the image.
ln_taps ln_taps_linear(double x, size_t length);

// Some channels of one image of a channels-last tensor of float32, float64 or complex numbers.
typedef struct {
  const ln_tensor *tensor;
  size_t image, first_channel, channels;
  bool largest; // keep the largest of the weighted pixels instead of adding them up
} ln_sampler;

// Adds `scale` times the sample to each channel's number in `out`. `axes` has the taps of each
// spatial axis. Allocates nothing, so it may run on any thread.
void ln_sample(const ln_sampler *sampler, const ln_taps *axes, double scale, void *out);

#endif
