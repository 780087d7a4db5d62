// Dead code elimination: removes each node whose outputs nothing reads, and then those that only it
// read. The evaluator would skip such nodes anyway, but they keep weights in memory, and as extra
// readers they prevent fusions.
#include "passes/passes.h"
#include "passes/rewrite.h"

bool ln_remove_dead_nodes(ln_graph *graph) {
  LN_EACH_NODE (node, graph) ln_node_prune(node);
  return true;
}
