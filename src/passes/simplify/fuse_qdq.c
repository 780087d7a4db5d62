// Fuses the QDQ form of static quantisation, which wraps each float operator in DequantizeLinear
// (DQ) and QuantizeLinear (Q), into operators that work on the 8-bit tensors themselves:
//
//   Q(Conv(DQ(x), DQ(w), DQ(b)))  ->  QLinearConv; likewise QGemm and QLinearMatMul
//   Conv(DQ(x), DQ(w), DQ(b))     ->  ScaledConv, with a float32 result; likewise Gemm, MatMul
//   Q(Add(DQ(a), DQ(b)))          ->  QLinearAdd; likewise Mul and Concat
//   Q(f(DQ(x)))                   ->  LookUp(x, table), for an elementwise f
//   Q(DQ(x))                      ->  x, if both have the same scale and zero point
//   Q(Relu(x))                    ->  Q(x), if saturation already clamps as much
//   MaxPool(DQ(x))                ->  DQ(MaxPool(x)); likewise others that only select elements
#include <math.h>
#include <string.h>

#include "ops/registry.h"
#include "passes/passes.h"
#include "passes/quantized.h"

// ---- Building the fused node

// The type that a QuantizeLinear makes or a DequantizeLinear takes, if that is known at load.
static ln_type quantized_type(const ln_node *node) {
  const ln_value *x = ln_input(node, 0), *zero_point = ln_input(node, 2);
  if (zero_point) return zero_point->is_constant ? zero_point->tensor->type : LN_UNDEFINED;
  if (ln_node_is(node, LN_ID(QUANTIZE))) {
    ln_type stated = ((const ln_quantize_params *)node->params)->output_type;
    return stated ? stated : LN_UINT8;
  }
  if (x->is_constant) return x->tensor->type;
  return ln_node_is(x->producer, LN_ID(QUANTIZE)) ? quantized_type(x->producer) : LN_UNDEFINED;
}

static ln_value *new_zero_point(const ln_node *node, ln_type type) {
  ln_value *zero_point =
      ln_constant_new(node->graph, node->name, ln_tensor_new(type, &ln_scalar_shape));
  if (zero_point) *(uint8_t *)zero_point->tensor->data = 0;
  return zero_point;
}

// Gives a Q or DQ an explicit zero point if it has none. The fused operators need one, and it keeps
// the quantised type known after the node that produced the tensor has been replaced.
static bool add_missing_zero_point(ln_node *node) {
  float scale;
  if (!ln_node_is(node, LN_ID(QUANTIZE) | LN_ID(DEQUANTIZE)) || ln_input(node, 2) ||
      !ln_scalar_of(ln_input(node, 1), &scale))
    return true;
  ln_type type = quantized_type(node);
  if (!ln_type_in(type, LN_BYTES)) return true;
  if (ln_node_extend_inputs(node, 3)) ln_use_set(&node->inputs[2], new_zero_point(node, type));
  return !ln_failed();
}

// Writes the scale and the zero point of a Q or DQ to the next two of a fused node's inputs.
static void put_quantization(ln_value **inputs, const ln_node *conversion) {
  for (size_t i = 0; i < 2; i++) inputs[i] = ln_input(conversion, 1 + i);
}

static void put_operand(ln_value **inputs, const ln_node *dequantize) {
  inputs[0] = ln_input(dequantize, 0);
  put_quantization(inputs + 1, dequantize);
}

// Replaces `last` with an operator that has the name and the attributes of `node`.
static bool replace(const ln_node *node, ln_node *last, const ln_op *op, ln_value *const *inputs,
                    size_t count) {
  ln_node *fused = ln_node_insert(last, op, inputs, count, 1);
  if (!fused) return !ln_failed();
  fused->name = node->name;
  fused->attributes = node->attributes;
  fused->attribute_count = node->attribute_count;
  return ln_node_configure(fused) && ln_node_supersede(last, fused);
}

// ---- Conv, Gemm and MatMul

typedef struct {
  ln_per_tensor x;
  ln_quantized_constant w;
  size_t columns;
  ln_value *bias;
} quantized_matmul;

// A bound on the magnitude of the int32 sum for one element of the result.
static int64_t largest_sum(const quantized_matmul *matmul) {
  return (int64_t)(matmul->w.values->count / matmul->columns) * UINT8_MAX * UINT8_MAX;
}

// Whether the int32 bias can be added straight to the sums: its scale is x_scale * w_scale, its
// zero point is 0, and the addition cannot overflow.
static bool may_add_to_sums(const quantized_matmul *matmul, const ln_quantized_constant *bias) {
  if (bias->values->type != LN_INT32 || bias->values->shape.rank != 1 || bias->block_size ||
      bias->values->count != matmul->columns || bias->scales->type != LN_FLOAT32 ||
      !ln_is_on_host(bias, true)) {
    return false;
  }
  for (size_t i = 0; i < matmul->columns; i++) {
    size_t at = i % bias->scales->count;
    double unit =
        matmul->x.quantization.scale * ln_float_at(matmul->w.scales, i % matmul->w.scales->count);
    if (!(fabs(ln_float_at(bias->scales, at) / unit - 1) < 1e-6) ||
        (bias->zero_points && ln_int_at(bias->zero_points, at)) ||
        fabs(ln_float_at(bias->values, i)) > (double)(INT32_MAX - largest_sum(matmul))) {
      return false;
    }
  }
  return true;
}

static bool read_bias(const ln_node *node, quantized_matmul *matmul) {
  ln_config config = ln_node_config(node);
  ln_quantized_constant quantized;
  if (!(matmul->bias = ln_input(node, 2))) return true;
  bool is_quantized = ln_is_quantized_constant(matmul->bias, &quantized) && !quantized.transpose;
  const ln_tensor *bias = is_quantized ? quantized.values : ln_weight_of(matmul->bias);
  if (!bias || !bias->shape.rank || bias->shape.rank > 2 || bias->count != matmul->columns ||
      bias->shape.dims[bias->shape.rank - 1] != matmul->columns ||
      ln_attr_float(&config, "beta", 1) != 1) {
    return false;
  }
  if (is_quantized && ln_attr_float(&config, "alpha", 1) == 1 &&
      may_add_to_sums(matmul, &quantized)) {
    matmul->bias = ln_input(quantized.node, 0);
  }
  return true;
}

// With the bounds in ln_read_per_tensor, these let the scales be multiplied together first without
// overflow or underflow.
static bool has_moderate_scales(const ln_tensor *scales, float alpha) {
  for (size_t i = 0; i < scales->count; i++) {
    double scale = fabs(ln_float_at(scales, i));
    if (!(scale < 1e12 && scale * fabsf(alpha) < 1e12)) return false;
  }
  return fabsf(alpha) > 1e-12F && fabsf(alpha) < 1e12F;
}

static bool read_matmul(const ln_node *node, quantized_matmul *matmul) {
  ln_quantized_constant *w = &matmul->w;
  if (!ln_node_is(node, LN_ID(CONV) | LN_ID(GEMM) | LN_ID(MATMUL)) || node->output_count != 1 ||
      !ln_is_dequantized(ln_input(node, 0), &matmul->x) ||
      !ln_is_quantized_constant(ln_input(node, 1), w) || !ln_type_in(w->values->type, LN_BYTES) ||
      w->scales->type != LN_FLOAT32 || w->block_size || !ln_is_on_host(w, false)) {
    return false;
  }
  ln_config config = ln_node_config(node);
  bool is_conv = ln_node_is(node, LN_ID(CONV));
  if (is_conv ? w->values->shape.rank < 3 : w->values->shape.rank != 2) return false;
  size_t column_axis = !is_conv && !ln_attr_int(&config, "transB", 0) == !w->transpose;
  matmul->columns = w->values->shape.dims[column_axis];
  return (w->scales->count == 1 || w->axis == column_axis) && largest_sum(matmul) <= INT32_MAX &&
         has_moderate_scales(w->scales, ln_attr_float(&config, "alpha", 1)) &&
         read_bias(node, matmul);
}

// Matmuls that share a weight share one Transpose of it, which constant folding then runs once.
static ln_value *transposed_values(const ln_quantized_constant *w, ln_graph *graph) {
  ln_value *values = ln_input(w->node, 0);
  ln_node *transpose = NULL;
  for (const ln_use *use = values->uses; use && !transpose; use = use->next) {
    if (ln_swaps_two_axes(use->node) && use->node->graph == graph) transpose = use->node;
  }
  if (!transpose) transpose = ln_node_copy(w->transpose, graph->first, values);
  if (transpose && transpose != graph->first) ln_node_move(transpose, graph, graph->first);
  return transpose ? transpose->outputs[0] : NULL;
}

// `y` is the Q that follows the node, or NULL to leave the result in float32.
static bool fuse_matmul(ln_node *node, const ln_per_tensor *y) {
  enum { X, WEIGHTS = 3, REST = 6, MOST_INPUTS = 9 };
  quantized_matmul matmul;
  if (!read_matmul(node, &matmul)) return true;
  bool is_conv = ln_node_is(node, LN_ID(CONV)), is_gemm = ln_node_is(node, LN_ID(GEMM));
  ln_node *last = y ? y->node : node;
  ln_value *in[MOST_INPUTS] = {0};
  in[is_gemm ? REST : REST + 2] = matmul.bias;
  put_operand(in + X, matmul.x.node);
  put_operand(in + WEIGHTS, matmul.w.node);
  if (!matmul.w.zero_points && !(in[WEIGHTS + 2] = new_zero_point(node, matmul.w.values->type)))
    return false;
  if (y) put_quantization(in + REST + is_gemm, y->node);
  if (matmul.w.transpose && !(in[WEIGHTS] = transposed_values(&matmul.w, node->graph)))
    return false;
  const ln_op *op = !y        ? ln_op_find(LN_FUSED,
                                    is_conv   ? "ScaledConv"
                                           : is_gemm ? "ScaledGemm"
                                                     : "ScaledMatMul",
                                           1)
                    : is_gemm ? ln_op_find(LN_MICROSOFT, "QGemm", 1)
                              : ln_op_find(LN_ONNX, is_conv ? "QLinearConv" : "QLinearMatMul", 10);
  return replace(node, last, op, in, is_conv || is_gemm ? MOST_INPUTS : REST + 2);
}

// ---- Add, Mul and Concat

static bool fuse_add_mul_or_concat(const ln_node *node, const ln_per_tensor *y) {
  ln_per_tensor x;
  for (size_t i = 0; i < node->input_count; i++) {
    if (!ln_is_dequantized(ln_input(node, i), &x) || x.type != y->type) return true;
  }
  bool is_concat = ln_node_is(node, LN_ID(CONCAT));
  const char *name = is_concat                      ? "QLinearConcat"
                     : ln_node_is(node, LN_ID(ADD)) ? "QLinearAdd"
                                                    : "QLinearMul";
  size_t count = 3 * node->input_count + 2;
  ln_value **inputs = ln_alloc(count, sizeof(ln_value *));
  if (!inputs) return false;
  put_quantization(inputs + (is_concat ? 0 : count - 2), y->node);
  for (size_t i = 0; i < node->input_count; i++) {
    put_operand(inputs + (is_concat ? 2 : 0) + 3 * i, ln_input(node, i)->producer);
  }
  bool done = replace(node, y->node, ln_op_find(LN_MICROSOFT, name, 1), inputs, count);
  ln_free(inputs);
  return done;
}

// ---- Operators that only select elements, such as MaxPool, Reshape and nearest Resize

static bool selects_elements(const ln_node *node) {
  if (!ln_node_is(node, LN_ID(RESIZE))) return ln_node_has(node, LN_CHOOSES);
  ln_config config = ln_node_config(node);
  return !strcmp(ln_attr_string(&config, "mode", "nearest"), "nearest") &&
         strcmp(ln_attr_string(&config, "coordinate_transformation_mode", ""),
                "tf_crop_and_resize") != 0;
}

// Moves a DQ from before the node to after it, where it may cancel against a Q.
static bool select_before_dequantizing(ln_node *node) {
  ln_per_tensor x;
  if (node->output_count != 1 || !selects_elements(node) ||
      !ln_is_dequantized(ln_input(node, 0), &x) || ln_input(x.node, 0)->is_constant ||
      !(ln_sole_reader(ln_input(node, 0)) ||
        ln_node_is(ln_sole_reader(node->outputs[0]), LN_ID(QUANTIZE)))) {
    return true;
  }
  const ln_node *selected = ln_node_copy(node, node, ln_input(x.node, 0));
  return selected && ln_node_supersede(node, ln_node_copy(x.node, node, selected->outputs[0]));
}

// ---- Groups, found from the QuantizeLinear that ends them

// Whether the node is a Relu or a Clip that does nothing that saturation would not.
static bool is_implied_clamp(const ln_node *node, const ln_quantization *to) {
  if (!ln_node_is(node, LN_ID(RELU) | LN_ID(CLIP))) return false;
  float bounds[] = {ln_node_is(node, LN_ID(RELU)) ? 0 : -INFINITY, INFINITY};
  for (size_t i = 0; i < 2; i++) {
    if (ln_input(node, 1 + i) && !ln_scalar_of(ln_input(node, 1 + i), &bounds[i])) return false;
  }
  return rintf(bounds[0] / to->scale) <= (float)(to->low - to->zero_point) &&
         rintf(bounds[1] / to->scale) >= (float)(to->high - to->zero_point);
}

static bool fuse_group(const ln_per_tensor *y) {
  ln_node *quantize = y->node, *node = ln_input(quantize, 0)->producer;
  if (is_implied_clamp(node, &y->quantization)) {
    ln_use_set(&quantize->inputs[0], ln_input(node, 0));
    ln_node_prune(node);
  }
  ln_value *real = ln_input(quantize, 0);
  ln_per_tensor x;
  if (ln_is_dequantized(real, &x) && x.type == y->type &&
      x.quantization.scale == y->quantization.scale &&
      x.quantization.zero_point == y->quantization.zero_point) {
    ln_value_replace_uses(quantize->outputs[0], ln_input(x.node, 0));
    ln_node_prune(quantize);
    return true;
  }
  if (ln_fuse_lookup_table(quantize) || ln_failed()) return !ln_failed();
  if ((node = ln_sole_producer(real, LN_ID(ADD) | LN_ID(MUL) | LN_ID(CONCAT))))
    return fuse_add_mul_or_concat(node, y);
  return fuse_matmul(ln_sole_producer(real, LN_ID(CONV) | LN_ID(GEMM) | LN_ID(MATMUL)), y);
}

bool ln_fuse_qdq(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (!add_missing_zero_point(node)) return false;
  }
  LN_EACH_NODE (node, graph) {
    ln_per_tensor y;
    if (!(ln_read_per_tensor(node, LN_ID(QUANTIZE), &y) ? fuse_group(&y)
                                                        : select_before_dequantizing(node))) {
      return false;
    }
  }
  LN_EACH_NODE (node, graph) {
    if (!fuse_matmul(node, NULL)) return false;
  }
  return true;
}
