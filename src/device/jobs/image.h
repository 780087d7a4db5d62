// The jobs that filter images: pools, resampling along axes, and sampling at the points of a grid.
// Inputs may be strided. A `result` has the type of `x`, and no gaps.
#ifndef LN_JOBS_IMAGE_H
#define LN_JOBS_IMAGE_H

#include "device/jobs.h"
#include "device/jobs/window.h"

// ---- Pools

typedef enum { LN_POOL_MAX, LN_POOL_MEAN, LN_POOL_NORM } ln_pool_kind;

// `x` is float32 or float64, or for a maximum 8-bit. A maximum passes over NaN. Only a global mean
// may have an empty input. Its result is dense, and no result is empty.
struct ln_pool_job {
  ln_pool_kind kind;
  ln_tensor *x;
  const ln_window *window;
  bool is_global;      // the window is the whole image
  bool counts_padding; // in a mean's divisor
  double p;            // of a norm
  // Dense int64 or NULL, for where in `x` each maximum first lies, or -1 if the window is empty.
  ln_tensor *indices;
  bool column_major; // indices count along the first spatial axis first
  ln_tensor *result;
};

// ---- Resampling

// The inputs of one output: `count` of them from `first` on, the axis's `step` apart.
typedef struct {
  uint32_t first, count;
} ln_span;

typedef struct {
  size_t input, output, step;
  const ln_span *spans; // NULL for an axis that stays as it is
  const void *weights;  // `width` for each output
  size_t width;
} ln_filter_axis;

// Each output along an axis is the weighted sum of its span, or without weights a copy of the
// span's first element. Integers are rounded and saturated. The result is not empty.
struct ln_resample_job {
  ln_tensor *x;
  // One for each axis of `x`, some with spans. Steps are 1 and weights float64.
  const ln_filter_axis *axes;
  bool interpolates;
  const float *outside; // if not NULL, the value of outputs that have an empty span
  ln_tensor *result;
};

typedef enum { LN_NEAREST, LN_LINEAR, LN_CUBIC } ln_interpolation;

// Keys' cubic convolution kernel, at a distance that is not negative.
static inline double ln_cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

// ---- Sampling

typedef enum { LN_OUTSIDE_ZEROS, LN_OUTSIDE_BORDER, LN_OUTSIDE_REFLECTION } ln_outside;

typedef struct {
  ln_interpolation mode;
  ln_outside outside;
  bool align_corners; // -1 and 1 are the middles of the outer pixels, and not their edges
} ln_sampling;

// `grid` is dense [N, points..., axes], with the last axis first and -1 to 1 over the image.
struct ln_grid_sample_job {
  ln_sampling how;
  ln_tensor *x, *grid;
  ln_tensor *result; // [N, C, points...], channels-last and not empty
};

#endif
