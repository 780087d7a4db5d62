// Removes the nodes that pass their input on unchanged:
//
//   Identity(x)  ->  x
//   Dropout(x)   ->  x, if it has no training_mode input and nothing reads its mask
#include "passes/passes.h"
#include "passes/rewrite.h"

static bool is_inactive_dropout(const ln_node *node) {
  return ln_node_is(node, LN_ID(DROPOUT)) && node->opset >= 7 && !ln_input(node, 2) &&
         (node->output_count < 2 || !node->outputs[1]->uses);
}

bool ln_remove_identities(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (!node->output_count || !(ln_node_is(node, LN_ID(IDENTITY)) || is_inactive_dropout(node)))
      continue;
    ln_value_replace_uses(node->outputs[0], ln_input(node, 0));
    ln_node_remove(node);
  }
  return true;
}
