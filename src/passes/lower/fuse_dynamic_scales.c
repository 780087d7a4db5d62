// Fuses the rescaling that dynamic quantisation puts after each integer matmul or convolution:
//
//   q, x_scale, x_zero_point = DynamicQuantizeLinear(x)
//   Cast(MatMulInteger(q, w)) * (x_scale * w_scale)          ->  MatMulIntegerToFloat
//   Cast(ConvInteger(q, w) + bias') * (x_scale * w_scale)    ->  ConvIntegerToFloat
//
// Here bias' is the float bias divided by both scales and floored. The arithmetic on scales costs
// the CPU next to nothing, but the GPU a dispatch for each node, so only the GPU has this pass.
#include "ops/registry.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/quantized.h"

static ln_node *producer(const ln_value *value, ln_op_ids ids) {
  bool is_made = value && ln_node_is(value->producer, ids) && value->producer->opset >= 7;
  return is_made ? value->producer : NULL;
}

static bool casts_to(const ln_node *node, ln_type type) {
  return ln_node_is(node, LN_ID(CAST)) && node->output_count && node->opset >= 7 &&
         ln_node_int(node, "to", 0) == type;
}

static bool is_float_list(const ln_tensor *tensor, size_t count) {
  return tensor && tensor->type == LN_FLOAT32 && tensor->shape.rank <= 1 && tensor->count == count;
}

// Returns the float bias, if `addend` is Reshape(Cast(Floor(bias / scale)), [1, channels, 1, ...]).
static ln_value *floored_bias(const ln_value *addend, const ln_value *scale, const ln_shape *w) {
  const ln_node *reshape = producer(addend, LN_ID(RESHAPE));
  if (!reshape) return NULL;
  const ln_tensor *dims = ln_constant_of(ln_input(reshape, 1));
  const ln_node *cast = producer(ln_input(reshape, 0), LN_ID(CAST));
  if (!dims || dims->type != LN_INT64 || dims->shape.rank != 1 || dims->count != w->rank ||
      !casts_to(cast, LN_INT32)) {
    return NULL;
  }
  for (size_t i = 0; i < dims->count; i++) {
    int64_t dim = ln_int_at(dims, i);
    if (i == 1 ? dim != -1 && dim != (int64_t)w->dims[0] : dim != 1) return NULL;
  }
  const ln_node *floor = producer(ln_input(cast, 0), LN_ID(FLOOR));
  const ln_node *divide = floor ? producer(ln_input(floor, 0), LN_ID(DIV)) : NULL;
  if (!divide || ln_input(divide, 1) != scale) return NULL;
  ln_value *bias = ln_input(divide, 0);
  return is_float_list(ln_weight_of(bias), w->dims[0]) ? bias : NULL;
}

// Matches the pattern from `node`, which is the MatMulInteger or ConvInteger.
static bool fuse(ln_node *node) {
  bool is_conv = ln_node_is(node, LN_ID(CONV_INTEGER));
  const ln_node *quantize = producer(ln_input(node, 0), LN_ID(DYNAMIC_QUANTIZE));
  const ln_tensor *w = ln_weight_of(ln_input(node, 1));
  if (!quantize || quantize->output_count < 2 || !w || w->shape.rank < (is_conv ? 3U : 2U))
    return true;
  ln_value *sums = node->outputs[0], *addend = NULL, *x_scale = quantize->outputs[1];
  ln_node *next = ln_sole_reader(sums);
  if (is_conv && ln_node_is_binary(next, LN_ID(ADD))) {
    addend = ln_other_input(next, sums);
    next = ln_sole_reader(next->outputs[0]);
  }
  ln_node *last = casts_to(next, LN_FLOAT32) ? ln_sole_reader(next->outputs[0]) : NULL;
  if (!ln_node_is_binary(last, LN_ID(MUL))) return true;
  const ln_value *scale = ln_other_input(last, next->outputs[0]);
  const ln_node *scale_product = producer(scale, LN_ID(MUL));
  if (!scale_product ||
      (ln_input(scale_product, 0) != x_scale && ln_input(scale_product, 1) != x_scale))
    return true;
  ln_value *w_scale = ln_other_input(scale_product, x_scale);
  ln_value *bias = addend ? floored_bias(addend, scale, &w->shape) : NULL;
  const ln_tensor *scales = ln_weight_of(w_scale);
  bool fits = is_float_list(scales, 1) ||
              (!is_conv && is_float_list(scales, w->shape.dims[w->shape.rank - 1]));
  if (!fits || (addend && !bias)) return true;

  ln_value *inputs[] = {ln_input(node, 0), ln_input(node, 1), x_scale, w_scale,
                        ln_input(node, 2), ln_input(node, 3), bias};
  const ln_op *op = is_conv ? ln_op_find(LN_FUSED, "ConvIntegerToFloat", 1)
                            : ln_op_find(LN_MICROSOFT, "MatMulIntegerToFloat", 1);
  ln_node *fused = ln_node_insert(last, op, inputs, LN_COUNT_OF(inputs), 1);
  if (!fused) return !ln_failed();
  fused->name = node->name;
  fused->params = node->params;
  return ln_node_supersede(last, fused);
}

bool ln_fuse_dynamic_scales(ln_graph *graph) {
  // A fusion removes nodes before and after the matmul, but never its DynamicQuantizeLinear. So the
  // loop is over those, and stays valid.
  for (ln_node *node = graph->first; node; node = node->next) {
    if (!ln_node_is(node, LN_ID(DYNAMIC_QUANTIZE)) || !node->output_count) continue;
    for (ln_use *use = node->outputs[0]->uses, *next; use; use = next) {
      next = use->next;
      ln_node *reader = use->node;
      if (ln_node_has(reader, LN_SUMS_INTEGERS) && reader->graph == graph && reader->output_count &&
          use == reader->inputs && !fuse(reader)) {
        return false;
      }
    }
  }
  return true;
}
