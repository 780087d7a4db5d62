// Sums the weighted pixels of a sample, by recursion over the spatial axes. The innermost loop runs
// over a pixel's channels.
#include "device/cpu/image/sampler.h"

#include "device/cpu/vector/simd.h"

void ln_taps_add(ln_taps *taps, double at, size_t length, double weight) {
  if (!(at >= 0 && at < (double)length)) return;
  taps->at[taps->count] = (size_t)at;
  taps->weights[taps->count++] = weight;
}

ln_taps ln_taps_linear(double x, size_t length) {
  ln_taps taps = {0};
  double below = floor(x);
  ln_taps_add(&taps, below, length, 1 - (x - below));
  ln_taps_add(&taps, below + 1, length, x - below);
  return taps;
}

static void include_float32(float *out, const float *pixel, size_t count, float weight,
                            bool largest) {
  size_t i = 0;
  for (; !largest && i + 4 <= count; i += 4) {
    f32x4_store(out + i, f32x4_load(out + i) + f32x4_load(pixel + i) * weight);
  }
  for (; i < count; i++) {
    float term = pixel[i] * weight;
    out[i] = !largest ? out[i] + term : term > out[i] ? term : out[i];
  }
}

static void include_float64(double *out, const double *pixel, size_t count, double weight,
                            bool largest) {
  for (size_t i = 0; i < count; i++) {
    double term = pixel[i] * weight;
    out[i] = !largest ? out[i] + term : term > out[i] ? term : out[i];
  }
}

// Goes through the taps of `axis` and those after it. `pixel` counts along the axes before it.
static void sample_from(const ln_sampler *sampler, const ln_taps *taps, size_t axis, size_t pixel,
                        double weight, void *out) {
  const ln_tensor *x = sampler->tensor;
  if (axis < x->shape.rank) {
    for (size_t i = 0; i < taps->count; i++) {
      sample_from(sampler, taps + 1, axis + 1, pixel * x->shape.dims[axis] + taps->at[i],
                  weight * taps->weights[i], out);
    }
    return;
  }
  size_t parts = ln_type_in(x->type, LN_COMPLEX) ? 2 : 1, count = sampler->channels * parts;
  size_t first = (pixel * x->shape.dims[1] + sampler->first_channel) * parts;
  if (x->type == LN_FLOAT32 || x->type == LN_COMPLEX64) {
    include_float32(out, (const float *)x->data + first, count, (float)weight, sampler->largest);
  } else {
    include_float64(out, (const double *)x->data + first, count, weight, sampler->largest);
  }
}

void ln_sample(const ln_sampler *sampler, const ln_taps *axes, double scale, void *out) {
  sample_from(sampler, axes, 2, sampler->image, scale, out);
}
