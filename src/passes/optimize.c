// Runs the passes in a fixed order: first the simplifications, which suit any device, and then the
// lowering for the model's device. Each pass visits the main graph and then all its subgraphs.
#include "passes/passes.h"

typedef bool pass(ln_graph *graph);

// Each list ends with NULL.
static pass *const simplifications[] = {
    ln_remove_dead_nodes,
    ln_remove_identities,
    ln_merge_duplicates, // so that a weight that many nodes transpose or cast is folded once
    ln_split_packed_weights,
    ln_fold_constants,
    ln_remove_dead_nodes, // those that only an untaken branch of an If read
    ln_merge_duplicates,
    ln_sink_into_branches,
    ln_convert_half_constants,

    // The next three match DequantizeLinear of constants, so that is folded only after them.
    ln_fuse_qdq,
    ln_keep_blocks_quantized,
    ln_keep_weights_quantized,
    ln_fold_dequantized_constants,
    ln_convert_half_constants,

    // Larger patterns go first, because a smaller one would take some of their nodes.
    ln_fuse_layer_norm,
    ln_fuse_attention,
    ln_fold_into_convolutions,
    ln_fuse_activations,
    NULL,
};

static pass *const cpu_lowering[] = {
    ln_widen_block_scales,
    ln_fuse_epilogues,
    ln_fuse_chains,
    ln_pack_weights,
    ln_fuse_conv_blocks, // after packing, since the fused node uses its layers' packed weights
    NULL,
};

static pass *const gpu_lowering[] = {
    ln_fuse_dynamic_scales, // before an epilogue takes the nodes of its pattern
    ln_join_gated_matmuls,  // likewise
    ln_fuse_epilogues,      ln_fuse_chains, ln_join_matmuls, ln_pack_weights, NULL,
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

static bool apply_all(pass *const *list, ln_graph *graph) {
  while (*list && apply(*list, graph)) list++;
  return !*list;
}

bool ln_optimize(ln_model *model) {
  enum { FOLDING_BYTES = 64 << 20, FOLDING_FACTOR = 24 };
  model->folding_budget =
      FOLDING_BYTES + (ln_memory_in_use() + model->bytes_on_gpu) * FOLDING_FACTOR;
  return apply_all(simplifications, model->graph) &&
         apply_all(model->device == LN_GPU ? gpu_lowering : cpu_lowering, model->graph);
}
