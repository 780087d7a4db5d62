// A model, the state of its current run, and the functions that the files of this folder share.
#ifndef LN_GRAPH_MODEL_H
#define LN_GRAPH_MODEL_H

#include "graph/graph.h"

// All the state of one run. ln_run_end resets it.
typedef struct {
  ln_graph *frame;    // the innermost running graph; NULL unless a run is under way or has failed
  ln_tensor *results; // of a finished run: a sequence with NULL for each unwanted output
  ln_arena strings;
  ln_vector temporaries; // of ln_tensor *: what the current operator holds
  bool reserves_room;    // whether kept outputs get spare capacity; see ops/growth.h

  // Why ln_run_resume has returned before the end.
  bool waiting;         // for the GPU to execute the tape
  bool calling_host;    // for the outputs of an operator that the embedder computes
  ln_use *early_output; // the output that the embedder is copying
  double deadline;      // of the time slice, which goes on after an early output

  // See graph/profile.c.
  bool profiling;
  double host_call_start;
  ln_vector records, report;
} ln_run;

struct ln_model {
  ln_arena arena;
  ln_graph *graph;
  ln_device device;
  ln_value *values; // every one ever made, linked by `next_in_model`
  ln_vector kept;   // of ln_tensor *: what ln_model_keep holds for the model's life

  // Until the model is prepared.
  struct ln_wire *wire;
  ln_vector description;
  struct ln_hosted *hosted;
  ln_vector externals;     // see weights/weights.h
  uint64_t bytes_on_gpu;   // of the weights that were streamed there
  uint64_t folding_budget; // bytes that constant folding may still read and write

  uint32_t schedule_number; // counts the schedules, so that older marks need no clearing
  bool has_schedule;
  ln_run run;
};

// Adds an output with the values by which a decoder switches its rotary tables, if it has any.
bool ln_expose_length_switches(ln_model *model);

// Marks the values, nodes and subgraph outputs that the wanted outputs depend on.
void ln_mark_demand(ln_model *model);
// Finds the nodes that the wanted outputs need, and where each value is read for the last time.
bool ln_schedule(ln_model *model);

// A call of `node` whose inputs and outputs lie in `slots`, all NULL. There must be room for
// ln_node_slot_count of them.
void ln_call_begin(ln_call *call, const ln_node *node, ln_tensor **slots);
size_t ln_node_slot_count(const ln_node *node);
// Releases all that the call holds.
void ln_call_end(ln_call *call);

// For a model on the GPU, once it is optimised: finds what steers a run, and moves the weights.
bool ln_plan_placement(ln_model *model);
// The device for one execution of a node.
ln_device ln_place(const ln_node *node, const ln_call *call);

// Has the embedder write one deferred feed, or all that are left if `only` is NULL.
bool ln_copy_deferred_feeds(ln_model *model, const ln_value *only);

// These bring tensors to the device and the layout that their reader needs: an operator, or the
// embedder. If they set `run.waiting`, call them again after the GPU has finished.
bool ln_ready_inputs(const ln_node *node, ln_call *call);
bool ln_ready_results(ln_model *model);
// Between two nodes of the model's own graph: sets `run.early_output` if a large output is final.
bool ln_find_early_output(ln_model *model);

// Adds one execution of a node to the profile.
bool ln_profile_record(ln_model *model, ln_node *node, const ln_call *call, double milliseconds);
void ln_profile_clear(ln_model *model);

#endif
