// The intermediate representation, which the loader builds, the passes rewrite and the evaluator
// runs. It is in SSA form: a graph is a list of nodes in topological order, each value has one
// producer, and a linked list of its uses. The subgraphs of If, Loop and Scan are called bodies.
#ifndef LN_GRAPH_GRAPH_H
#define LN_GRAPH_GRAPH_H

#include "ops/op.h"

typedef struct ln_graph ln_graph;
typedef struct ln_node ln_node;
typedef struct ln_value ln_value;

// What the embedder wants of an output in one run.
typedef enum { LN_UNWANTED, LN_WANTED, LN_WANTED_EARLY, LN_KEPT } ln_request;

// A use of a value: by a node, perhaps one in a subgraph, or as a graph's output.
typedef struct ln_use {
  ln_value *value; // NULL for an omitted input
  ln_node *node;   // NULL for a graph's output
  struct ln_use *next, **link;
  bool last;            // nothing reads the value after this, so the reader takes the reference
  uint32_t demanded_in; // of a graph's output: the latest schedule that needs it
  // Of an output of the model: the ln_request of this run, and the one that was last scheduled.
  uint8_t request, scheduled_request;
} ln_use;

struct ln_value {
  const char *name;
  ln_graph *graph;
  ln_node *producer; // NULL for a constant or an input
  ln_use *uses;
  // A constant's tensor is freed with its last use. Any other value holds one only during a run:
  // graphs do not recurse, so one place for each is enough.
  ln_tensor *tensor;
  bool is_constant;
  ln_tensor *default_tensor; // the initializer of an input that has one
  ln_value *packed;          // of a weight, its latest packed form; of such a form, the one before
  size_t folded_count; // of a weight with many readers: the elements that folding has made of it

  // See graph/placement.c.
  bool from_shapes; // it is computed from shapes and constants alone
  bool steers;      // the host needs it, or something computed from it, as a shape or a condition

  // See graph/length_switches.c.
  uint8_t dependence;
  bool is_thresholded, reaches_rotation;

  ln_value *next_in_model, *next_captured;

  // From the schedule. A field named `..._in` holds the number of the latest schedule in which it
  // was true, so that none has to be cleared.
  uint32_t needed_in;   // a scheduled node or a wanted output reads it
  bool is_returned;     // it is an output of the model, or only moves on its way to one
  uint32_t kept_in;     // that output is kept
  uint32_t demanded_in; // it is live; see graph/demand.c
  size_t position;      // there, its index among its producer's outputs or its graph's inputs
  const ln_graph *last_reader; // while scheduling: the graph that reads it last, in this branch
};

struct ln_node {
  const char *name;
  const ln_op *op;
  int opset;
  ln_graph *graph;
  ln_node *previous, *next;

  ln_use *inputs;
  ln_value **outputs; // never NULL; an omitted output is a value without uses
  size_t input_count, output_count;
  ln_attribute *attributes;
  size_t attribute_count;
  void *params;
  ln_graph *bodies;   // those of its attributes, linked by `sibling`
  ln_graph *replaced; // of a fused node: the original nodes, for inputs that it cannot take
  // Elementwise nodes that are fused onto the result. The last `operand_count` inputs belong to the
  // epilogue, and not to the operator's signature.
  ln_epilogue *epilogue;
  size_t operand_count;
  ln_node *absorbed; // for messages: the removed nodes that became its epilogue, linked by `next`

  // From the schedule.
  ln_node *next_live;        // the next node to execute
  uint32_t nodes_after;      // in its graph
  bool *wanted;              // for each output, whether anything reads it
  bool is_returned, is_kept; // as for a value, of any of its outputs
  uint32_t demanded_in;
  ln_value *captured; // read for the last time by its bodies, linked by `next_captured`

  size_t mark; // for one walk over the graph to use as it likes
};

struct ln_graph {
  ln_body body; // first, so that an operator's body is its graph
  ln_model *model;
  ln_node *owner; // NULL for the model's own graph
  ln_graph *sibling;
  ln_value **inputs;
  ln_use *outputs;
  size_t input_capacity, output_capacity; // 0 until one is added; see graph/extend.c
  ln_node *first, *last;

  // The evaluator's frame: the node to run next, and its call while one of its bodies runs.
  ln_node *first_live, *current;
  ln_call call;
  ln_tensor **slots; // room for any node's inputs and outputs
  size_t slot_count;
};

// The current node may be removed; the next one may not.
#define LN_EACH_NODE(node, graph)                                                                  \
  for (ln_node *node = (graph)->first, *node##_after; node && (node##_after = node->next, true);   \
       node = node##_after)
#define LN_EACH_BODY(body, node) for (ln_graph *body = (node)->bodies; body; body = body->sibling)

// All of these live in the model's arena.
ln_graph *ln_graph_new(ln_model *model, ln_node *owner, size_t input_count, size_t output_count);
ln_value *ln_value_new(ln_graph *graph, const char *name);
// Takes over a reference, or NULL from a failed call.
ln_value *ln_constant_new(ln_graph *graph, const char *name, ln_tensor *tensor);
// In no graph yet, with no inputs set. Each output is for the caller to set.
ln_node *ln_node_new(ln_model *model, const ln_op *op, size_t input_count, size_t output_count);
// Keeps a new reference, or NULL from a failed call, for as long as the model lives.
ln_tensor *ln_model_keep(ln_model *model, ln_tensor *tensor);

// Points a use at `value`, which may be NULL.
void ln_use_set(ln_use *use, ln_value *value);
void ln_value_replace_uses(ln_value *old, ln_value *replacement);
// Takes over a reference. The value's producer no longer sets it.
void ln_value_make_constant(ln_value *value, ln_tensor *tensor);

void ln_node_set_output(ln_node *node, size_t index, ln_value *value);
// Adds omitted inputs until there are `count`.
bool ln_node_extend_inputs(ln_node *node, size_t count);
// Puts a node before `position`, or at the end if that is NULL, taking it out of any other graph.
void ln_node_move(ln_node *node, ln_graph *graph, ln_node *position);
// Takes a node out of its graph, if it is in one.
void ln_node_unlink(ln_node *node);
// The same, and gives up every use by it and by its subgraphs.
void ln_node_remove(ln_node *node);

// What the ln_attr_ functions read a node's attributes through.
ln_config ln_node_config(const ln_node *node);
// Checks the node's arity, and has its operator read the attributes into new params.
bool ln_node_configure(ln_node *node);
// Puts the node's name and operator, and those of the nodes fused into it, before the pending
// error's message. Returns false.
bool ln_node_blame(const ln_node *node);

// Adds an output to a graph that has been built. Pointers to its other outputs become invalid.
bool ln_graph_add_output(ln_graph *graph, ln_value *value);
// Adds a new value to the outputs of a node.
ln_value *ln_node_add_output(ln_node *node);
// Adds a configured node with new output values at the end of a graph. `axis` is its one attribute.
ln_node *ln_graph_append_node(ln_graph *graph, const char *operator_name, ln_value *const *inputs,
                              size_t input_count, size_t output_count, int64_t axis);

// Orders the nodes so that each follows what it reads. Fails on a cycle.
bool ln_graph_sort(ln_graph *graph);

#endif
