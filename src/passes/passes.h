// Graph rewrites. Each takes one graph, leaves its subgraphs to later calls, and returns false only
// with an error set. optimize.c gives their order.
#ifndef LN_PASSES_PASSES_H
#define LN_PASSES_PASSES_H

#include "graph/model.h"

bool ln_optimize(ln_model *model);

// ---- Simplifying

bool ln_remove_dead_nodes(ln_graph *graph);

// ---- Lowering

bool ln_pack_weights(ln_graph *graph);

#endif
