// Builds a chain of stages (see device/jobs/stages.h) from consecutive elementwise nodes. The
// passes that fuse such nodes use it to make the epilogue of a matmul or the body of an Elementwise
// node.
#ifndef LN_PASSES_NODE_STAGES_H
#define LN_PASSES_NODE_STAGES_H

#include "ops/epilogue.h"
#include "passes/rewrite.h"

enum { LN_MAX_CHAIN_OPERANDS = LN_MAX_OPERANDS - 1 };

// The stages so far, and the values that they read as operands. A zeroed struct is an empty chain.
typedef struct {
  ln_epilogue epilogue;
  ln_value *operands[LN_MAX_CHAIN_OPERANDS];
  size_t operand_count;
} ln_node_chain;

// Appends the stages that compute `node` from its input `x`. Returns false, with the chain
// unchanged, if the node cannot be written as stages or the chain has no room for them.
bool ln_chain_extend(ln_node_chain *chain, const ln_node *node, const ln_value *x);
// Makes the chain the epilogue of a node. The node's last inputs must be the chain's operands.
bool ln_chain_attach(const ln_node_chain *chain, ln_node *node);

#endif
