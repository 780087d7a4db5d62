// Graph rewrites. Each takes one graph, leaves its subgraphs to later calls, and returns false only
// with an error set. optimize.c gives their order.
#ifndef LN_PASSES_PASSES_H
#define LN_PASSES_PASSES_H

#include "graph/model.h"

bool ln_optimize(ln_model *model);

// This one decides what a model computes, so it runs even when the others do not. It visits the
// subgraphs itself.
bool ln_defer_half_casts(ln_graph *graph);

// ---- simplify/: rewrites that are right, and worth making, for any device

bool ln_remove_dead_nodes(ln_graph *graph);
bool ln_remove_identities(ln_graph *graph);
bool ln_merge_duplicates(ln_graph *graph);
bool ln_split_packed_weights(ln_graph *graph);
bool ln_fold_constants(ln_graph *graph);
bool ln_sink_into_branches(ln_graph *graph);
bool ln_convert_halves(ln_graph *graph);
bool ln_fuse_qdq(ln_graph *graph);
bool ln_keep_blocks_quantized(ln_graph *graph);
bool ln_keep_weights_quantized(ln_graph *graph);
bool ln_fold_dequantized_constants(ln_graph *graph);
bool ln_fuse_layer_norm(ln_graph *graph);
bool ln_fuse_attention(ln_graph *graph);
bool ln_fold_into_convolutions(ln_graph *graph);
bool ln_fuse_gates(ln_graph *graph);

// ---- lower/: rewrites that fit the graph and its weights to one device's kernels

bool ln_widen_block_scales(ln_graph *graph);
bool ln_fuse_dynamic_scales(ln_graph *graph);
bool ln_fuse_epilogues(ln_graph *graph);
bool ln_fuse_chains(ln_graph *graph);
bool ln_join_products(ln_graph *graph);
bool ln_pack_weights(ln_graph *graph);
bool ln_fuse_conv_blocks(ln_graph *graph);

#endif
