// Topological sort by Kahn's algorithm, arranged so that nodes that are already in order stay so.
#include "graph/graph.h"

// From a node to one that reads its output.
typedef struct {
  ln_node *reader;
  size_t next; // 1 + the position of the producer's next edge, or 0
} edge;

typedef struct {
  size_t first_edge, waiting;
  bool passed;
} progress;

typedef struct {
  ln_graph *graph;
  ln_vector edges;
  progress *nodes; // by `mark`
} sorting;

static bool add_edge(sorting *s, ln_node *reader, const ln_value *value) {
  if (!value || !value->producer || value->graph != s->graph) return true;
  edge *added = LN_PUSH(&s->edges, edge);
  if (!added) return false;
  progress *producer = &s->nodes[value->producer->mark];
  *added = (edge){reader, producer->first_edge};
  producer->first_edge = s->edges.count;
  s->nodes[reader->mark].waiting++;
  return true;
}

// What `node` reads, with its subgraphs, counts as read by `reader`.
static bool add_edges(sorting *s, ln_node *reader, const ln_node *node) {
  for (size_t i = 0; i < node->input_count; i++) {
    if (!add_edge(s, reader, node->inputs[i].value)) return false;
  }
  LN_EACH_BODY (body, node) {
    LN_EACH_NODE (inner, body) {
      if (!add_edges(s, reader, inner)) return false;
    }
    for (size_t i = 0; i < body->body.output_count; i++) {
      if (!add_edge(s, reader, body->outputs[i].value)) return false;
    }
  }
  return true;
}

static size_t order_nodes(sorting *s, ln_node **order) {
  size_t placed = 0, released = 0;
  LN_EACH_NODE (node, s->graph) {
    s->nodes[node->mark].passed = true;
    if (!s->nodes[node->mark].waiting) order[placed++] = node;
    for (; released < placed; released++) {
      for (size_t at = s->nodes[order[released]->mark].first_edge; at;) {
        edge found = LN_ITEMS(&s->edges, edge)[at - 1];
        progress *reader = &s->nodes[found.reader->mark];
        if (!--reader->waiting && reader->passed) order[placed++] = found.reader;
        at = found.next;
      }
    }
  }
  return placed;
}

static bool sort_nodes(sorting *s, ln_node **order, size_t count) {
  LN_EACH_NODE (node, s->graph) {
    if (!add_edges(s, node, node)) return false;
  }
  size_t placed = order_nodes(s, order);
  for (size_t i = 0; i < placed; i++) ln_node_move(order[i], s->graph, NULL);
  if (placed == count) return true;
  ln_error_set(LN_INVALID_MODEL, "it is part of a cycle, or reads a value that is");
  return ln_node_blame(s->graph->first);
}

bool ln_graph_sort(ln_graph *graph) {
  size_t count = 0;
  LN_EACH_NODE (node, graph) node->mark = count++;
  sorting s = {graph, {0}, ln_alloc_zeroed(count, sizeof(progress))};
  ln_node **order = ln_alloc(count, sizeof(ln_node *));
  bool sorted = s.nodes && order && sort_nodes(&s, order, count);
  LN_EACH_NODE (node, graph) node->mark = 0;
  ln_free(order);
  ln_free(s.nodes);
  ln_free(s.edges.items);
  return sorted;
}
