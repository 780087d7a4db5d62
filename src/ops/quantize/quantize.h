// What the operators on quantised tensors share.
#ifndef LN_OPS_QUANTIZE_QUANTIZE_H
#define LN_OPS_QUANTIZE_QUANTIZE_H

#include "device/jobs/quantize.h"
#include "ops/op.h"

// The attributes of QuantizeLinear and DequantizeLinear. Types are LN_UNDEFINED if absent.
typedef struct {
  int64_t axis;
  size_t block_size;
  ln_type output_type, precision;
  bool saturate;
} ln_quantize_params;

// Of the fused operator LookUp, whose inputs are an 8-bit tensor and a result for each of its 256
// values.
typedef struct {
  ln_type type;      // of the first input
  size_t least_rank; // of the output, which constants such as [[0.5]] have raised
} ln_look_up_params;

// Reads one scale and, after it, an optional zero point of `type`, which is int8 or uint8.
bool ln_read_quantization(ln_tensor *const *scale_and_zero, ln_type type, ln_quantization *result);

// A temporary of `type`: float32 numbers quantised, or bytes dequantised to float32.
ln_tensor *ln_as_mapped(ln_call *call, ln_tensor *tensor, ln_type type,
                        const ln_quantization *quantization);

// DynamicQuantizeLinear's three results, as temporaries.
bool ln_dynamic_quantize(ln_call *call, ln_tensor *input, ln_tensor *results[3]);

// A temporary with the shape and the order in memory of a gapless tensor. NULL stays NULL.
ln_tensor *ln_temporary_of_type(ln_call *call, const ln_tensor *tensor, ln_type type);

#endif
