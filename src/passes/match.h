// Pattern matching, for passes that replace many nodes with one fused node. A pass supplies a
// matcher, which starts from one node (the anchor) and follows producers and readers to collect the
// rest of its pattern.
#ifndef LN_PASSES_MATCH_H
#define LN_PASSES_MATCH_H

#include "passes/rewrite.h"

enum { LN_MAX_MATCHED = 32 };

typedef struct {
  const char *name; // of the LN_FUSED operator
  // In topological order, and the last gives the result. An optional node that is absent is NULL.
  ln_node *nodes[LN_MAX_MATCHED];
  ln_value *inputs[LN_MAX_MATCHED];
  size_t node_count, input_count;
  ln_use *extra_output; // see ln_fuse_with_extra_output
} ln_match;

// Whether the match is safe to fuse: its nodes lie in one graph, and its intermediate results are
// read neither by a node outside it nor as an input of the fused node.
bool ln_match_is_closed(const ln_match *match);

// Returns whether `anchor` is part of a closed match. If so it has filled in `match`, which starts
// zeroed, and the fused operator's params.
typedef bool ln_matcher(ln_node *anchor, ln_match *match, void *params);
// Fuses every match. `params` is scratch space in which the matcher builds the operator's params.
// Nodes of opsets before 7, whose broadcasting and casts differ, are left alone.
bool ln_fuse_matches(ln_graph *graph, ln_matcher *matcher, void *params);

// Reads an int attribute. The node must be configured, so that the attribute's type is checked.
int64_t ln_node_int(const ln_node *node, const char *name, int64_t fallback);

#endif
