// Drives the passes that fuse a pattern of many nodes. It tries a matcher on every node, and
// replaces each match with one fused node.
#include "passes/match.h"

#include <string.h>

// Whether the node is one of the match's.
static bool contains(const ln_match *match, const ln_node *node) {
  for (size_t i = 0; node && i < match->node_count; i++) {
    if (match->nodes[i] == node) return true;
  }
  return false;
}

bool ln_match_is_closed(const ln_match *match) {
  for (size_t i = 0; i < match->input_count; i++) {
    if (match->inputs[i] && contains(match, match->inputs[i]->producer)) return false;
  }
  const ln_node *last = match->nodes[match->node_count - 1];
  for (size_t i = 0; i + 1 < match->node_count; i++) {
    const ln_node *node = match->nodes[i];
    if (!node) continue;
    if (node->graph != last->graph) return false;
    for (const ln_use *use = node->outputs[0]->uses; use; use = use->next) {
      if (use != match->extra_output && !contains(match, use->node)) return false;
    }
  }
  return true;
}

bool ln_fuse_matches(ln_graph *graph, ln_matcher *matcher, void *params) {
  for (ln_node *node = graph->first, *next; node; node = next) {
    next = node->next;
    ln_match match = {0};
    if (node->opset < 7 || !matcher(node, &match, params)) continue;
    while (contains(&match, next)) next = next->next;
    size_t count = 0;
    for (size_t i = 0; i < match.node_count; i++) {
      if (match.nodes[i]) match.nodes[count++] = match.nodes[i];
    }
    ln_node *fused = ln_fuse_with_extra_output(match.nodes, count, match.name, match.inputs,
                                               match.input_count, match.extra_output);
    if (ln_failed()) return false;
    if (fused) memcpy(fused->params, params, fused->op->params_size);
  }
  return true;
}

int64_t ln_node_int(const ln_node *node, const char *name, int64_t fallback) {
  ln_config config = ln_node_config(node);
  return ln_attr_int(&config, name, fallback);
}
