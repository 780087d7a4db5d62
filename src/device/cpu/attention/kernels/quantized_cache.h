// A KV cache that is quantised to 8 or 4 bits. The model gives the scales: one for all, or one for
// each channel of each head.
#ifndef LN_CPU_ATTENTION_KERNELS_QUANTIZED_CACHE_H
#define LN_CPU_ATTENTION_KERNELS_QUANTIZED_CACHE_H

#include "core/type.h"

typedef struct {
  size_t batch, heads, length, size; // none is 0
  // int8 or an 8-bit float. A uint8 holds two values, the first in its low bits, each raised by 8.
  ln_type type;
  const float *scales; // one, or [heads, size]
  bool by_channel;
  float *numbers; // [batch, heads, length, size]
  uint8_t *quantized;
} ln_kv_quantize;

// Rounds ties to even, and saturates. Overwrites `numbers`.
void ln_kv_quantize_rows(const ln_kv_quantize *work);
// Dequantises one head, which counts through the batch, from and to the given places. Without
// scales, it only widens numbers of any type.
void ln_kv_dequantize_head(const ln_kv_quantize *work, size_t head, const uint8_t *quantized,
                           float *numbers);
// Shares the work between threads.
void ln_kv_dequantize_rows(const ln_kv_quantize *work);

#endif
