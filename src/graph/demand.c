// Liveness analysis: marks the outputs of each subgraph that the wanted outputs depend on. A
// loop-carried value is needed if the next iteration needs it, so one backward pass over the nodes
// would not do. This follows each needed value to its sources with a worklist instead.
#include "graph/model.h"

// Values that are yet to be followed, linked by `next_captured`, which the schedule sets
// afterwards.
typedef struct {
  ln_value *first;
  uint32_t number;
} worklist;

static void demand(worklist *work, ln_value *value) {
  if (!value || value->is_constant || value->demanded_in == work->number) return;
  value->demanded_in = work->number;
  value->next_captured = work->first;
  work->first = value;
}

static void demand_output(worklist *work, ln_graph *graph, size_t output) {
  graph->outputs[output].demanded_in = work->number;
  demand(work, graph->outputs[output].value);
}

static void demand_body(worklist *work, ln_graph *graph) {
  const ln_body *body = &graph->body;
  for (size_t i = 0; i < body->input_count; i++) graph->inputs[i]->position = i;
  size_t always = body->may_omit_outputs ? body->own_outputs : body->output_count;
  for (size_t i = 0; i < always; i++) demand_output(work, graph, i);
}

static void demand_node(worklist *work, ln_node *node) {
  if (node->demanded_in == work->number) return;
  node->demanded_in = work->number;
  for (size_t i = 0; i < node->input_count; i++) demand(work, node->inputs[i].value);
  for (size_t i = 0; i < node->output_count; i++) node->outputs[i]->position = i;
  LN_EACH_BODY (graph, node) demand_body(work, graph);
  if (node->replaced) demand_body(work, node->replaced);
}

static void follow(worklist *work, const ln_value *value) {
  if (!value->producer) {
    const ln_body *body = &value->graph->body;
    size_t carried = value->position - body->first_carried;
    if (carried < body->carried_count)
      demand_output(work, value->graph, body->own_outputs + carried);
    return;
  }
  demand_node(work, value->producer);
  LN_EACH_BODY (graph, value->producer) {
    if (graph->body.may_omit_outputs)
      demand_output(work, graph, graph->body.own_outputs + value->position);
  }
}

void ln_mark_demand(ln_model *model) {
  worklist work = {NULL, model->schedule_number};
  for (size_t i = 0; i < model->graph->body.output_count; i++) {
    if (model->graph->outputs[i].request) demand_output(&work, model->graph, i);
  }
  while (work.first) {
    const ln_value *value = work.first;
    work.first = value->next_captured;
    follow(&work, value);
  }
}
