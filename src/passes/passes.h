// The graph rewrites, or passes. Each is a file whose first comment shows the pattern that it
// matches and what that becomes.
//
// A pass rewrites one graph, and is called again for each subgraph. Finding nothing to rewrite is
// success: a pass returns false only with an error set. optimize.c gives their order.
#ifndef LN_PASSES_PASSES_H
#define LN_PASSES_PASSES_H

#include "graph/model.h"

bool ln_optimize(ln_model *model);

// This pass decides what a model computes, so it runs even when optimisation is off. It visits the
// subgraphs itself.
bool ln_defer_half_casts(ln_graph *graph);

// ---- simplify/: rewrites that are right, and worth making, for any device

bool ln_remove_dead_nodes(ln_graph *graph);
bool ln_remove_identities(ln_graph *graph);
bool ln_merge_duplicates(ln_graph *graph);
bool ln_split_packed_weights(ln_graph *graph);
bool ln_fold_constants(ln_graph *graph);
bool ln_sink_into_branches(ln_graph *graph);
bool ln_convert_half_constants(ln_graph *graph);
bool ln_fuse_qdq(ln_graph *graph);
bool ln_keep_blocks_quantized(ln_graph *graph);
bool ln_keep_weights_quantized(ln_graph *graph);
bool ln_fold_dequantized_constants(ln_graph *graph);
bool ln_fuse_layer_norm(ln_graph *graph);
bool ln_fuse_attention(ln_graph *graph);
bool ln_fold_into_convolutions(ln_graph *graph);
bool ln_fuse_activations(ln_graph *graph);

// ---- lower/: rewrites that fit the graph and its weights to one device's kernels

bool ln_widen_block_scales(ln_graph *graph);
bool ln_fuse_dynamic_scales(ln_graph *graph);
bool ln_fuse_epilogues(ln_graph *graph);
bool ln_fuse_chains(ln_graph *graph);
bool ln_join_matmuls(ln_graph *graph);
bool ln_join_gated_matmuls(ln_graph *graph); // in join_matmuls.c
bool ln_pack_weights(ln_graph *graph);
bool ln_fuse_conv_blocks(ln_graph *graph);

#endif
