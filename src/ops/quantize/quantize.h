// What the operators on quantised tensors share.
#ifndef LN_OPS_QUANTIZE_QUANTIZE_H
#define LN_OPS_QUANTIZE_QUANTIZE_H

#include "device/cpu/elementwise/quantize.h"
#include "ops/op.h"

// The integer types whose elements take a byte in memory.
#define LN_SMALL_INTEGERS (LN_BYTES | LN_SUBBYTE_INTEGERS)

// The attributes of QuantizeLinear and DequantizeLinear. Types are LN_UNDEFINED if absent.
typedef struct {
  int64_t axis;
  size_t block_size;
  ln_type output_type, precision;
  bool saturate;
} ln_quantize_params;

enum { LN_LEVELS = 256 };

// Of the fused operator LookUp, whose inputs are an 8-bit tensor and a result for each level.
typedef struct {
  ln_type type;      // of the first input
  size_t least_rank; // of the output, which constants such as [[0.5]] have raised
} ln_look_up_params;

// The range of an integer type of up to 16 bits, with a scale of 1 and a zero point of 0.
ln_quantization ln_quantization_of(ln_type type);

// Reads one scale and, after it, an optional zero point of `type`, which is int8 or uint8.
bool ln_read_quantization(ln_tensor *const *scale_and_zero, ln_type type, ln_quantization *result);

// A temporary of `type`: float32 numbers quantised, or bytes dequantised to float32.
ln_tensor *ln_as_mapped(ln_call *call, ln_tensor *tensor, ln_type type,
                        const ln_quantization *quantization);

// DynamicQuantizeLinear's three results, as temporaries.
bool ln_dynamic_quantize(ln_call *call, ln_tensor *input, ln_tensor *results[3]);

// A new tensor with the shape and the order in memory of a gapless one.
ln_tensor *ln_tensor_new_retyped(const ln_tensor *tensor, ln_type type);

#endif
