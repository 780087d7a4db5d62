// Constant folding: runs at load each node whose inputs are all constant, with the operator's own
// code, and inlines the branch that an If with a constant condition takes.
//
//   Transpose(constant)    ->  constant
//   If(true, then, else)   ->  the nodes of `then`
//
// All folding draws on one budget, in proportion to the model's size, so that a small file cannot
// make a load slow or huge. A node that fails or would exceed the budget is left for the runs that
// reach it. A node that reads a weight on the GPU is run there, and its result stays there.
#include "ops/invoke.h"
#include "ops/transformer/precision.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
  SMALL_BYTES = 16 * 1024,
  // A node may allocate GROWTH times its inputs' bytes, which is enough to dequantise 8-bit weights
  // to float32, and FREE_GROWTH_BYTES more.
  GROWTH = 5,
  FREE_GROWTH_BYTES = 1 << 20,
  MULTIPLICATIONS_PER_BYTE = 16, // that cost one byte of the budget, on a vector kernel
};

// The total bytes of a node's inputs, or SIZE_MAX unless all are dense numeric constants.
static size_t constant_bytes(const ln_node *node) {
  size_t bytes = 0;
  for (size_t i = 0; i < node->input_count; i++) {
    if (!ln_input(node, i)) continue;
    const ln_tensor *input = ln_weight_of(ln_input(node, i));
    if (!input || input->type == LN_STRING || input->layout != LN_DENSE) return SIZE_MAX;
    bytes = ln_size_add(bytes, ln_tensor_bytes(input));
  }
  return bytes;
}

// A lower bound for a matmul's K, which is one of the last two dims of either input.
static size_t least_k(const ln_shape *shape) {
  size_t rank = shape->rank;
  return rank ? ln_min(shape->dims[rank - 1], shape->dims[rank - 1 - (rank > 1)]) : 1;
}

// What a node's running time costs the budget, on top of its bytes. It is SIZE_MAX for an operator
// whose time has no known bound.
static size_t work_of(const ln_node *node, size_t bytes) {
  if (ln_node_has(node, LN_FOLDS | (bytes <= SMALL_BYTES ? LN_FOLDS_WHILE_SMALL : 0))) return 0;
  if (!ln_node_has(node, LN_FOLDS_AS_MATMUL)) return SIZE_MAX;
  const ln_tensor *a = ln_input(node, 0)->tensor, *b = ln_input(node, 1)->tensor;
  size_t k = ln_max(ln_max(least_k(&a->shape), least_k(&b->shape)), 1);
  size_t rate = ln_type_in(a->type, LN_NARROW_FLOATS | LN_BYTES) ? MULTIPLICATIONS_PER_BYTE : 1;
  return ln_size_mul(ln_ceil_div(a->count, rate), b->count / k);
}

// Puts the call on the GPU if it reads a weight there. Returns whether it can then run.
static bool choose_device(const ln_node *node, ln_call *call) {
  for (size_t i = 0; i < node->input_count && !(node->op->flags & LN_READS_SHAPE_ONLY); i++) {
    if (!call->in[i] || ln_device_of(call->in[i]) == LN_CPU) continue;
    if (!ln_takes_on_gpu(node->op, i)) return false;
    call->workspace.device = LN_GPU;
  }
  return true;
}

// The transpose of a weight on the GPU is already in the order that a matmul wants. As a view, it
// shares its buffer with other readers, such as the Gather of a tied embedding table.
static bool may_stay_strided(const ln_value *result, const ln_tensor *tensor) {
  for (const ln_use *use = result->uses; use; use = use->next) {
    if (!ln_node_is(use->node, LN_ID(MATMUL)) || use != &use->node->inputs[1]) return false;
  }
  return ln_device_of(tensor) == LN_GPU && tensor->shape.rank == 2 &&
         ln_tensor_has_order(tensor, (size_t[]){1, 0});
}

// Runs the node with at most `allowance` bytes of new memory. Returns whether it made every output
// that is read. An error is dropped, since a run that reaches the node will report it.
static bool evaluate(ln_node *node, ln_call *call, size_t allowance) {
  call->strings = &node->graph->model->arena;
  for (size_t i = 0; i < node->input_count; i++) {
    if (ln_input(node, i)) call->in[i] = ln_tensor_retain(ln_input(node, i)->tensor);
  }
  for (size_t i = 0; i < node->output_count; i++) node->wanted[i] = node->outputs[i]->uses != NULL;

  size_t limit = ln_memory_set_limit(0);
  ln_memory_set_limit(ln_min(limit, ln_size_add(ln_memory_in_use(), allowance)));
  double gpu_limit = ln_device_allow(allowance);
  bool done = choose_device(node, call) && ln_invoke(node->op, call);
  for (size_t i = 0; done && i < node->output_count; i++) {
    ln_tensor *output = call->out[i];
    if (!node->wanted[i]) continue;
    done = output && (may_stay_strided(node->outputs[i], output) ||
                      ln_output_take(call, i, ln_tensor_dense(output)));
  }
  ln_device_restore_limit(gpu_limit);
  ln_memory_set_limit(limit);
  ln_error_take();
  return done;
}

// A weight with many readers is not freed when one of them is folded, so folding all could multiply
// its memory. Together, the results folded from it may be about its own size, which allows for
// splitting it or copying it once. This charges `count` elements to each such input, and returns
// whether one's allowance is used up. A node is exempt if it also reads a weight of its own that is
// at least a quarter as large, since that one will be freed.
static bool charge_shared_inputs(const ln_node *node, size_t count) {
  size_t own = 0;
  for (size_t i = 0; i < node->input_count; i++) {
    const ln_value *input = ln_input(node, i);
    if (input && ln_may_copy(input)) own = ln_max(own, input->tensor->count);
  }
  bool spent = false;
  for (size_t i = 0; i < node->input_count; i++) {
    ln_value *input = ln_input(node, i);
    if (!input || ln_may_copy(input) || own >= input->tensor->count / 4) continue;
    input->folded_count = ln_size_add(input->folded_count, count);
    spent |= input->folded_count >= input->tensor->count;
  }
  return spent;
}

static size_t result_count(const ln_node *node, const ln_call *call) {
  size_t count = 0;
  for (size_t i = 0; i < node->output_count; i++)
    count += node->wanted[i] ? call->out[i]->count : 0;
  return count;
}

static bool fold(ln_node *node) {
  ln_model *model = node->graph->model;
  size_t bytes = constant_bytes(node);
  size_t work = bytes < SIZE_MAX ? work_of(node, bytes) : SIZE_MAX;
  if (work == SIZE_MAX || (uint64_t)bytes + work >= model->folding_budget) return true;
  model->folding_budget -= work;
  ln_tensor **slots = ln_alloc_zeroed(ln_node_slot_count(node), sizeof(ln_tensor *));
  if (!slots) return false;
  ln_call call;
  ln_call_begin(&call, node, slots);
  bool spent = charge_shared_inputs(node, 0);
  size_t allowance =
      spent ? SMALL_BYTES : ln_size_add(ln_size_mul(bytes, GROWTH), FREE_GROWTH_BYTES);
  // The result's size is checked too: a view takes no memory now, but is copied when it is packed.
  if (evaluate(node, &call, allowance) && (!spent || result_count(node, &call) <= SMALL_BYTES)) {
    charge_shared_inputs(node, result_count(node, &call));
    for (size_t i = 0; i < node->output_count; i++) {
      if (!node->wanted[i]) continue;
      bytes = ln_size_add(bytes, ln_tensor_bytes(call.out[i]));
      ln_value_make_constant(node->outputs[i], ln_tensor_retain(call.out[i]));
    }
    ln_node_remove(node);
  } else {
    bytes = allowance;
  }
  model->folding_budget -= bytes < model->folding_budget ? bytes : model->folding_budget;
  ln_call_end(&call);
  ln_free(slots);
  return true;
}

// The subgraph that an If is certain to take.
static ln_graph *certain_branch(const ln_node *node) {
  const ln_tensor *condition =
      ln_node_is(node, LN_ID(IF)) ? ln_constant_of(ln_input(node, 0)) : NULL;
  if (!condition || condition->type != LN_BOOL || condition->count != 1) return NULL;
  ln_config config = ln_node_config(node);
  return (ln_graph *)ln_attr_body(&config, ln_int_at(condition, 0) ? "then_branch" : "else_branch");
}

// Moves the branch's nodes to just after the If, so that they are the next to be folded.
static void inline_branch(ln_node *node, ln_graph *branch) {
  while (branch->last) ln_node_move(branch->last, node->graph, node->next);
  for (size_t i = 0; i < node->output_count; i++) {
    ln_value_replace_uses(node->outputs[i], branch->outputs[i].value);
  }
}

// Whether to leave the node for the passes that keep weights quantised. That includes the Transpose
// of a quantised table with other readers, such as tied embeddings, which folding would duplicate.
static bool may_stay_quantized(const ln_node *node) {
  return ln_node_is(node, LN_ID(DEQUANTIZE)) ||
         (ln_node_is(node, LN_ID(TRANSPOSE)) && ln_input(node, 0)->uses->next &&
          node->output_count && ln_node_is(ln_sole_reader(node->outputs[0]), LN_ID(DEQUANTIZE)));
}

static bool fold_graph(ln_graph *graph, bool dequantize) {
  for (ln_node *node = graph->first, *next; node; node = next) {
    ln_graph *branch = certain_branch(node);
    if (branch) inline_branch(node, branch);
    next = node->next;
    if (branch) {
      ln_node_remove(node);
    } else if ((dequantize || !may_stay_quantized(node)) && !fold(node)) {
      return false;
    }
  }
  return true;
}

bool ln_fold_constants(ln_graph *graph) { return fold_graph(graph, false); }
bool ln_fold_dequantized_constants(ln_graph *graph) { return fold_graph(graph, true); }
