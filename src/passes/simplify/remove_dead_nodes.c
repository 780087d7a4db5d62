// The evaluator would skip these, but they keep weights alive and stand in the way of fusions.
#include "passes/passes.h"
#include "passes/rewrite.h"

bool ln_remove_dead_nodes(ln_graph *graph) {
  LN_EACH_NODE (node, graph) ln_node_prune(node);
  return true;
}
