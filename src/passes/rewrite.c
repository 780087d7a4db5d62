// The graph queries and edits that the passes are written with. They work on the use list that each
// value keeps of its readers, so replacing a value takes time only in proportion to its uses.
#include "passes/rewrite.h"

#include <string.h>

#include "ops/half_precision.h"
#include "ops/math/operands.h"
#include "ops/registry.h"

bool ln_node_is(const ln_node *node, ln_op_ids ids) {
  return node && !node->epilogue && ids >> node->op->id & 1;
}

bool ln_node_has(const ln_node *node, unsigned traits) {
  return node && !node->epilogue && node->op->traits & traits;
}

bool ln_node_is_binary(const ln_node *node, ln_op_ids ids) {
  return ln_node_is(node, ids) && node->output_count &&
         !((const ln_alignment *)node->params)->by_axis;
}

ln_value *ln_input(const ln_node *node, size_t index) {
  return node && index < node->input_count ? node->inputs[index].value : NULL;
}

ln_value *ln_other_input(const ln_node *node, const ln_value *value) {
  return ln_input(node, ln_input(node, 0) == value);
}

ln_tensor *ln_weight_of(const ln_value *value) {
  return value && value->is_constant ? value->tensor : NULL;
}

ln_tensor *ln_constant_of(const ln_value *value) {
  ln_tensor *tensor = ln_weight_of(value);
  return tensor && ln_device_of(tensor) == LN_CPU ? tensor : NULL;
}

bool ln_scalar_of(const ln_value *value, float *number) {
  const ln_tensor *tensor = ln_constant_of(value);
  if (!tensor || tensor->type != LN_FLOAT32 || tensor->count != 1) return false;
  *number = *(const float *)tensor->data;
  return true;
}

ln_node *ln_sole_reader(const ln_value *value) {
  ln_node *reader = value && value->uses && !value->uses->next ? value->uses->node : NULL;
  return reader && reader->graph == value->graph ? reader : NULL;
}

ln_node *ln_sole_producer(const ln_value *value, ln_op_ids ids) {
  return ln_sole_reader(value) && ln_node_is(value->producer, ids) ? value->producer : NULL;
}

bool ln_may_copy(const ln_value *constant) {
  enum { SMALL_BYTES = 4096, FEW_READERS = 5 }; // a feature pyramid's five levels share weights
  const ln_use *use = constant->uses;
  for (size_t i = 0; use && i < FEW_READERS; i++) use = use->next;
  return !use || ln_tensor_bytes(constant->tensor) <= SMALL_BYTES;
}

bool ln_convert_half_constant(ln_value *constant, bool (*is_wanted_by)(const ln_use *use)) {
  ln_tensor *tensor = ln_tensor_retain(constant->tensor);
  if (!(tensor->stands_for ? ln_narrow : ln_widen)(&tensor)) {
    ln_tensor_release(tensor);
    // A weight on the GPU may be too large for a buffer once it is widened.
    return ln_error_drop(LN_LEFT_TO_CPU);
  }
  ln_value *converted = ln_constant_new(constant->graph, constant->name, tensor);
  for (ln_use *use = constant->uses, *next; converted && use; use = next) {
    next = use->next;
    if (is_wanted_by(use)) ln_use_set(use, converted);
  }
  return converted;
}

bool ln_node_set_attribute(ln_node *node, const char *name, ln_tensor *ints) {
  ln_model *model = node->graph->model;
  if (!ln_model_keep(model, ints)) return false;
  // The list is built anew, because copies of the node may share the old one.
  ln_attribute *list = ln_arena_alloc(&model->arena, node->attribute_count + 1, sizeof *list);
  if (!list) return false;
  list[0] = (ln_attribute){
      .name = name, .kind = ints->shape.rank ? LN_ATTRIBUTE_INTS : LN_ATTRIBUTE_INT, .value = ints};
  size_t count = 1;
  for (size_t i = 0; i < node->attribute_count; i++) {
    if (strcmp(node->attributes[i].name, name) != 0) list[count++] = node->attributes[i];
  }
  node->attributes = list;
  node->attribute_count = count;
  return ln_node_configure(node);
}

bool ln_node_set_int(ln_node *node, const char *name, int64_t value) {
  ln_tensor *tensor = ln_tensor_new(LN_INT64, &ln_scalar_shape);
  if (tensor) *(int64_t *)tensor->data = value;
  return ln_node_set_attribute(node, name, tensor);
}

ln_node *ln_node_insert(ln_node *position, const ln_op *op, ln_value *const *inputs,
                        size_t input_count, size_t output_count) {
  ln_graph *graph = position->graph;
  ln_node *node = op ? ln_node_new(graph->model, op, input_count, output_count) : NULL;
  if (!node || !(node->params = ln_arena_alloc(&graph->model->arena, 1, op->params_size)))
    return NULL;
  node->name = position->name;
  node->opset = op->since;
  for (size_t i = 0; i < output_count; i++) {
    ln_value *output =
        ln_value_new(graph, i < position->output_count ? position->outputs[i]->name : "");
    if (!output) return NULL;
    ln_node_set_output(node, i, output);
  }
  for (size_t i = 0; i < input_count; i++) ln_use_set(&node->inputs[i], inputs[i]);
  ln_node_move(node, graph, position);
  return node;
}

static bool is_unread(const ln_node *node) {
  for (size_t i = 0; i < node->output_count; i++) {
    if (node->outputs[i]->uses) return false;
  }
  return true;
}

void ln_node_prune(ln_node *node) {
  if (!is_unread(node)) return;
  // Removed nodes are linked through `next` into a worklist, so a long chain needs no recursion.
  const ln_graph *graph = node->graph;
  ln_node_unlink(node);
  node->next = NULL;
  while (node) {
    ln_node *pending = node->next;
    for (size_t i = 0; i < node->input_count; i++) {
      ln_node *producer = node->inputs[i].value ? node->inputs[i].value->producer : NULL;
      ln_use_set(&node->inputs[i], NULL);
      if (!producer || producer->graph != graph || !is_unread(producer)) continue;
      ln_node_unlink(producer);
      producer->next = pending;
      pending = producer;
    }
    ln_node_remove(node);
    node = pending;
  }
}

ln_node *ln_fuse(ln_node *const *nodes, size_t count, const char *name, ln_value *const *inputs,
                 size_t input_count) {
  return ln_fuse_with_extra_output(nodes, count, name, inputs, input_count, NULL);
}

ln_node *ln_fuse_with_extra_output(ln_node *const *nodes, size_t count, const char *name,
                                   ln_value *const *inputs, size_t input_count,
                                   ln_use *extra_output) {
  ln_node *last = nodes[count - 1];
  size_t output_count = last->output_count + (extra_output != NULL);
  ln_node *fused =
      ln_node_insert(last, ln_op_find(LN_FUSED, name, 1), inputs, input_count, output_count);
  ln_graph *replaced =
      fused ? ln_graph_new(last->graph->model, fused, input_count, output_count) : NULL;
  if (!replaced) return NULL;
  for (size_t i = 0; i < input_count; i++) {
    if (!(replaced->inputs[i] = ln_value_new(replaced, inputs[i] ? inputs[i]->name : "")))
      return NULL;
  }
  fused->replaced = replaced;
  for (size_t i = 0; i < last->output_count; i++) {
    ln_value_replace_uses(last->outputs[i], fused->outputs[i]);
    ln_use_set(&replaced->outputs[i], last->outputs[i]);
  }
  if (extra_output) {
    fused->outputs[output_count - 1]->name = extra_output->value->name;
    ln_use_set(&replaced->outputs[output_count - 1], extra_output->value);
    ln_use_set(extra_output, fused->outputs[output_count - 1]);
  }
  for (ln_node *const *node = nodes; node < nodes + count; node++) {
    ln_node_move(*node, replaced, NULL);
    for (ln_use *use = (*node)->inputs; use < (*node)->inputs + (*node)->input_count; use++) {
      for (size_t i = 0; i < input_count; i++) {
        if (use->value && use->value == inputs[i]) ln_use_set(use, replaced->inputs[i]);
      }
    }
  }
  return fused;
}
