// Joins matmuls that multiply one input by different weights, such as attention's Q, K and V
// projections, so that the GPU runs them as one dispatch:
//
//   q = MatMul(x, Wq), k = MatMul(x, Wk), v = MatMul(x, Wv)
//     ->  q, k, v = Split(MatMul(x, Concat(Wq, Wk, Wv)))
//
// The weights and biases are concatenated once, at load. The Split gives strided views and copies
// nothing. MatMulNBits is joined in the same way.
//
// The two MatMulNBits of a gated MLP, such as SwiGLU, become one too:
//
//   Mul(activation(MatMulNBits(x, Wgate)), MatMulNBits(x, Wup))  ->  gated MatMulNBits(x, W)
//
// There the weights' columns are interleaved, so that one invocation has both terms of a result.
#include "ops/epilogue.h"
#include "ops/invoke.h"
#include "ops/movement/parts.h"
#include "ops/quantize/blockwise.h"
#include "ops/registry.h"
#include "passes/node_stages.h"
#include "passes/passes.h"
#include "passes/quantized.h"
#include "passes/rewrite.h"

// G_IDX is the input of MatMulNBits that assigns rows to blocks out of order.
enum { MOST_JOINED = 4, USES_SEARCHED = 16, G_IDX = 4 };
// A larger weight fills the GPU alone, and joining it would for a moment take twice its memory.
enum { LARGEST_JOINED_BYTES = 32 << 20 };

static bool is_matmul(const ln_node *node) { return node->op->id == LN_ID_MATMUL; }

static bool adds_only_a_bias(const ln_node *node, size_t columns) {
  const ln_epilogue *epilogue = node->epilogue;
  if (!epilogue) return true;
  const ln_tensor *bias = ln_weight_of(ln_input(node, node->input_count - 1));
  return epilogue->count == 1 && epilogue->stages->kind == LN_STAGE_ADD && !epilogue->least_rank &&
         bias && ln_shape_equal(&bias->shape, LN_SHAPE(columns));
}

// The number of result columns of a matmul that may be joined, or else 0.
static size_t columns_of(const ln_node *node) {
  const ln_tensor *b = ln_weight_of(ln_input(node, 1));
  if (!b || node->output_count != 1 || !ln_sole_reader(ln_input(node, 1)) ||
      ln_tensor_bytes(b) >= LARGEST_JOINED_BYTES)
    return 0;
  size_t columns = 0;
  if (is_matmul(node) && b->shape.rank == 2 && !node->attribute_count) {
    columns = b->shape.dims[1];
  } else if (node->op->id == LN_ID_MATMUL_NBITS && !ln_input(node, G_IDX)) {
    const ln_nbits_params *params = node->params;
    columns = params->is_gated ? 0 : params->n;
  }
  // A reader that needs a dense input would copy the view, which costs the dispatch that was saved.
  for (const ln_use *use = node->outputs[0]->uses; use; use = use->next) {
    if (!use->node || !ln_takes_strided(use->node->op, (size_t)(use - use->node->inputs))) return 0;
  }
  // With a multiple of four columns, the views stay aligned for vector loads.
  return columns % 4 == 0 && adds_only_a_bias(node, columns) ? columns : 0;
}

static bool are_alike(const ln_node *a, const ln_node *b) {
  if (a->op != b->op || a->input_count != b->input_count || a->operand_count != b->operand_count)
    return false;
  size_t a_columns = columns_of(a), b_columns = columns_of(b);
  for (size_t i = 1; b_columns && i < a->input_count; i++) {
    if (!ln_input(a, i) && !ln_input(b, i)) continue;
    const ln_tensor *x = ln_weight_of(ln_input(a, i)), *y = ln_weight_of(ln_input(b, i));
    if (!x || !y || !x->count || x->type != y->type || x->stands_for != y->stands_for ||
        (uint64_t)x->count * b_columns != (uint64_t)y->count * a_columns) {
      return false;
    }
  }
  const ln_nbits_params *p = a->params, *q = b->params;
  return b_columns &&
         (is_matmul(a) || (p->k == q->k && p->bits == q->bits && p->block_size == q->block_size &&
                           p->may_quantize == q->may_quantize));
}

// Concatenates one constant input of all the nodes. MatMul's B is joined along its columns. Any
// other input stores all of one column's data before the next one's, so it is joined end to end,
// or in so many `pieces` that take turns.
static bool join_input(ln_node *const *nodes, size_t count, size_t input, size_t pieces) {
  ln_tensor *parts[MOST_JOINED];
  ln_device device = LN_CPU;
  for (size_t i = 0; i < count; i++) {
    ln_tensor *part = ln_input(nodes[i], input)->tensor;
    bool is_matrix = is_matmul(nodes[i]) && input == 1;
    ln_shape shape = pieces > 1 ? *LN_SHAPE(pieces, part->count / pieces) : *LN_SHAPE(part->count);
    parts[i] = is_matrix ? ln_tensor_retain(part) : ln_tensor_view(part, &shape, NULL, 0);
    if (ln_device_of(part) == LN_GPU) device = LN_GPU;
  }
  ln_tensor *joined = ln_failed() ? NULL : ln_concatenate_on(device, parts, count, -1, false);
  if (joined) joined->stands_for = parts[0]->stands_for;
  for (size_t i = 0; i < count; i++) ln_tensor_release(parts[i]);
  ln_value *value = ln_constant_new(nodes[0]->graph, ln_input(nodes[0], input)->name, joined);
  if (value) ln_use_set(&nodes[0]->inputs[input], value);
  return value;
}

// The first node, which is the earliest in the graph, becomes the joined matmul.
static bool join(ln_node *const *nodes, size_t count, const ln_op *split_op) {
  ln_node *first = nodes[0];
  ln_value *inputs[] = {
      ln_value_new(first->graph, first->outputs[0]->name),
      ln_constant_new(first->graph, first->name, ln_tensor_new(LN_INT64, LN_SHAPE(count)))};
  ln_node *split = ln_failed() ? NULL : ln_node_insert(first->next, split_op, inputs, 2, count);
  if (!split) return false;
  split->name = first->name;
  *(int64_t *)split->params = -1;
  size_t total = 0;
  for (size_t i = 0; i < count; i++) {
    size_t columns = columns_of(nodes[i]);
    ((int64_t *)inputs[1]->tensor->data)[i] = (int64_t)columns;
    total += columns;
    ln_value_replace_uses(nodes[i]->outputs[0], split->outputs[i]);
  }
  ln_node_set_output(first, 0, inputs[0]);
  for (size_t i = 1; i < first->input_count; i++) {
    if (ln_input(first, i) && !join_input(nodes, count, i, 1)) return false;
  }
  if (!is_matmul(first)) ((ln_nbits_params *)first->params)->n = total;
  for (size_t i = 1; i < count; i++) ln_node_remove(nodes[i]);
  return true;
}

bool ln_join_matmuls(ln_graph *graph) {
  const ln_op *split = ln_op_find(LN_ONNX, "Split", 1);
  // A node is marked until the loop has passed it, so only later nodes are joined to one. That also
  // leaves every mark cleared at the end.
  LN_EACH_NODE (node, graph) node->mark = split != NULL;
  for (ln_node *node = graph->first; split && node; node = node->next) {
    node->mark = false;
    if (!columns_of(node)) continue;
    ln_node *nodes[MOST_JOINED] = {node};
    size_t count = 1, searched = 0;
    for (const ln_use *use = ln_input(node, 0)->uses;
         use && count < MOST_JOINED && searched++ < USES_SEARCHED; use = use->next) {
      ln_node *other = use->node;
      if (other && use == other->inputs && other->graph == graph && other->mark &&
          are_alike(node, other)) {
        nodes[count++] = other;
      }
    }
    if (count > 1 && !join(nodes, count, split)) return false;
  }
  return true;
}

// `activated` and `value` are the inputs of the Mul. The gate's node becomes the gated matmul.
static bool join_gate(ln_node *mul, const ln_value *activated, const ln_value *value) {
  enum { BIAS = 5 };
  const ln_node *activation = ln_sole_reader(activated) ? activated->producer : NULL;
  ln_node *gate = ln_sole_producer(ln_input(activation, 0), LN_ID(MATMUL_NBITS));
  ln_node *up = ln_sole_producer(value, LN_ID(MATMUL_NBITS));
  ln_node_chain chain = {0};
  if (!gate || !up || ln_input(gate, 0) != ln_input(up, 0) || ln_input(gate, BIAS) ||
      !ln_chain_extend(&chain, activation, gate->outputs[0]) || chain.epilogue.count != 1 ||
      chain.operand_count || chain.epilogue.least_rank || chain.epilogue.types) {
    return true;
  }
  size_t columns = columns_of(gate);
  if (!columns || columns != columns_of(up) || !are_alike(gate, up)) return true;
  ln_nbits_params *params = gate->params;
  for (size_t i = 1; i < gate->input_count; i++) {
    if (ln_input(gate, i) && ln_input(gate, i)->tensor->count % columns) return true;
  }
  for (size_t i = 1; i < gate->input_count; i++) {
    if (ln_input(gate, i) && !join_input((ln_node *[]){gate, up}, 2, i, columns)) return false;
  }
  params->n *= 2;
  params->is_gated = true;
  params->activation = chain.epilogue.stages[0];
  return ln_node_supersede(mul, gate);
}

bool ln_join_gated_matmuls(ln_graph *graph) {
  // A join removes the Mul and nodes before it.
  for (ln_node *node = graph->first, *next; node; node = next) {
    next = node->next;
    if (!ln_node_is_binary(node, LN_ID(MUL))) continue;
    size_t value = ln_node_is(ln_input(node, 1)->producer, LN_ID(MATMUL_NBITS));
    if (!join_gate(node, ln_input(node, !value), ln_input(node, value))) return false;
  }
  return true;
}
