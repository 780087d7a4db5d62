// Matchers that the passes for quantised models share. They recognise the two usual kinds of
// QuantizeLinear and DequantizeLinear (Q and DQ): those of activations, with one scale for the
// whole tensor, and those of constant weights, with scales per tensor, per axis or per block.
#ifndef LN_PASSES_QUANTIZED_H
#define LN_PASSES_QUANTIZED_H

#include "ops/quantize/quantize.h"
#include "passes/rewrite.h"

// A QuantizeLinear or DequantizeLinear between float32 and 8 bits, with one constant scale and
// zero point.
typedef struct {
  ln_node *node;
  ln_type type;
  ln_quantization quantization;
} ln_per_tensor;

// Whether the node is a per-tensor Q or DQ, whichever `id` names. If so, fills in `found`.
bool ln_read_per_tensor(ln_node *node, ln_op_ids id, ln_per_tensor *found);
// Whether a per-tensor DequantizeLinear produces the value.
bool ln_is_dequantized(const ln_value *value, ln_per_tensor *found);

// Whether the node is a Transpose that would swap the axes of a matrix.
bool ln_swaps_two_axes(const ln_node *node);

// A quantised weight: a DequantizeLinear whose inputs are constants of matching shapes.
typedef struct {
  ln_node *node;
  ln_tensor *values, *scales, *zero_points; // the last may be NULL
  size_t axis, block_size;                  // of the scales; 0 if there is only one
  ln_node *transpose;                       // a Transpose that follows `node`, or NULL
} ln_quantized_constant;

// Whether the value is a quantised weight, or the transpose of one that is a matrix.
bool ln_is_quantized_constant(const ln_value *value, ln_quantized_constant *constant);
// Whether a pass may read the weight's scales and zero points, and with `with_values` its quantised
// values too. It may not read those that have streamed to the GPU.
bool ln_is_on_host(const ln_quantized_constant *c, bool with_values);

// Inserts a copy of `original` before `position`, with `first` as its first input and one output.
// If `first` is NULL, because the call that made it failed, the result is NULL too.
ln_node *ln_node_copy(const ln_node *original, ln_node *position, ln_value *first);
// Makes the readers of `old` read `replacement`, and prunes `old`. A NULL replacement, from
// ln_node_insert or ln_node_copy, changes nothing. Returns false if an error is set.
bool ln_node_supersede(ln_node *old, const ln_node *replacement);

// Replaces a QuantizeLinear with a lookup table, if its input is an elementwise function of one
// 8-bit tensor. Returns whether it did. See simplify/fuse_lookup_tables.c.
bool ln_fuse_lookup_table(ln_node *quantize);

#endif
