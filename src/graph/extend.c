// Adds inputs, nodes and outputs to a graph that has already been built. The lists of inputs and
// outputs lie in the model's arena, so they grow by moving to a block of twice the size.
#include <string.h>

#include "graph/model.h"
#include "ops/registry.h"

static bool reserve_outputs(ln_graph *graph, size_t added) {
  size_t count = graph->body.output_count, capacity = 2 * (count + added);
  if (count + added <= graph->output_capacity) return true;
  ln_use *outputs = ln_arena_alloc(&graph->model->arena, capacity, sizeof *outputs);
  if (!outputs) return false;
  for (size_t i = 0; i < count; i++) {
    // A use is a link in its value's list, so a copy has to take the old one's place there.
    outputs[i] = graph->outputs[i];
    outputs[i].value = NULL;
    ln_use_set(&outputs[i], graph->outputs[i].value);
    ln_use_set(&graph->outputs[i], NULL);
  }
  graph->outputs = outputs;
  graph->output_capacity = capacity;
  return true;
}

bool ln_graph_add_output(ln_graph *graph, ln_value *value) {
  if (!reserve_outputs(graph, 1)) return false;
  ln_use_set(&graph->outputs[graph->body.output_count++], value);
  return true;
}

ln_value *ln_node_add_output(ln_node *node) {
  ln_arena *arena = &node->graph->model->arena;
  size_t count = node->output_count;
  ln_value *output = ln_value_new(node->graph, node->name);
  ln_value **outputs = ln_arena_alloc(arena, count + 1, sizeof(ln_value *));
  bool *wanted = ln_arena_alloc(arena, count + 1, sizeof *wanted);
  if (!output || !outputs || !wanted) return NULL;
  memcpy((void *)outputs, (const void *)node->outputs, count * sizeof(ln_value *));
  node->outputs = outputs;
  node->wanted = wanted;
  ln_node_set_output(node, node->output_count++, output);
  return output;
}

static const ln_op *find_operator(const char *name) {
  const ln_op *op = ln_op_find(LN_FUSED, name, 1);
  if (!op) op = ln_op_find(LN_ONNX, name, ln_domain_newest(LN_ONNX));
  if (!op) ln_error_set(LN_UNSUPPORTED, "this binary was built for other models, without %s", name);
  return op;
}

static bool set_axis(ln_node *node, ln_model *model, int64_t axis) {
  ln_tensor *value = ln_model_keep(model, ln_tensor_new(LN_INT64, &ln_scalar_shape));
  node->attributes = ln_arena_alloc(&model->arena, 1, sizeof *node->attributes);
  if (!value || !node->attributes) return false;
  *(int64_t *)value->data = axis;
  *node->attributes = (ln_attribute){.name = "axis", .kind = LN_ATTRIBUTE_INT, .value = value};
  node->attribute_count = 1;
  return true;
}

ln_node *ln_graph_append_node(ln_graph *graph, const char *operator_name, ln_value *const *inputs,
                              size_t input_count, size_t output_count, int64_t axis) {
  const ln_op *op = find_operator(operator_name);
  ln_node *node = op ? ln_node_new(graph->model, op, input_count, output_count) : NULL;
  if (!node || !set_axis(node, graph->model, axis)) return NULL;
  node->name = op->name;
  node->opset = ln_domain_newest(op->domain);
  for (size_t i = 0; i < output_count; i++) {
    ln_value *output = ln_value_new(graph, op->name);
    if (!output) return NULL;
    ln_node_set_output(node, i, output);
  }
  for (size_t i = 0; i < input_count; i++) ln_use_set(&node->inputs[i], inputs[i]);
  ln_node_move(node, graph, NULL);
  if (ln_node_configure(node)) return node;
  ln_node_remove(node);
  return NULL;
}

size_t ln_model_output_count(const ln_model *model) { return model->graph->body.output_count; }

bool ln_model_add_input(ln_model *model) {
  ln_graph *graph = model->graph;
  size_t count = graph->body.input_count, capacity = 2 * (count + 1);
  if (count >= graph->input_capacity) {
    ln_value **inputs = ln_arena_alloc(&model->arena, capacity, sizeof(ln_value *));
    if (!inputs) return false;
    memcpy((void *)inputs, (const void *)graph->inputs, count * sizeof(ln_value *));
    graph->inputs = inputs;
    graph->input_capacity = capacity;
  }
  if (!(graph->inputs[count] = ln_value_new(graph, "of an added node"))) return false;
  graph->body.input_count++;
  return true;
}

bool ln_model_add_node(ln_model *model, const char *operator_name, const ln_endpoint *inputs,
                       size_t input_count, size_t output_count, int axis) {
  ln_graph *graph = model->graph;
  ln_value *values[LN_MAX_ADDED_INPUTS] = {0};
  for (size_t i = 0; i < input_count; i++) {
    size_t index = inputs[i].index;
    values[i] = inputs[i].is_output ? graph->outputs[index].value : graph->inputs[index];
  }
  // The outputs are reserved first, so that a failure adds none of them.
  if (!reserve_outputs(graph, output_count)) return false;
  const ln_node *node =
      ln_graph_append_node(graph, operator_name, values, input_count, output_count, axis);
  for (size_t i = 0; node && i < output_count; i++) {
    // Arithmetic on shapes stays on the host; see graph/placement.c.
    node->outputs[i]->from_shapes =
        node->op->flags & LN_READS_SHAPE_ONLY || (input_count && values[0]->from_shapes);
    ln_graph_add_output(graph, node->outputs[i]);
  }
  return node;
}
