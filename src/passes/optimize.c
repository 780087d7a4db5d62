#include "passes/passes.h"

typedef bool pass(ln_graph *graph);

static pass *const passes[] = {
    ln_remove_dead_nodes,
    ln_remove_identities,
    ln_merge_duplicates, // so that a weight that many nodes transpose or cast is folded once
    ln_split_packed_weights,
    ln_fold_constants,
    ln_remove_dead_nodes, // those that only the branch of an If not taken read
    ln_merge_duplicates,
    ln_sink_into_branches,
    ln_convert_halves,

    // These read DequantizeLinear of constants, which is folded after them.
    ln_fuse_qdq,
    ln_keep_blocks_quantized,
    ln_keep_weights_quantized,
    ln_fold_dequantized_constants,
    ln_convert_halves,

    // From the larger patterns to the smaller, which would take their nodes.
    ln_fuse_dynamic_scales,
    ln_fuse_layer_norm,
    ln_fuse_attention,
    ln_fold_into_convolutions,
    ln_fuse_gates,
    ln_fuse_epilogues,
    ln_fuse_chains,
    ln_join_products,
    ln_pack_weights,
    ln_fuse_conv_blocks, // whose convolutions keep the weights that they have packed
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
  enum { FOLDING_BYTES = 64 << 20, FOLDING_FACTOR = 24 };
  model->folding_budget =
      FOLDING_BYTES + (ln_memory_in_use() + model->bytes_on_gpu) * FOLDING_FACTOR;
  for (size_t i = 0; i < LN_COUNT_OF(passes); i++) {
    if (!apply(passes[i], model->graph)) return false;
  }
  return true;
}
