// The float32 kernels that carry a state from token to token in place of a KV cache: linear
// attention, and the short causal convolution that comes before it.
#ifndef LN_CPU_ATTENTION_KERNELS_LINEAR_ATTENTION_H
#define LN_CPU_ATTENTION_KERNELS_LINEAR_ATTENTION_H

#include "device/jobs/recurrence.h"

// A depthwise convolution without padding.
typedef struct {
  size_t rows, channels, length, taps, dilation; // rows take the channels in turn
  const float *x;                                // [rows, length + (taps - 1) * dilation]
  const float *weights;                          // [channels, taps]
  const float *bias;                             // [channels], or NULL
  float *y;                                      // [rows, length]
} ln_causal_conv;

// ---- Both share the work between threads.

// The state must be set. `decay` is e to the job's `log_decay`.
void ln_linear_attention_run(const ln_linear_attention_job *job, const float *decay);
void ln_causal_conv_run(const ln_causal_conv *job);

#endif
