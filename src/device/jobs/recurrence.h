// The jobs that carry a language model's state from token to token: linear attention with the gated
// delta rule, and a causal convolution. All is float32.
#ifndef LN_JOBS_RECURRENCE_H
#define LN_JOBS_RECURRENCE_H

#include "device/jobs.h"

// For each token, a head's state S becomes decay * S + k * (beta * (v - k^T * decay * S))^T, or
// without `beta` decay * S + k * v^T, and the result is scale * q^T * S. The tensors are dense, and
// the results are not empty.
struct ln_linear_attention_job {
  size_t batch, length, heads, group, head_size, value_size;
  size_t heads_per_query, heads_per_key;
  const ln_tensor *q;         // [batch, length, heads / heads_per_query, group, head_size]
  const ln_tensor *k;         // [batch, length, heads / heads_per_key, head_size]
  const ln_tensor *v;         // [batch, length, heads, value_size]
  const ln_tensor *log_decay; // [batch, length, heads, head_size or 1], or NULL for no decay
  const ln_tensor *beta;      // [batch, length, heads or 1], or NULL
  const ln_tensor *past;      // the state before the first token, or NULL for zeros
  bool decay_by_channel, beta_by_head;
  float scale;
  ln_tensor *state; // [batch, heads, head_size, value_size]
  ln_tensor
      *states; // [batch, length, heads, head_size, value_size]: the state after each token, or NULL
  ln_tensor *results; // [batch, length, heads, group, value_size]
};

// A depthwise convolution, without padding, of `past` followed by `x`.
struct ln_causal_conv_job {
  ln_tensor *x;       // [batch, channels, length], perhaps strided
  ln_tensor *past;    // [batch, channels, carried], perhaps strided; or NULL for zeros
  ln_tensor *weights; // dense [channels, 1, taps]
  ln_tensor *bias;    // [channels], or NULL
  size_t taps, dilation, carried;
  bool activated;     // by x * sigmoid(x)
  bool channels_last; // the results lie so in memory, and are dense otherwise
  // The results: one like `x`, and the past for the next step.
  ln_tensor *y, *state;
};

#endif
