// Which nodes of a model on the GPU run on the CPU. Besides those that must, they are the ones that
// work out shapes, lengths and conditions: the host needs those, and fetching one stalls the run.
#include "graph/model.h"
#include "ops/invoke.h"

static void trace_shapes(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    bool any = false, all = true;
    for (size_t i = 0; i < node->input_count; i++) {
      const ln_value *value = node->inputs[i].value;
      if (!value || value->is_constant) continue;
      any = true;
      all &= value->from_shapes;
    }
    for (size_t i = 0; i < node->output_count; i++) {
      node->outputs[i]->from_shapes = node->op->flags & LN_READS_SHAPE_ONLY || (any && all);
    }
    LN_EACH_BODY (body, node) trace_shapes(body);
  }
}

static bool steers(const ln_node *node) {
  for (size_t i = 0; i < node->output_count; i++) {
    if (node->outputs[i]->steers) return true;
  }
  return false;
}

static void trace_steering(ln_graph *graph) {
  // A body's outputs include its loop's condition.
  for (size_t i = 0; graph->owner && i < graph->body.output_count; i++) {
    graph->outputs[i].value->steers = true;
  }
  for (ln_node *node = graph->last; node; node = node->previous) {
    LN_EACH_BODY (body, node) trace_steering(body);
    bool passes_on = steers(node) && !(node->op->flags & LN_READS_SHAPE_ONLY);
    for (size_t i = 0; i < node->input_count; i++) {
      ln_value *value = node->inputs[i].value;
      if (value) value->steers |= passes_on || !ln_takes_on_gpu(node->op, i);
    }
  }
}

// Smaller weights stay on the host too, where they cost little and an operator may read them.
static bool belongs_on_gpu(const ln_value *value) {
  enum { LEAST_BYTES = 16 * 1024 };
  const ln_tensor *tensor = value->tensor;
  if (!value->is_constant || !tensor || !tensor->data || tensor->layout == LN_PACKED ||
      ln_tensor_bytes(tensor) < LEAST_BYTES || ln_type_in(tensor->type, LN_INDICES)) {
    return false;
  }
  for (const ln_use *use = value->uses; use; use = use->next) {
    if (!use->node || !ln_takes_on_gpu(use->node->op, (size_t)(use - use->node->inputs)))
      return false;
  }
  return true;
}

bool ln_plan_placement(ln_model *model) {
  trace_shapes(model->graph);
  trace_steering(model->graph);
  for (ln_value *value = model->values; value; value = value->next_in_model) {
    if (!belongs_on_gpu(value)) continue;
    ln_tensor *moved = ln_tensor_upload(value->tensor);
    if (moved) {
      ln_tensor_release(value->tensor);
      value->tensor = moved;
    } else if (!ln_error_drop(LN_LEFT_TO_CPU)) {
      return false;
    }
  }
  return true;
}

ln_device ln_place(const ln_node *node, const ln_call *call) {
  enum { FEW_ELEMENTS = 64 };
  if (!(node->op->flags & LN_ON_ANY_DEVICE)) return LN_CPU;
  bool small = true, whole_numbers = true;
  for (size_t i = 0; i < node->input_count; i++) {
    const ln_tensor *input = call->in[i];
    if (!input) continue;
    if (ln_device_of(input) == LN_GPU) return LN_GPU;
    small &= input->count <= FEW_ELEMENTS;
    whole_numbers &= ln_type_in(input->type, LN_INDICES | LN_TYPE(BOOL));
  }
  // Its bodies' results may lie on the GPU.
  if (node->bodies) return LN_GPU;
  // It is given only a shape, and what it makes may be large.
  if (node->op->on_host & LN_FIRST_INPUT) return steers(node) ? LN_CPU : LN_GPU;
  return (node->outputs[0]->from_shapes && small) || (whole_numbers && steers(node)) ? LN_CPU
                                                                                     : LN_GPU;
}
