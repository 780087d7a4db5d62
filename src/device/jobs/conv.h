// The convolution jobs: plain, transposed, and a fused block of a mobile network. They take any
// order in memory and give channels-last.
#ifndef LN_JOBS_CONV_H
#define LN_JOBS_CONV_H

#include "device/jobs/stages.h"
#include "device/jobs/window.h"

// The sizes of a convolution of any type: for each group, a matmul of [pixels, k] im2col patches by
// [k, n] weights. A patch counts over the taps, and then the group's channels.
typedef struct {
  ln_window window;
  size_t order[LN_MAX_RANK]; // channels-last
  ln_shape result;
  size_t groups, pixels, k, n;
  size_t in_channels, out_channels; // of all the groups
  bool is_pointwise;                // the patches are just the input's pixels
} ln_convolution;

// The input may be strided, and so may weights [M, C / groups, ...] unless they are packed. The
// result is channels-last and not empty. float32 goes through the chain, which holds any bias.
struct ln_conv_job {
  const ln_convolution *sizes;
  ln_tensor *input, *weights, *result;
  const ln_chain *chain;
  const ln_tensor *bias; // dense or NULL, for float64
};

// The layers of a mobile network's block. One of the two pointwise ones may be absent.
enum { LN_EXPAND, LN_DEPTHWISE, LN_PROJECT, LN_BLOCK_LAYERS };

// Such a block of float32, on an image too large for the cache, without ever holding all that lies
// between its layers. Their weights are packed, and their chains are wholly bound.
struct ln_conv_block_job {
  ln_tensor *input;
  struct {
    ln_convolution sizes;
    const ln_tensor *weights; // NULL if it is absent
    ln_chain chain;
  } layers[LN_BLOCK_LAYERS];
  ln_tensor *result; // channels-last
};

// Whether that job is faster than its layers one by one. It does not look at `result`.
bool ln_conv_block_pays(const ln_conv_block_job *job);

// As ln_conv_job, but tap t of input i adds to output i * stride + t * dilation - pad, and the
// weights are [C, M / groups, ...].
struct ln_conv_transpose_job {
  const ln_window *window;
  size_t groups;
  ln_tensor *input, *weights, *result;
  const ln_chain *chain;
  const ln_tensor *bias;
};

// Lays constant weights out for one of those jobs. They are not float64, and not empty.
struct ln_pack_conv_job {
  ln_tensor *weights;
  size_t groups;
  bool is_transposed;
};

// A tensor [N, C, ...] itself, or a temporary copy, with its channels last in memory. That makes
// weights [M, C / groups, ...] a matrix [M, k]. NULL stays NULL.
ln_tensor *ln_as_channels_last(ln_call *call, ln_tensor *tensor);

#endif
