// Splits a constant in one of GGUF's block formats, which interleave scales and quantised values,
// into the two tensors of standard blockwise quantisation:
//
//   DequantizePacked(payload)  ->  DequantizeLinear(values, scales, block_size)
//
// This is done for the formats that DequantizeLinear can express. keep_blocks_quantized.c then
// keeps the weight quantised under a MatMul or a Gather, so no run has to decode all of it.
#include "ops/quantize/gguf.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/quantized.h"

static bool split(ln_node *node) {
  const ln_op *op = ln_op_find(LN_ONNX, "DequantizeLinear", node->opset);
  const ln_value *payload = ln_input(node, 0);
  // A payload with several readers stays, since each would get a copy of its own.
  if (!op || !ln_constant_of(payload) || !ln_sole_reader(payload)) return true;
  ln_tensor *parts[2];
  size_t block_size = ln_gguf_split(node->params, payload->tensor, parts);
  if (!block_size) return !ln_failed();
  ln_value *inputs[] = {ln_constant_new(node->graph, payload->name, parts[0]),
                        ln_constant_new(node->graph, payload->name, parts[1])};
  ln_node *linear = ln_failed() ? NULL : ln_node_insert(node, op, inputs, 2, 1);
  if (linear)
    *(ln_quantize_params *)linear->params =
        (ln_quantize_params){.axis = -1, .block_size = block_size};
  return ln_node_supersede(node, linear);
}

bool ln_split_packed_weights(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (ln_node_is(node, LN_ID(DEQUANTIZE_PACKED)) && node->output_count && !split(node))
      return false;
  }
  return true;
}
