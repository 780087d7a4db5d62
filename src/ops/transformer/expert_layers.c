// Reads one layer of MoE or QMoE from the node's inputs: infers its sizes from the shapes of its
// weights, scales and zero points, and has them packed at load.
#include "ops/transformer/expert_layers.h"

enum { SMALLEST_BLOCK = 16 };

static bool read_quantized_shape(const ln_expert_inputs *inputs, ln_expert_layer *layer) {
  const ln_tensor *weights = layer->weights, *scales = layer->scales, *zeros = layer->zeros;
  if (!scales) return ln_reject("quantised weights need scales");
  if (!ln_expect_rank(scales, "a scale", 2, 3)) return false;
  // Older models state the last two dims of the weights the wrong way round, so the scales count
  // the columns.
  size_t experts = layer->experts, bits = layer->bits, n = layer->n = scales->shape.dims[1];
  size_t bytes = n ? weights->count / experts / n : 0, k = layer->k = ln_size_mul(bytes, 8) / bits;
  if (!scales->count || scales->shape.dims[0] != experts || experts * n * bytes != weights->count) {
    return ln_reject("scales %s do not fit weights %s", LN_SHOW(&scales->shape),
                     LN_SHOW(&weights->shape));
  }
  size_t count = layer->blocks = scales->count / experts / n;
  size_t block = layer->block_size = inputs->block_size ? inputs->block_size : k / count;
  if (count > 1 &&
      (block < SMALLEST_BLOCK || block & (block - 1) || count != ln_ceil_div(k, block))) {
    return ln_reject("%zu scales do not fit %zu weights in blocks of %zu", count, k, block);
  }
  bool across_columns = zeros && zeros->shape.rank == 2 && count == 1;
  return ln_expect_shape(zeros, "a zero point",
                         across_columns ? LN_SHAPE(experts, ln_ceil_div(n * bits, 8))
                                        : LN_SHAPE(experts, n, ln_ceil_div(count * bits, 8)));
}

static bool read_shape(const ln_call *call, const ln_expert_inputs *inputs,
                       ln_expert_layer *layer) {
  ln_tensor *weights = call->in[inputs->weights];
  if (!ln_expect_rank(weights, "a weight", 3, 3)) return false;
  if (!weights->count) return ln_reject("a weight has shape %s", LN_SHOW(&weights->shape));
  const size_t *dims = weights->shape.dims;
  *layer = (ln_expert_layer){.experts = dims[0],
                             .k = dims[2],
                             .n = dims[1],
                             .bits = inputs->bits,
                             .weights = weights,
                             .bias = call->in[inputs->bias]};
  if (!inputs->bits) return true;
  layer->scales = call->in[inputs->scales];
  layer->zeros = call->in[inputs->zeros];
  return read_quantized_shape(inputs, layer);
}

bool ln_pack_expert_layer(ln_call *call, const ln_expert_inputs *inputs) {
  if (!call->in[inputs->weights] || (inputs->bits && !call->in[inputs->scales])) return true;
  ln_expert_layer layer;
  if (!read_shape(call, inputs, &layer)) return false;
  const size_t parts[] = {inputs->weights, inputs->scales, inputs->zeros};
  size_t count = !layer.bits ? 1 : layer.zeros ? 3 : 2;
  for (size_t i = 0; i < count; i++)
    ln_output_take(call, parts[i],
                   ln_run_pack_experts(call, &(ln_pack_experts_job){.layer = &layer, .part = i}));
  return !ln_failed();
}

bool ln_read_expert_layer(ln_call *call, const ln_expert_inputs *inputs, size_t experts,
                          bool dims_swapped, ln_expert_layer *layer) {
  if (!call->in[inputs->weights]) return ln_reject("the weights are missing");
  if (!read_shape(call, inputs, layer)) return false;
  if (dims_swapped) {
    layer->dims_swapped = true;
    layer->k = layer->weights->shape.dims[1];
    layer->n = layer->weights->shape.dims[2];
  }
  return ln_expect_shape(layer->bias, "a bias", LN_SHAPE(layer->experts, layer->n)) &&
         (layer->experts == experts ||
          ln_reject("there are %zu experts, but router_probs has %zu", layer->experts, experts));
}
