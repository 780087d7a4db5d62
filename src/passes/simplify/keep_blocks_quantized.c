// Keeps quantised weights from being expanded to floats by constant folding:
//
//   MatMul(x, DequantizeLinear(W, block_size))  ->  MatMulNBits(x, W repacked); likewise Gemm
//   Gather(DequantizeLinear(table), indices)    ->  DequantizeLinear(Gather(table, indices))
//
// For the first, the values, scales and zero points are repacked at load into the layout of
// MatMulNBits. In the second, a run dequantises only the rows that it looks up.
#include <string.h>

#include "ops/quantize/blockwise.h"
#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/quantized.h"

// ---- MatMul

// Packs a matrix of quantised values as MatMulNBits stores them: a uint8 constant [N, bytes], with
// one row for each column, padded to `length` values. Signed values are offset to be unsigned.
static ln_value *pack_columns(ln_node *node, ln_tensor *matrix, const ln_shape *shape,
                              size_t k_axis, size_t length) {
  size_t k = shape->dims[k_axis], n = shape->dims[!k_axis];
  ln_tensor *columns =
      ln_tensor_view(matrix, LN_SHAPE(n, k), k_axis ? NULL : (ptrdiff_t[]){1, (ptrdiff_t)n}, 0);
  if (!columns) return NULL;
  size_t bytes = ln_ceil_div(length, 8 / ln_type_bits(matrix->type));
  ln_tensor *packed = ln_tensor_pack_bits(columns, bytes, ln_quantization_of(matrix->type).low);
  ln_tensor_release(columns);
  return ln_constant_new(node->graph, node->name, packed);
}

static ln_value *column_scales(ln_node *node, const ln_quantized_constant *w) {
  if (w->axis) return ln_input(w->node, 1);
  const size_t *dims = w->scales->shape.dims;
  ln_tensor *view = ln_tensor_view(w->scales, LN_SHAPE(dims[1], dims[0]),
                                   (ptrdiff_t[]){1, (ptrdiff_t)dims[1]}, 0);
  ln_value *scales = view ? ln_constant_new(node->graph, node->name, ln_tensor_dense(view)) : NULL;
  ln_tensor_release(view);
  return scales;
}

// Returns NULL where the default will do. MatMulNBits' default zero point is the middle of the
// range, which is where a signed type's 0 lies after the offset.
static ln_value *column_zero_points(ln_node *node, const ln_quantized_constant *w) {
  const ln_shape *shape = &w->scales->shape;
  if (!w->zero_points && ln_quantization_of(w->values->type).low) return NULL;
  ln_tensor *zero_points =
      w->zero_points ? ln_tensor_retain(w->zero_points) : ln_tensor_new(w->values->type, shape);
  if (!zero_points) return NULL;
  if (!w->zero_points) memset(zero_points->data, 0, zero_points->count);
  ln_value *packed = pack_columns(node, zero_points, shape, w->axis, shape->dims[w->axis]);
  ln_tensor_release(zero_points);
  return packed;
}

// Whether the node does no more than MatMulNBits can, which is to multiply and add a bias vector.
static bool is_plain_matmul(const ln_node *node, size_t n) {
  ln_config config = ln_node_config(node);
  const ln_tensor *bias = ln_weight_of(ln_input(node, 2));
  return !ln_attr_int(&config, "transA", 0) && ln_attr_float(&config, "alpha", 1) == 1 &&
         (!ln_input(node, 2) || (bias && ln_shape_equal(&bias->shape, LN_SHAPE(n)) &&
                                 ln_attr_float(&config, "beta", 1) == 1));
}

static bool convert_to_nbits(ln_node *node) {
  const ln_op *op = ln_op_find(LN_MICROSOFT, "MatMulNBits", 1);
  ln_config config = ln_node_config(node);
  ln_quantized_constant w;
  // Folding would expand the weights for any other reader, so nothing would be saved.
  if (!op || !ln_is_quantized_constant(ln_input(node, 1), &w) ||
      !ln_sole_reader(ln_input(node, 1)) || !ln_sole_reader(w.node->outputs[0])) {
    return true;
  }
  size_t block = w.block_size, k_axis = !ln_attr_int(&config, "transB", 0) != !w.transpose;
  if (w.values->shape.rank != 2 || !ln_type_in(w.values->type, LN_SMALL_INTEGERS) ||
      !ln_type_in(w.scales->type, op->types) || w.axis != k_axis || block & (block - 1) ||
      block < LN_NBITS_SMALLEST_BLOCK) {
    return true;
  }
  size_t k = w.values->shape.dims[k_axis], n = w.values->shape.dims[!k_axis];
  if (block > ln_min(k, LN_NBITS_LARGEST_BLOCK) || !is_plain_matmul(node, n) ||
      !ln_may_copy(ln_input(w.node, 0)))
    return true;
  ln_value *inputs[] = {
      ln_input(node, 0),
      pack_columns(node, w.values, &w.values->shape, k_axis, ln_round_up(k, block)),
      column_scales(node, &w),
      column_zero_points(node, &w),
      NULL,
      ln_input(node, 2)};
  ln_node *matmul = ln_failed() ? NULL : ln_node_insert(node, op, inputs, LN_COUNT_OF(inputs), 1);
  if (matmul)
    *(ln_nbits_params *)matmul->params = (ln_nbits_params){
        .k = k, .n = n, .bits = ln_type_bits(w.values->type), .block_size = block};
  return ln_node_supersede(node, matmul);
}

// ---- Gather

// Copies the Gather to read one input of the DequantizeLinear, viewed in the given shape.
static ln_value *gathered(ln_node *gather, const ln_node *dequantize, size_t input,
                          const ln_shape *shape) {
  ln_value *source = ln_input(dequantize, input);
  if (!ln_shape_equal(&source->tensor->shape, shape)) {
    source = ln_constant_new(gather->graph, source->name,
                             ln_tensor_view(source->tensor, shape, NULL, 0));
  }
  const ln_node *copy = ln_node_copy(gather, gather, source);
  return copy ? copy->outputs[0] : NULL;
}

static bool gather_before_dequantizing(ln_node *node) {
  ln_quantized_constant table;
  if (!ln_is_quantized_constant(ln_input(node, 0), &table) || table.transpose) return true;
  const ln_shape *shape = &table.values->shape;
  ln_config config = ln_node_config(node);
  int64_t rank = (int64_t)shape->rank, axis = ln_attr_int(&config, "axis", 0),
          scale_axis = (int64_t)table.axis;
  if (axis < 0) axis += rank;
  ln_shape scales = table.scales->shape;
  size_t block = table.block_size;
  if (table.scales->count > 1 && scale_axis == axis) {
    // One scale for each row of a matrix is the same as blocks that are a row long.
    if (block || rank != 2) return true;
    scale_axis = !axis;
    scales = *shape;
    block = scales.dims[scale_axis];
    scales.dims[scale_axis] = 1;
  }
  ln_value *inputs[3] = {0};
  for (size_t i = 0; i < (block ? table.zero_points ? 3 : 2 : 1); i++) {
    if (!(inputs[i] = gathered(node, table.node, i, i ? &scales : shape))) return false;
  }
  ln_node *dequantize = ln_node_copy(table.node, node, inputs[0]);
  if (!dequantize) return false;
  for (size_t i = 1; i < 3 && inputs[i]; i++) ln_use_set(&dequantize->inputs[i], inputs[i]);
  // The indices may have any rank, so an axis after theirs counts from the end.
  return ln_node_set_int(dequantize, "axis", scale_axis < axis ? scale_axis : scale_axis - rank) &&
         ln_node_set_int(dequantize, "block_size", (int64_t)block) &&
         ln_node_supersede(node, dequantize);
}

// Gathers go first, so that an embedding table tied to the output layer has only the MatMul left to
// read it.
bool ln_keep_blocks_quantized(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (ln_node_is(node, LN_ID(GATHER)) && node->output_count && !gather_before_dequantizing(node))
      return false;
  }
  LN_EACH_NODE (node, graph) {
    if (ln_node_is(node, LN_ID(MATMUL) | LN_ID(GEMM)) && node->output_count &&
        !convert_to_nbits(node))
      return false;
  }
  return true;
}
