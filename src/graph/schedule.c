// Builds the schedule: the list of nodes that the wanted outputs need, and the last use of each
// value, where its memory is released. It walks the graph backwards once, so the first use of a
// value that it meets is the last to execute. The schedule is reused until the requests change.
#include "graph/model.h"
#include "ops/invoke.h"

// Whether two graphs within `outer` lie in different branches of one node.
static bool are_alternatives(const ln_graph *first, const ln_graph *second, const ln_graph *outer) {
  for (const ln_graph *a = first; a != outer; a = a->owner->graph) {
    for (const ln_graph *b = second; b != outer; b = b->owner->graph) {
      if (a->owner == b->owner) return a != b && a->owner->op->id == LN_ID_IF;
    }
  }
  return false;
}

static void schedule_use(ln_use *use, const ln_graph *reader) {
  ln_value *value = use->value;
  uint32_t number = reader->model->schedule_number;
  use->last = false;
  if (!value || value->is_constant) return;
  if (value->needed_in == number) {
    if (!are_alternatives(reader, value->last_reader, value->graph)) return;
  } else if (value->graph != reader) {
    // If no subgraph takes the value, it lasts until the node that holds them is done.
    ln_node *holder = value->graph->current;
    value->next_captured = holder->captured;
    holder->captured = value;
  }
  value->needed_in = number;
  value->last_reader = reader;
  // A branch may take the value, but a body that may run again may not.
  while (reader != value->graph && reader->owner->op->id == LN_ID_IF) reader = reader->owner->graph;
  use->last = reader == value->graph;
}

size_t ln_node_slot_count(const ln_node *node) {
  return ln_max(node->input_count, ln_signature_length(node->op)) + node->output_count;
}

// Carries `is_returned` and `kept_in` back through nodes that only move data, so that the Concat or
// the attention before them knows that it is writing a KV cache.
static void trace_returned(ln_node *node) {
  uint32_t number = node->graph->model->schedule_number;
  node->is_kept = false;
  for (size_t i = 0; i < node->output_count; i++) {
    node->is_returned |= node->outputs[i]->is_returned;
    node->is_kept |= node->outputs[i]->kept_in == number;
  }
  for (size_t i = 0; node->op->flags & LN_MOVES && i < node->input_count; i++) {
    ln_value *value = node->inputs[i].value;
    if (!value) continue;
    value->is_returned |= node->is_returned;
    if (node->is_kept && !i) value->kept_in = number;
  }
}

static bool is_kept(const ln_graph *graph, size_t output) {
  const ln_node *owner = graph->owner;
  if (!owner) return graph->outputs[output].request == LN_KEPT;
  size_t outer = output - graph->body.own_outputs;
  return outer < owner->output_count &&
         owner->outputs[outer]->kept_in == graph->model->schedule_number;
}

static bool schedule_graph(ln_graph *graph) {
  ln_model *model = graph->model;
  size_t slot_count = 0;
  // A graph's outputs are read after its nodes, so none of those may release one.
  for (size_t i = graph->body.output_count; i--;) {
    ln_use *output = &graph->outputs[i];
    if (output->demanded_in == model->schedule_number) schedule_use(output, graph);
    output->value->is_returned |= !graph->owner || graph->owner->is_returned;
    if (is_kept(graph, i)) output->value->kept_in = model->schedule_number;
  }
  graph->first_live = NULL;
  for (ln_node *node = graph->last; node; node = node->previous) {
    node->nodes_after = node->next ? node->next->nodes_after + 1 : 0;
    trace_returned(node);
    bool live = false;
    for (size_t i = 0; i < node->output_count; i++) {
      live |= node->wanted[i] = node->outputs[i]->needed_in == model->schedule_number;
    }
    if (!live) continue;
    node->next_live = graph->first_live;
    node->captured = NULL;
    graph->first_live = graph->current = node;
    LN_EACH_BODY (body, node) {
      if (!schedule_graph(body)) return false;
    }
    if (node->replaced && !schedule_graph(node->replaced)) return false;
    for (size_t i = node->input_count; i--;) schedule_use(&node->inputs[i], graph);
    slot_count = ln_max(slot_count, ln_node_slot_count(node));
  }
  if (slot_count <= graph->slot_count) return true;
  ln_tensor **slots = ln_arena_alloc(&model->arena, slot_count, sizeof(ln_tensor *));
  if (!slots) return false;
  graph->slots = slots;
  graph->slot_count = slot_count;
  return true;
}

bool ln_schedule(ln_model *model) {
  for (size_t i = 0; i < model->graph->body.output_count; i++) {
    ln_use *output = &model->graph->outputs[i];
    model->has_schedule &= output->request == output->scheduled_request;
    output->scheduled_request = output->request;
  }
  if (model->has_schedule) return true;
  model->schedule_number++;
  ln_mark_demand(model);
  return model->has_schedule = schedule_graph(model->graph);
}
