// Moves a node into a branch of an If when only that branch reads it, so that a run which takes the
// other branch does not compute it:
//
//   y = f(x); If(c, then: g(y), else: h(x))  ->  If(c, then: g(f(x)), else: h(x))
//
// The graph is walked backwards, so a whole chain of such nodes moves in one pass.
#include "passes/passes.h"
#include "passes/rewrite.h"

// The subgraph, directly under `graph`, that contains the reader at any depth, or NULL.
static ln_graph *holder_of(const ln_node *reader, const ln_graph *graph) {
  ln_graph *holder = reader ? reader->graph : NULL;
  while (holder && holder->owner && holder->owner->graph != graph) holder = holder->owner->graph;
  return holder && holder->owner && reader->graph != graph ? holder : NULL;
}

static ln_graph *only_branch_reading(const ln_node *node) {
  ln_graph *branch = NULL;
  for (size_t i = 0; i < node->output_count; i++) {
    for (const ln_use *use = node->outputs[i]->uses; use; use = use->next) {
      ln_graph *holder = holder_of(use->node, node->graph);
      if (!holder || (branch && holder != branch)) return NULL;
      branch = holder;
    }
  }
  return branch && ln_node_is(branch->owner, LN_ID(IF)) ? branch : NULL;
}

bool ln_sink_into_branches(ln_graph *graph) {
  for (ln_node *node = graph->last, *previous; node; node = previous) {
    previous = node->previous;
    // Nodes with subgraphs stay, so that nesting never grows past its limit.
    ln_graph *branch =
        node->bodies || node->op->flags & LN_STATEFUL ? NULL : only_branch_reading(node);
    if (branch) ln_node_move(node, branch, branch->first);
  }
  return true;
}
