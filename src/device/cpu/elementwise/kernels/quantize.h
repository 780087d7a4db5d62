// Linear quantisation between float32 and integers of up to 16 bits. Those with more than 256
// values take two bytes each, and the others one.
#ifndef LN_CPU_ELEMENTWISE_KERNELS_QUANTIZE_H
#define LN_CPU_ELEMENTWISE_KERNELS_QUANTIZE_H

#include "device/jobs/quantize.h"

// About how many cycles 16 elements take.
enum { LN_QUANTIZE_COST = 12, LN_DEQUANTIZE_COST = 6 };

// Divides, rounds ties to even and saturates. NaN gives `low`. Both run on the calling thread.
void ln_quantize(const ln_quantization *quantization, const float *x, void *q, size_t count);
void ln_dequantize(const ln_quantization *quantization, const void *q, float *x, size_t count);

// y[i] = table[x[i]]
void ln_look_up_bytes(const uint8_t *table, const uint8_t *x, uint8_t *y, size_t count);

// Quantises to the uint8 range that just covers zero and all of x but its NaNs. Shares the work
// between threads.
ln_quantization ln_quantize_dynamic(const float *x, uint8_t *q, size_t count);

#endif
