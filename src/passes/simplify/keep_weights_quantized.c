// MatMul by a large dequantised constant, as in a language model whose output layer shares the
// table of its embeddings. Folded, it would take four times the memory, and the time to read it.
#include "ops/linear/plain_matmul.h"
#include "ops/quantize/quantize.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/quantized.h"

enum { FEWEST_ELEMENTS = 1 << 18 };

// What lies before any transpose of a matrix, which flips `*transposed`.
static ln_value *before_transpose(ln_value *value, bool *transposed) {
  const ln_node *node = ln_sole_producer(value, LN_ID(TRANSPOSE));
  if (!ln_swaps_two_axes(node)) return value;
  *transposed = !*transposed;
  return ln_input(node, 0);
}

static bool has_column_scales(const ln_node *dequantize, const ln_tensor *table, size_t n,
                              bool columns_first) {
  const ln_quantize_params *params = dequantize->params;
  const ln_tensor *scale = ln_weight_of(ln_input(dequantize, 1)),
                  *zero = ln_weight_of(ln_input(dequantize, 2));
  if (!scale || scale->type != LN_FLOAT32 || scale->shape.rank > 1 || params->block_size ||
      (params->output_type && params->output_type != LN_FLOAT32) ||
      (ln_input(dequantize, 2) &&
       !(zero && zero->type == table->type && zero->count == scale->count))) {
    return false;
  }
  int64_t axis = !columns_first;
  return scale->count == 1 ||
         (scale->count == n && (params->axis == axis || params->axis == axis - 2));
}

// The table as [n, k].
static ln_value *table_by_columns(ln_value *table, bool transposed) {
  if (transposed) return table;
  const size_t *dims = table->tensor->shape.dims;
  ln_tensor *view = ln_tensor_view(table->tensor, LN_SHAPE(dims[1], dims[0]),
                                   (ptrdiff_t[]){1, (ptrdiff_t)dims[1]}, 0);
  ln_value *copy = ln_constant_new(table->graph, table->name, view ? ln_tensor_dense(view) : NULL);
  ln_tensor_release(view);
  return copy;
}

static ln_tensor *zeros_as_floats(ln_tensor *zeros) {
  if (zeros) return ln_tensor_converted(zeros, LN_FLOAT32);
  zeros = ln_tensor_new(LN_FLOAT32, &ln_scalar_shape);
  if (zeros) *(float *)zeros->data = 0;
  return zeros;
}

static bool rewrite(ln_node *product, const ln_op *op) {
  bool transposed = false;
  const ln_node *dequantize =
      ln_sole_producer(before_transpose(ln_input(product, 1), &transposed), LN_ID(DEQUANTIZE));
  bool columns_first = transposed;
  ln_value *value = before_transpose(ln_input(dequantize, 0), &transposed);
  const ln_tensor *table = ln_weight_of(value);
  if (!table || !ln_type_in(table->type, LN_BYTES) || table->shape.rank != 2 ||
      table->count < FEWEST_ELEMENTS || (!transposed && !ln_may_copy(value)) ||
      !has_column_scales(dequantize, table, table->shape.dims[!transposed], columns_first)) {
    return true;
  }
  ln_value *inputs[] = {
      ln_input(product, 0), table_by_columns(value, transposed), ln_input(dequantize, 1),
      ln_constant_new(product->graph, "", zeros_as_floats(ln_weight_of(ln_input(dequantize, 2))))};
  const ln_node *node =
      ln_failed() ? NULL : ln_node_insert(product, op, inputs, LN_COUNT_OF(inputs), 1);
  if (!node) return false;
  ln_value_replace_uses(product->outputs[0], node->outputs[0]);
  ln_node_prune(product);
  return true;
}

bool ln_keep_weights_quantized(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (!ln_node_is(node, LN_ID(MATMUL)) || !node->output_count) continue;
    const ln_op *op = ln_op_find(LN_FUSED, "MatMulDequantized", 1);
    if (op && !rewrite(node, op)) return false;
  }
  return true;
}
