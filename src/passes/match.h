// For passes that replace a pattern of many nodes with one fused node.
#ifndef LN_PASSES_MATCH_H
#define LN_PASSES_MATCH_H

#include "passes/rewrite.h"

enum { LN_MAX_MATCHED = 32 };

typedef struct {
  const char *name; // of the LN_FUSED operator
  // Each follows those that it reads, and the last gives the result. Others may be NULL.
  ln_node *nodes[LN_MAX_MATCHED];
  ln_value *inputs[LN_MAX_MATCHED];
  size_t node_count, input_count;
  ln_use *kept; // see ln_fuse_keeping
} ln_match;

// Whether the nodes lie in one graph, and nothing else, not even the fused node, reads any of them
// but the last.
bool ln_match_is_closed(const ln_match *match);

// Fills in a zeroed match and the operator's params, if a pattern holds `anchor` and is closed.
typedef bool ln_matcher(ln_node *anchor, ln_match *match, void *params);
// Fuses every match, with `params` as the matcher's room. Opsets before 7, whose broadcasting
// and casts differ, are left alone.
bool ln_fuse_matches(ln_graph *graph, ln_matcher *matcher, void *params);

// An int attribute of a node whose operator has accepted it.
int64_t ln_node_int(const ln_node *node, const char *name, int64_t fallback);

#endif
