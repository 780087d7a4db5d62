// Creates and edits graphs, keeping each value's list of uses up to date, and configures nodes.
#include <stdio.h>
#include <string.h>

#include "graph/model.h"
#include "ops/invoke.h"

ln_graph *ln_graph_new(ln_model *model, ln_node *owner, size_t input_count, size_t output_count) {
  ln_graph *graph = ln_arena_alloc(&model->arena, 1, sizeof *graph);
  if (!graph) return NULL;
  graph->model = model;
  graph->owner = owner;
  graph->body.input_count = input_count;
  graph->body.output_count = output_count;
  graph->inputs = ln_arena_alloc(&model->arena, input_count, sizeof(ln_value *));
  graph->outputs = ln_arena_alloc(&model->arena, output_count, sizeof(ln_use));
  return graph->inputs && graph->outputs ? graph : NULL;
}

ln_value *ln_value_new(ln_graph *graph, const char *name) {
  ln_model *model = graph->model;
  ln_value *value = ln_arena_alloc(&model->arena, 1, sizeof *value);
  if (!value) return NULL;
  value->name = name;
  value->graph = graph;
  value->next_in_model = model->values;
  return model->values = value;
}

void ln_value_make_constant(ln_value *value, ln_tensor *tensor) {
  value->producer = NULL;
  value->is_constant = true;
  value->tensor = tensor;
}

ln_value *ln_constant_new(ln_graph *graph, const char *name, ln_tensor *tensor) {
  ln_value *value = tensor ? ln_value_new(graph, name) : NULL;
  if (!value) {
    ln_tensor_release(tensor);
    return NULL;
  }
  ln_value_make_constant(value, tensor);
  return value;
}

ln_node *ln_node_new(ln_model *model, const ln_op *op, size_t input_count, size_t output_count) {
  ln_node *node = ln_arena_alloc(&model->arena, 1, sizeof *node);
  if (!node) return NULL;
  node->name = "";
  node->op = op;
  node->input_count = input_count;
  node->output_count = output_count;
  node->inputs = ln_arena_alloc(&model->arena, input_count, sizeof(ln_use));
  node->outputs = ln_arena_alloc(&model->arena, output_count, sizeof(ln_value *));
  node->wanted = ln_arena_alloc(&model->arena, output_count, sizeof(bool));
  if (!node->inputs || !node->outputs || !node->wanted) return NULL;
  for (size_t i = 0; i < input_count; i++) node->inputs[i].node = node;
  return node;
}

ln_tensor *ln_model_keep(ln_model *model, ln_tensor *tensor) {
  return ln_hold(&(ln_call){.workspace.temporaries = &model->kept}, tensor);
}

void ln_use_set(ln_use *use, ln_value *value) {
  ln_value *old = use->value;
  if (old) {
    *use->link = use->next;
    if (use->next) use->next->link = use->link;
  }
  use->value = value;
  if (value) {
    use->next = value->uses;
    if (use->next) use->next->link = &use->next;
    use->link = &value->uses;
    value->uses = use;
  }
  if (old && old->is_constant && !old->uses) {
    ln_tensor_release(old->tensor);
    old->tensor = NULL;
  }
}

void ln_value_replace_uses(ln_value *old, ln_value *replacement) {
  while (old != replacement && old->uses) ln_use_set(old->uses, replacement);
}

void ln_node_set_output(ln_node *node, size_t index, ln_value *value) {
  node->outputs[index] = value;
  value->producer = node;
}

bool ln_node_extend_inputs(ln_node *node, size_t count) {
  if (count <= node->input_count) return true;
  ln_use *inputs = ln_arena_alloc(&node->graph->model->arena, count, sizeof *inputs);
  if (!inputs) return false;
  for (size_t i = 0; i < count; i++) {
    inputs[i].node = node;
    if (i >= node->input_count) continue;
    ln_use_set(&inputs[i], node->inputs[i].value);
    ln_use_set(&node->inputs[i], NULL);
  }
  node->inputs = inputs;
  node->input_count = count;
  return true;
}

void ln_node_unlink(ln_node *node) {
  if (!node->graph) return;
  *(node->previous ? &node->previous->next : &node->graph->first) = node->next;
  *(node->next ? &node->next->previous : &node->graph->last) = node->previous;
  node->graph = NULL;
}

void ln_node_move(ln_node *node, ln_graph *graph, ln_node *position) {
  ln_node_unlink(node);
  node->graph = graph;
  node->next = position;
  node->previous = position ? position->previous : graph->last;
  *(node->previous ? &node->previous->next : &graph->first) = node;
  *(position ? &position->previous : &graph->last) = node;
  for (size_t i = 0; i < node->output_count; i++) {
    if (node->outputs[i]) node->outputs[i]->graph = graph;
  }
}

static void empty_graph(ln_graph *graph) {
  for (size_t i = 0; i < graph->body.output_count; i++) ln_use_set(&graph->outputs[i], NULL);
  while (graph->first) ln_node_remove(graph->first);
}

void ln_node_remove(ln_node *node) {
  for (size_t i = 0; i < node->input_count; i++) ln_use_set(&node->inputs[i], NULL);
  LN_EACH_BODY (body, node) empty_graph(body);
  if (node->replaced) empty_graph(node->replaced);
  ln_node_unlink(node);
}

ln_config ln_node_config(const ln_node *node) {
  return (ln_config){
      .attributes = node->attributes,
      .attribute_count = node->attribute_count,
      .input_count = node->input_count,
      .output_count = node->output_count,
      .opset = node->opset,
      .variant = node->op->variant,
      .arena = &node->graph->model->arena,
  };
}

static bool check_arity(const ln_node *node) {
  const ln_op *op = node->op;
  if (!ln_signature_accepts(op, node->input_count)) return false;
  for (size_t i = 0; i < node->input_count; i++) {
    if (!node->inputs[i].value && !ln_signature_may_omit(op, i)) {
      return ln_invalid("input %zu is required", i);
    }
  }
  size_t most = op->outputs == LN_ANY_NUMBER ? SIZE_MAX : ln_max(op->outputs, 1);
  return node->output_count <= most ||
         ln_invalid("it has %zu outputs, expected at most %zu", node->output_count, most);
}

bool ln_node_configure(ln_node *node) {
  const ln_op *op = node->op;
  if (!check_arity(node)) return ln_node_blame(node);
  if (!op->params_size && !op->configure) return true;
  ln_config config = ln_node_config(node);
  node->params = ln_arena_alloc(config.arena, 1, op->params_size);
  if (!node->params) return false;
  if (!op->configure || (op->configure(&config, node->params) && !ln_failed())) return true;
  ln_error_recast(LN_RUN_FAILED, LN_INVALID_MODEL);
  return ln_node_blame(node);
}

enum { NAMES_SIZE = 768 };

static void append_name(char *names, const char *before, const ln_node *node) {
  size_t used = strlen(names);
  bool named = *node->name || !node->output_count;
  snprintf(names + used, NAMES_SIZE - used, "%s%s '%.150s' (%s)", before,
           named ? "node" : "the node for", named ? node->name : node->outputs[0]->name,
           node->op->name);
}

bool ln_node_blame(const ln_node *node) {
  char names[NAMES_SIZE] = "";
  const ln_node *first = node->replaced ? node->replaced->first : node;
  const ln_node *second = node->replaced ? first->next : node->absorbed;
  append_name(names, "", first);
  for (const ln_node *fused = second; fused; fused = fused->next) {
    append_name(names, fused == second ? ", fused with " : ", ", fused);
  }
  ln_error_prefix("%s", names);
  return false;
}
