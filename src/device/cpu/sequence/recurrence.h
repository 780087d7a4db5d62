// The float32 recurrences that carry a language model's state from token to token.
#ifndef LN_CPU_RECURRENCE_H
#define LN_CPU_RECURRENCE_H

#include "core/memory.h"

// For each token, a head's state S becomes decay * S + k * (beta * (v - k^T * decay * S))^T, or
// without `beta` decay * S + k * v^T, and the result is scale * q^T * S.
typedef struct {
  size_t batch, length, heads, group, depth, width;
  size_t heads_per_query, heads_per_key;
  const float *q;     // [batch, length, heads / heads_per_query, group, depth]
  const float *k;     // [batch, length, heads / heads_per_key, depth]
  const float *v;     // [batch, length, heads, width]
  const float *decay; // [batch, length, heads, depth or 1], or NULL for ones
  const float *beta;  // [batch, length, heads or 1], or NULL
  bool decay_by_depth, beta_by_head;
  float scale;
  float *state;   // [batch, heads, depth, width]
  float *states;  // [batch, length, heads, depth, width]: the state after each token, or NULL
  float *results; // [batch, length, heads, group, width]
} ln_linear_attention;

// A depthwise convolution without padding.
typedef struct {
  size_t rows, channels, length, taps, dilation; // rows take the channels in turn
  const float *x;                                // [rows, length + (taps - 1) * dilation]
  const float *weights;                          // [channels, taps]
  const float *bias;                             // [channels], or NULL
  float *y;                                      // [rows, length]
} ln_causal_conv;

// Both share the work between threads.
void ln_linear_attention_run(const ln_linear_attention *job);
void ln_causal_conv_run(const ln_causal_conv *job);

#endif
