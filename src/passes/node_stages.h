// Elementwise nodes, seen as the stages of device/jobs/stages.h.
#ifndef LN_PASSES_NODE_STAGES_H
#define LN_PASSES_NODE_STAGES_H

#include "ops/epilogue.h"
#include "passes/rewrite.h"

enum { LN_MAX_CHAIN_OPERANDS = LN_MAX_OPERANDS - 1 };

// All zeros is the empty chain.
typedef struct {
  ln_epilogue epilogue;
  ln_value *operands[LN_MAX_CHAIN_OPERANDS];
  size_t operand_count;
} ln_node_chain;

// Appends what `node` does to its input x, if that is a run of stages and they fit.
bool ln_chain_extend(ln_node_chain *chain, const ln_node *node, const ln_value *x);
// Makes the chain the epilogue of a node, whose inputs then end with the chain's operands.
bool ln_chain_attach(const ln_node_chain *chain, ln_node *node);

#endif
