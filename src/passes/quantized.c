// Recognises QuantizeLinear and DequantizeLinear nodes, and checks that their scales and zero
// points fit their tensors. It also has the helpers that copy and replace a node.
#include "passes/quantized.h"

#include <string.h>

static bool is_conversion(const ln_node *node, ln_op_ids id) {
  return ln_node_is(node, id) && node->output_count == 1;
}

bool ln_read_per_tensor(ln_node *node, ln_op_ids id, ln_per_tensor *found) {
  float scale;
  // Within these bounds, scales multiply and divide without overflow.
  if (!is_conversion(node, id) || !ln_scalar_of(ln_input(node, 1), &scale) ||
      !(scale > 1e-12F && scale < 1e12F)) {
    return false;
  }
  const ln_quantize_params *params = node->params;
  const ln_tensor *zero_point = ln_constant_of(ln_input(node, 2));
  if (!zero_point || zero_point->count != 1) return false;
  ln_type type = zero_point->type;
  ln_type result = ln_node_is(node, LN_ID(QUANTIZE)) ? type : LN_FLOAT32;
  if (!ln_type_in(type, LN_BYTES) || (params->output_type && params->output_type != result) ||
      (params->precision && params->precision != LN_FLOAT32)) {
    return false;
  }
  *found = (ln_per_tensor){.node = node, .type = type, .quantization = ln_quantization_of(type)};
  found->quantization.scale = scale;
  found->quantization.zero_point = (int32_t)ln_int_at(zero_point, 0);
  return true;
}

bool ln_is_dequantized(const ln_value *value, ln_per_tensor *found) {
  return value && ln_read_per_tensor(value->producer, LN_ID(DEQUANTIZE), found);
}

bool ln_swaps_two_axes(const ln_node *node) {
  if (!is_conversion(node, LN_ID(TRANSPOSE))) return false;
  ln_config config = ln_node_config(node);
  const ln_tensor *order = ln_attr_ints(&config, "perm");
  return !order || (order->count == 2 && ln_int_at(order, 0) == 1 && ln_int_at(order, 1) == 0);
}

// Finds whether the scales are per tensor, per axis or per block, and checks their shape.
static bool read_granularity(ln_quantized_constant *c) {
  const ln_quantize_params *params = c->node->params;
  ln_shape shape = c->values->shape;
  int64_t rank = (int64_t)shape.rank, axis = rank == 1 ? 0 : params->axis;
  if (c->scales->count == 1) return true;
  if (axis < -rank || axis >= rank) return false;
  c->axis = (size_t)(axis < 0 ? axis + rank : axis);
  c->block_size = params->block_size;
  if (!c->block_size) return c->scales->count == shape.dims[c->axis];
  shape.dims[c->axis] = ln_ceil_div(shape.dims[c->axis], c->block_size);
  return ln_shape_equal(&shape, &c->scales->shape);
}

bool ln_is_quantized_constant(const ln_value *value, ln_quantized_constant *c) {
  *c = (ln_quantized_constant){.node = value ? value->producer : NULL};
  if (ln_swaps_two_axes(c->node)) {
    c->transpose = c->node;
    c->node = ln_input(c->transpose, 0)->producer;
  }
  if (!is_conversion(c->node, LN_ID(DEQUANTIZE))) return false;
  c->values = ln_weight_of(ln_input(c->node, 0));
  c->scales = ln_weight_of(ln_input(c->node, 1));
  c->zero_points = ln_weight_of(ln_input(c->node, 2));
  if (!c->values || !c->values->count || !c->scales) return false;
  ln_type stated = ((const ln_quantize_params *)c->node->params)->output_type;
  bool zero_points_fit = c->zero_points ? c->zero_points->type == c->values->type &&
                                              c->zero_points->count == c->scales->count
                                        : !ln_input(c->node, 2);
  return zero_points_fit && (!stated || stated == c->scales->type) &&
         (!c->transpose || c->values->shape.rank == 2) && read_granularity(c);
}

bool ln_is_on_host(const ln_quantized_constant *c, bool with_values) {
  return c->scales->data && (!c->zero_points || c->zero_points->data) &&
         (!with_values || c->values->data);
}

ln_node *ln_node_copy(const ln_node *original, ln_node *position, ln_value *first) {
  ln_node *copy = first ? ln_node_insert(position, original->op, &first, 1, 1) : NULL;
  if (!copy || !ln_node_extend_inputs(copy, original->input_count)) return NULL;
  for (size_t i = 1; i < original->input_count; i++)
    ln_use_set(&copy->inputs[i], ln_input(original, i));
  copy->name = original->name;
  copy->opset = original->opset;
  copy->attributes = original->attributes;
  copy->attribute_count = original->attribute_count;
  if (original->params) memcpy(copy->params, original->params, original->op->params_size);
  return copy;
}

bool ln_node_supersede(ln_node *old, const ln_node *replacement) {
  if (!replacement) return !ln_failed();
  ln_value_replace_uses(old->outputs[0], replacement->outputs[0]);
  ln_node_prune(old);
  return true;
}
