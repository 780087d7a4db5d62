#ifndef LN_GRAPH_MODEL_H
#define LN_GRAPH_MODEL_H

#include "graph/graph.h"

typedef struct {
  ln_external public;
  ln_tensor *tensor;
} ln_external_weight;

// What a run is to do with an output.
enum { LN_UNWANTED, LN_WANTED, LN_WANTED_EARLY, LN_KEPT, LN_KEPT_WITH_ROOM, LN_UNSCHEDULED };

struct ln_model {
  ln_arena arena;
  ln_graph *graph;
  ln_device device;
  ln_value *values; // every one ever made, linked by `next_in_model`
  ln_vector kept;   // of ln_tensor *

  // Until the model is prepared.
  struct ln_wire *wire;
  ln_vector description;
  struct ln_hosted *hosted;
  ln_vector externals;   // of ln_external_weight
  size_t folding_budget; // bytes that constant folding may still read and write

  // Which of the graph's outputs the coming run wants, and which the schedule was made for.
  uint8_t *wanted;
  uint8_t *scheduled; // LN_UNSCHEDULED throughout while there is no whole schedule
  uint32_t schedule_number;

  ln_graph *frame;    // the innermost running graph; NULL unless a run is under way or has failed
  ln_tensor *results; // of a finished run: a sequence with NULL for each unwanted output
  // While there are seen tokens, an output is yet to become a token.
  ln_tensor *seen_tokens;
  size_t sampled_output;
  ln_token_choice sampling;
  ln_arena run_strings;
  ln_vector temporaries;
  bool waiting; // for the tape to be played
  bool asking;  // for the outputs of one of the embedder's operators
  double asked_at;
  ln_use *offered; // the output that the embedder is reading before the run's end
  double deadline; // of the slice that the offer interrupted
  bool profiling;
  ln_vector records; // see graph/profile.c
  ln_vector report;
};

// Marks the outputs of graphs that the run needs, for the schedule of the current number.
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

// Has the embedder write one promised feed, or all that are left if `only` is NULL.
bool ln_receive_feeds(ln_model *model, const ln_value *only);

// Each readies tensors for their reader: an operator, or the embedder. If that sets `waiting`, they
// are not ready yet.
bool ln_ready_inputs(const ln_node *node, ln_call *call);
bool ln_ready_results(ln_model *model);
// Between two nodes of the model's own graph: sets `offered` if an output is worth taking now.
bool ln_ready_offer(ln_model *model);

// Replaces the sampled output of a finished run with its token.
bool ln_sample_result(ln_model *model);

// Adds one execution of a node to the profile.
bool ln_profile_record(ln_model *model, ln_node *node, const ln_call *call, double milliseconds);
void ln_profile_clear(ln_model *model);

#endif
