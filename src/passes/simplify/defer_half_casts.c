// Marks each Cast to float16 or bfloat16 whose result feeds arithmetic, so that the result stays in
// float32 like that of the arithmetic itself (see ops/half_precision.h). Mixed-precision models
// cast numbers beyond 65,504 to float16 and then scale them down; onnxruntime drops such a Cast
// too.
//
// A Cast that is undone by another to a wider float is a deliberate rounding, and is not marked.
// Nor is one that only feeds comparisons. One walk backwards through the graph finds what each
// value reaches, through the nodes that only move it.
#include "ops/half_precision.h"
#include "ops/invoke.h"
#include "ops/movement/cast.h"
#include "passes/passes.h"
#include "passes/quantized.h"

// What a value reaches, as bit flags. A node's `mark` holds the flags of its results.
enum { ARITHMETIC = 1, WIDENING_CAST = 2 };

// The types that a Cast or CastLike may have as its result, or none for any other node.
static ln_types cast_targets(const ln_node *node) {
  if (ln_node_is(node, LN_ID(CAST_LIKE))) return LN_FLOATS;
  if (!ln_node_is(node, LN_ID(CAST))) return 0;
  return 1U << ln_cast_type(node->params);
}

// `as_output` is what the outputs of the value's graph reach.
static size_t reach_of_use(const ln_use *use, size_t as_output) {
  const ln_node *node = use->node;
  if (!node) return as_output;
  const size_t input = (size_t)(use - node->inputs);
  const ln_types targets = cast_targets(node);
  if (targets & LN_FLOATS & ~LN_HALF_FLOATS) return input ? 0 : WIDENING_CAST;
  if (targets) return targets & LN_HALF_FLOATS ? node->mark : 0;
  if (node->op->flags & LN_READS_SHAPE_ONLY || node->op->traits & LN_COMPARES) return 0;
  const ln_op *op = node->op;
  // An operator on sequences passes on the half-precision tensors in them unchanged, even though it
  // would round a plain tensor.
  if (ln_half_form_of(op, input) == LN_NARROW) return op->inputs[0] == 's' ? node->mark : 0;
  const bool computes =
      op->flags & (LN_WIDEN_HALF_FLOATS | LN_WIDEN_FLOATS) || op->types == LN_FLOATS;
  return computes ? ARITHMETIC : node->mark;
}

static size_t reach_of_value(const ln_value *value, size_t as_output) {
  size_t reach = 0;
  for (const ln_use *use = value->uses; use; use = use->next) reach |= reach_of_use(use, as_output);
  return reach;
}

// Gives the readers that cast the result back to a wider float their own Cast, which does round.
static bool split_off_round_trips(ln_node *cast, size_t as_output) {
  const ln_node *rounding = ln_node_copy(cast, cast, ln_input(cast, 0));
  for (ln_use *use = cast->outputs[0]->uses, *next; rounding && use; use = next) {
    next = use->next;
    if (reach_of_use(use, as_output) & WIDENING_CAST) ln_use_set(use, rounding->outputs[0]);
  }
  return rounding;
}

static bool visit(ln_graph *graph, size_t as_output) {
  for (ln_node *node = graph->last, *previous; node; node = previous) {
    previous = node->previous;
    node->mark = 0;
    bool feeds_only_arithmetic = false;
    for (size_t i = 0; i < node->output_count; i++) {
      for (const ln_use *use = node->outputs[i]->uses; use; use = use->next) {
        const size_t reach = reach_of_use(use, as_output);
        feeds_only_arithmetic |= reach == ARITHMETIC;
        node->mark |= reach;
      }
    }
    // A loop's results may come back to its body, where arithmetic may read them.
    const size_t from_body = node->mark | (ln_node_is(node, LN_ID(IF)) ? 0 : ARITHMETIC);
    if (node->bodies) node->mark = 0;
    LN_EACH_BODY (body, node) {
      if (!visit(body, from_body)) return false;
      for (size_t i = 0; i < body->body.input_count; i++)
        node->mark |= reach_of_value(body->inputs[i], from_body);
    }
    if (!feeds_only_arithmetic || !(cast_targets(node) & LN_HALF_FLOATS)) continue;
    if (node->mark & WIDENING_CAST && !split_off_round_trips(node, as_output)) return false;
    if (!ln_node_set_int(node, LN_DEFERS_ROUNDING, 1)) return false;
  }
  return true;
}

// The profiler uses the marks too, and expects them to start at 0.
static void clear_marks(const ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    node->mark = 0;
    LN_EACH_BODY (body, node) clear_marks(body);
  }
}

bool ln_defer_half_casts(ln_graph *graph) {
  if (!visit(graph, 0)) return false;
  clear_marks(graph);
  return true;
}
