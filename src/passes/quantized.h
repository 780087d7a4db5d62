// What the passes for quantised models share.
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
} ln_uniform;

// Whether the node is such a one, of the operator `id`.
bool ln_read_uniform(ln_node *node, ln_op_ids id, ln_uniform *uniform);
// Whether such a DequantizeLinear makes the value.
bool ln_is_dequantized(const ln_value *value, ln_uniform *uniform);

// Whether the node is a Transpose that would swap the axes of a matrix.
bool ln_swaps_two_axes(const ln_node *node);

// A DequantizeLinear of constants whose shapes fit.
typedef struct {
  ln_node *node;
  ln_tensor *levels, *scales, *zeros; // the last may be NULL
  size_t axis, block_size;            // 0 if there is one scale
  ln_node *transpose;                 // of a matrix, between it and the value
} ln_quantized_constant;

// Whether the value is such a node's result, or the transpose of that.
bool ln_is_quantized_constant(const ln_value *value, ln_quantized_constant *constant);
// Whether a pass may read its scales and zero points, and perhaps its quantised values too.
bool ln_is_on_host(const ln_quantized_constant *c, bool with_levels);

// A node like `original` before `position`, with a new first input and one output. NULL for
// `first`, from a failed call, gives NULL.
ln_node *ln_node_copy(const ln_node *original, ln_node *position, ln_value *first);
// Gives the readers of `old`'s result that of `replacement`, and prunes `old`. A NULL replacement,
// from ln_node_insert or ln_node_copy, changes nothing. False if an error is set.
bool ln_node_supersede(ln_node *old, const ln_node *replacement);

// Replaces a QuantizeLinear with a table, if what it reads is a function of each element of one
// 8-bit tensor. Returns whether it did.
bool ln_tabulate(ln_node *quantize);

#endif
