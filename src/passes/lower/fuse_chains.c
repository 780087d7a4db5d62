// Fuses a chain of elementwise nodes, so that each tile goes through all of them while it is in
// cache. There are two passes. The first makes a chain the epilogue of the node before it:
//
//   Relu(Add(MatMul(a, b), bias))        ->  MatMul(a, b, bias) with the stages [add, clamp]
//   Mul(Cast(MatMulInteger(a, b)), s)    ->  MatMulInteger(a, b, s) with the stages [mul]
//
// The second makes one node of any chain that is left:
//
//   Sigmoid(Mul(Add(x, y), 2))           ->  Elementwise(x, y) with [add, affine, sigmoid]
//
// A chain is followed greedily, for as long as each result has exactly one reader.
#include "ops/invoke.h"
#include "passes/node_stages.h"
#include "passes/passes.h"

enum { LONGEST_CHAIN = 2 * LN_MAX_STAGES };

typedef struct {
  ln_node_chain chain;
  ln_node *nodes[LONGEST_CHAIN];
  size_t count;
} found_chain;

static ln_value *result_of(const found_chain *found) {
  return found->nodes[found->count - 1]->outputs[0];
}

static void follow(found_chain *found, ln_value *x) {
  for (ln_node *node;
       found->count < LONGEST_CHAIN && ln_chain_extend(&found->chain, node = ln_sole_reader(x), x);
       x = node->outputs[0]) {
    found->nodes[found->count++] = node;
  }
}

// ---- Epilogues

static bool casts_to_float32(const ln_node *node) {
  if (!ln_node_is(node, LN_ID(CAST)) || node->opset < 6 || !node->output_count) return false;
  ln_config config = ln_node_config(node);
  return ln_attr_int(&config, "to", 0) == LN_FLOAT32;
}

// An integer matmul or convolution takes an epilogue only if that starts with a Cast of its int32
// sums to float32, or with the addition of an integer bias and then such a Cast.
static bool follow_conversion(found_chain *found, ln_value *sums) {
  ln_node *node = ln_sole_reader(sums);
  if (ln_node_is_binary(node, LN_ID(ADD))) {
    found->chain = (ln_node_chain){.epilogue = {.adds_integers = true},
                                   .operands = {ln_other_input(node, sums)},
                                   .operand_count = 1};
    found->nodes[found->count++] = node;
    node = ln_sole_reader(node->outputs[0]);
  }
  if (!casts_to_float32(node)) return false;
  found->nodes[found->count++] = node;
  follow(found, node->outputs[0]);
  return true;
}

// Stages compute in float32, and a constant input shows that the node does too. A half-precision
// one counts, since such arithmetic is done in float32.
static bool has_float32_constant(const ln_node *node) {
  for (size_t i = 0; i < node->input_count; i++) {
    const ln_tensor *constant = ln_weight_of(ln_input(node, i));
    if (constant && ln_type_in(constant->type, LN_HALF_FLOATS | LN_TYPE(FLOAT32))) return true;
  }
  return false;
}

static bool find_epilogue(found_chain *found, const ln_node *node) {
  if (ln_node_has(node, LN_SUMS_INTEGERS)) return follow_conversion(found, node->outputs[0]);
  if (!(node->op->flags & LN_TAKES_EPILOGUE) || node->epilogue) return false;
  follow(found, node->outputs[0]);
  return found->count && (found->chain.epilogue.types || has_float32_constant(node));
}

// Removes the chain's nodes, and moves `node` to where the last was: all operands are ready there.
static bool attach_epilogue(ln_node *node, found_chain *found) {
  const ln_node_chain *chain = &found->chain;
  size_t first = ln_max(node->input_count, ln_signature_length(node->op));
  if (!ln_node_extend_inputs(node, first + chain->operand_count) || !ln_chain_attach(chain, node))
    return false;
  for (size_t i = 0; i < chain->operand_count; i++)
    ln_use_set(&node->inputs[first + i], chain->operands[i]);
  ln_node_move(node, node->graph, found->nodes[found->count - 1]);
  ln_node_set_output(node, 0, result_of(found));
  for (size_t i = found->count; i--;) {
    ln_node_remove(found->nodes[i]);
    found->nodes[i]->next = node->absorbed;
    node->absorbed = found->nodes[i];
  }
  return true;
}

// The graph is walked backwards. So in a residual Add of two matmuls, the later matmul takes the
// Add, and no node moves far.
bool ln_fuse_epilogues(ln_graph *graph) {
  for (ln_node *node = graph->last, *previous; node; node = previous) {
    previous = node->previous;
    found_chain found = {0};
    if (node->output_count == 1 && find_epilogue(&found, node) && !attach_epilogue(node, &found))
      return false;
  }
  return true;
}

// ---- Chains that follow no matmul or convolution

// Arithmetic on shapes is in integers, so a fused node would decline it in every run.
static bool reads_a_shape(const ln_node *node) {
  return ln_node_is(ln_input(node, 0)->producer, LN_ID(SHAPE) | LN_ID(SIZE) | LN_ID(GATHER));
}

static bool find_chain(found_chain *found, ln_node *node, ln_value *x) {
  if (!x || !ln_chain_extend(&found->chain, node, x) || reads_a_shape(node)) return false;
  found->nodes[found->count++] = node;
  follow(found, node->outputs[0]);
  return found->count > 1;
}

bool ln_fuse_chains(ln_graph *graph) {
  for (ln_node *node = graph->first, *previous = NULL; node;
       node = previous ? previous->next : graph->first) {
    ln_value *inputs[1 + LN_MAX_CHAIN_OPERANDS] = {
        ln_input(node, ln_weight_of(ln_input(node, 0)) != NULL)};
    found_chain found = {0};
    if (!find_chain(&found, node, inputs[0])) {
      previous = node;
      continue;
    }
    for (size_t i = 0; i < found.chain.operand_count; i++) inputs[1 + i] = found.chain.operands[i];
    ln_node *fused =
        ln_fuse(found.nodes, found.count, "Elementwise", inputs, 1 + found.chain.operand_count);
    if (!fused || !ln_chain_attach(&found.chain, fused)) return !ln_failed();
  }
  return true;
}
