// The depthwise convolution of a channels-last 8-bit image. Its sums are small enough to be exact
// in float32, where a tap costs one instruction; in integers it would cost two.
#ifndef LN_CPU_CONV_KERNELS_QUANTIZED_DEPTHWISE_H
#define LN_CPU_CONV_KERNELS_QUANTIZED_DEPTHWISE_H

#include "core/type.h"
#include "device/cpu/conv/kernels/conv.h"
#include "device/cpu/elementwise/kernels/quantize.h"

// With more taps than this, a sum may pass 2^24.
enum { LN_MOST_EXACT_TAPS = (1 << 24) / (UINT8_MAX * UINT8_MAX) };

typedef struct {
  ln_conv_2d conv; // without input or output; the weights are less their zero points
  // Up to two rows, added in turn before the epilogue, as one float cannot hold every int32.
  const float *bias;
  size_t bias_parts;
  const uint8_t *input;
  ln_quantization from, to; // their scales are 1
  void *output;
  ln_type type; // of the output: int32, float32, or 8 bits for `to`
} ln_quantized_depthwise;

// Shares the work between threads. Fails only for lack of memory.
bool ln_quantized_depthwise_run(const ln_quantized_depthwise *depthwise);

#endif
