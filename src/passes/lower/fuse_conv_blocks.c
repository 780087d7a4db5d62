// Fuses the inverted residual block of MobileNet and similar networks, for the CPU:
//
//   Conv1x1(DepthwiseConv(Conv1x1(x)))  ->  ConvBlock(x)
//
// Either of the pointwise (1x1) convolutions may be absent. The fused node takes a large image
// through all the layers one band of rows at a time, so the intermediate results stay in cache.
#include <string.h>

#include "ops/linear/conv_block.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { X, WEIGHTS, BIAS };

// The dims of a Conv's weights, or NULL if the node cannot be a layer of a block.
static const size_t *filters_of(const ln_node *node) {
  if (!node || node->op->id != LN_ID_CONV || node->output_count != 1) return NULL;
  const ln_tensor *weights = ln_constant_of(ln_input(node, WEIGHTS));
  const ln_value *bias = ln_input(node, BIAS);
  bool suits = weights && weights->layout == LN_PACKED && weights->shape.rank == 4 &&
               (!bias || bias->is_constant) && (!node->epilogue || node->epilogue->least_rank <= 4);
  return suits ? weights->shape.dims : NULL;
}

static size_t groups_of(const ln_node *node) {
  return ((const ln_conv_params *)node->params)->groups;
}

static bool is_depthwise(const ln_node *node) {
  const size_t *dims = filters_of(node);
  return dims && dims[0] == groups_of(node) && dims[1] == 1;
}

// Whether `pointwise` is a 1x1 convolution, and `value`, which links it to the depthwise one, is
// read only as the image of a convolution.
static bool is_linked_pointwise(const ln_node *pointwise, const ln_value *value) {
  const size_t *dims = filters_of(pointwise);
  return dims && dims[2] == 1 && dims[3] == 1 && groups_of(pointwise) == 1 &&
         ln_input(ln_sole_reader(value), X) == value;
}

static bool fuse(ln_node *const layers[LN_BLOCK_LAYERS]) {
  ln_value *inputs[LN_BLOCK_OPERANDS + LN_BLOCK_LAYERS * LN_MAX_STAGES] = {0};
  ln_block_layer params[LN_BLOCK_LAYERS] = {0};
  size_t count = LN_BLOCK_OPERANDS, first = !layers[LN_EXPAND], end = first;
  for (; end < LN_BLOCK_LAYERS && layers[end]; end++) {
    const ln_node *node = layers[end];
    params[end] = (ln_block_layer){
        .params = node->params, .epilogue = node->epilogue, .operand_count = node->operand_count};
    inputs[LN_BLOCK_WEIGHTS + end] = ln_input(node, WEIGHTS);
    inputs[LN_BLOCK_BIASES + end] = ln_input(node, BIAS);
    for (size_t i = node->input_count - node->operand_count; i < node->input_count; i++)
      inputs[count++] = ln_input(node, i);
  }
  inputs[0] = ln_input(layers[first], X);
  ln_node *fused = ln_fuse(layers + first, end - first, "ConvBlock", inputs, count);
  if (fused) memcpy(fused->params, params, sizeof params);
  return !ln_failed();
}

bool ln_fuse_conv_blocks(ln_graph *graph) {
  for (ln_node *node = graph->last, *previous; node; node = previous) {
    previous = node->previous;
    if (!is_depthwise(node)) continue;
    ln_node *before = ln_input(node, X)->producer, *after = ln_sole_reader(node->outputs[0]);
    ln_node *layers[] = {is_linked_pointwise(before, ln_input(node, X)) ? before : NULL, node,
                         is_linked_pointwise(after, node->outputs[0]) ? after : NULL};
    if (previous && previous == layers[LN_EXPAND]) previous = previous->previous;
    if ((layers[LN_EXPAND] || layers[LN_PROJECT]) && !fuse(layers)) return false;
  }
  return true;
}
