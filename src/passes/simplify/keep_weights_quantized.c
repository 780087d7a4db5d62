// Keeps a large 8-bit weight with per-tensor or per-column scales from being expanded to float32:
//
//   MatMul(x, DequantizeLinear(W))  ->  MatMulDequantized(x, W, scales, zero points)
//
// A Transpose may come before or after the DequantizeLinear. The usual case is a language model
// whose output layer shares its embedding table. Constant folding would make that four times as
// large, and four times as slow to read for each token.
#include "ops/linear/plain_matmul.h"
#include "ops/quantize/quantize.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/quantized.h"

enum { FEWEST_ELEMENTS = 1 << 18 };

// Skips a Transpose of a matrix, if one produces the value, and then flips `*transposed`.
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
                  *zero_point = ln_weight_of(ln_input(dequantize, 2));
  if (!scale || scale->type != LN_FLOAT32 || scale->shape.rank > 1 || params->block_size ||
      (params->output_type && params->output_type != LN_FLOAT32) ||
      (ln_input(dequantize, 2) &&
       !(zero_point && zero_point->type == table->type && zero_point->count == scale->count))) {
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

static ln_tensor *zero_points_as_floats(ln_tensor *zero_points) {
  if (zero_points) return ln_tensor_converted(zero_points, LN_FLOAT32);
  zero_points = ln_tensor_new(LN_FLOAT32, &ln_scalar_shape);
  if (zero_points) *(float *)zero_points->data = 0;
  return zero_points;
}

static bool rewrite(ln_node *matmul, const ln_op *op) {
  bool transposed = false;
  const ln_node *dequantize =
      ln_sole_producer(before_transpose(ln_input(matmul, 1), &transposed), LN_ID(DEQUANTIZE));
  bool columns_first = transposed;
  ln_value *value = before_transpose(ln_input(dequantize, 0), &transposed);
  const ln_tensor *table = ln_weight_of(value);
  if (!table || !ln_type_in(table->type, LN_BYTES) || table->shape.rank != 2 ||
      table->count < FEWEST_ELEMENTS || (!transposed && !ln_may_copy(value)) ||
      !has_column_scales(dequantize, table, table->shape.dims[!transposed], columns_first)) {
    return true;
  }
  ln_value *inputs[] = {
      ln_input(matmul, 0), table_by_columns(value, transposed), ln_input(dequantize, 1),
      ln_constant_new(matmul->graph, "",
                      zero_points_as_floats(ln_weight_of(ln_input(dequantize, 2))))};
  const ln_node *node =
      ln_failed() ? NULL : ln_node_insert(matmul, op, inputs, LN_COUNT_OF(inputs), 1);
  if (!node) return false;
  ln_value_replace_uses(matmul->outputs[0], node->outputs[0]);
  ln_node_prune(matmul);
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
