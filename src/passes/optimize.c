#include "passes/passes.h"

typedef bool pass(ln_graph *graph);

static pass *const passes[] = {
    ln_remove_dead_nodes,
    ln_pack_weights,
};

static bool apply(pass *rewrite, ln_graph *graph) {
  if (!rewrite(graph)) return false;
  LN_EACH_NODE (node, graph) {
    LN_EACH_BODY (body, node) {
      if (!apply(rewrite, body)) return false;
    }
  }
  return true;
}

bool ln_optimize(ln_model *model) {
  for (size_t i = 0; i < LN_COUNT_OF(passes); i++) {
    if (!apply(passes[i], model->graph)) return false;
  }
  return true;
}
