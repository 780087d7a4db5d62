// The normalisation jobs: layer and RMS norm, batch and group norm, Lp norm and local response
// norm, and the sum of embeddings that comes before a layer norm. Each `x` is float32 or float64
// and may be strided, and each `result` has its type and shape, no gaps, and may be `x` itself.
#ifndef LN_JOBS_NORM_H
#define LN_JOBS_NORM_H

#include "device/jobs/reduce.h"

// sum = x + skip + bias, and result = (sum - mean) * inverse_std * scale + shift, with
// statistics over `first_axis` and all later ones.
struct ln_layer_norm_job {
  ln_tensor *x;
  // Floats that broadcast to x, or NULL. A bias needs a skip, and a skip needs float32.
  ln_tensor *skip, *bias, *scale, *shift;
  size_t first_axis;
  float epsilon;
  bool centered; // if not, the mean is taken as 0
  // Dense and of x's type, or NULL. The statistics have x's rank, and `sum` needs a skip.
  ln_tensor *sum, *mean, *inverse_std;
  ln_tensor *result; // dense
};

// result = (x - mean) / sqrt(variance + epsilon) * scale + shift, of [N, C, ...] that is not empty.
struct ln_channel_norm_job {
  ln_tensor *x;
  // Dense floats: one for each channel, or for each group.
  ln_tensor *scale, *shift;
  // One for each channel, or NULL to have them measured.
  ln_tensor *mean, *variance;
  // They are measured for so many groups of each image's channels or, if 0, across the images.
  size_t groups;
  ln_tensor *measured_mean, *measured_variance; // results in float64, or both NULL
  float epsilon;
  ln_tensor *result;
};

// Divides each line along an axis by its 1-norm or 2-norm. Zeros stay zeros. `x` is not empty.
struct ln_lp_norm_job {
  ln_tensor *x;
  size_t axis;
  bool is_euclidean;
  ln_tensor *result;
};

// result = x / (bias + scale * squares)^power, of [N, C, ...] that is not empty. The squares are
// summed over a channel and so many before and after it.
struct ln_response_norm_job {
  ln_tensor *x;
  size_t before, after;
  double bias, scale, power;
  ln_tensor *result; // channels-last
};

// A row of `table` [entries, hidden] for each token, as (row - zero_point) * scale. All are dense.
typedef struct {
  const ln_tensor *table;
  const ln_tensor *ids; // [batch or 1, length], or NULL for the tokens' positions
  float zero_point, scale;
  const char *fault; // for an id outside the table; takes it as %lld, and the entries as %zu
} ln_embedding;

enum { LN_MOST_EMBEDDINGS = 3 };

// Adds up two or three embeddings in `sum`, which is dense float32 [batch, length, hidden]. Only
// the second may lack ids.
struct ln_embed_job {
  ln_embedding embeddings[LN_MOST_EMBEDDINGS];
  size_t count;
  ln_tensor *sum;
};

#endif
