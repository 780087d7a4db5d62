// Prepares tensors for their reader, which is an operator or the embedder: downloads those of the
// GPU that the host must read, and makes strided views dense where the reader needs that. A
// download suspends the run, and the evaluator then calls the same function again.
#include "graph/model.h"
#include "ops/half_precision.h"
#include "ops/invoke.h"

// The CPU makes a smaller tensor dense in less time than one more dispatch would take.
enum { WORTH_A_DISPATCH = 16 * 1024 };

static bool bring_to_host(ln_model *model, ln_tensor **slot) {
  if (!*slot || ln_device_of(*slot) == LN_CPU) return true;
  model->run.waiting = true;
  return ln_tensor_replace(slot, ln_tensor_fetch(*slot));
}

static bool make_dense(ln_tensor **slot) {
  return !*slot || (*slot)->layout != LN_STRIDED || ln_tensor_replace(slot, ln_tensor_dense(*slot));
}

// A large broadcast of a host tensor is uploaded small, and expanded on the GPU.
static bool make_dense_on_gpu(ln_tensor **slot) {
  const ln_tensor *view = *slot;
  ln_tensor *dense = ln_tensor_new_on(LN_GPU, view->type, &view->shape, NULL);
  if (dense) dense->stands_for = view->stands_for;
  if (dense && ln_tensor_copy(dense, view)) return ln_tensor_replace(slot, dense);
  ln_tensor_release(dense);
  return false;
}

// A body's results that its operator will read itself.
static ln_tensor **result_to_read(const ln_call *call, size_t index) {
  return index - call->first_passed < call->passed_count ? NULL
                                                         : &ln_tensor_items(call->results)[index];
}

static bool fetch_inputs(const ln_node *node, ln_call *call) {
  ln_model *model = node->graph->model;
  bool reads_all = call->workspace.device == LN_CPU && !(node->op->flags & LN_READS_SHAPE_ONLY);
  for (size_t i = 0; i < node->input_count; i++) {
    bool reads = reads_all || (i < call->input_count && !ln_takes_on_gpu(node->op, i));
    if (reads && !bring_to_host(model, &call->in[i])) return false;
  }
  for (size_t i = 0; call->results && i < call->results->count; i++) {
    bool reads = reads_all || result_to_read(call, i);
    if (reads && !bring_to_host(model, &ln_tensor_items(call->results)[i])) return false;
  }
  // A loop may move to the CPU between two iterations, with its scan outputs so far.
  for (size_t i = 0; reads_all && call->state && i < call->state->count; i++) {
    if (!bring_to_host(model, &ln_tensor_items(call->state)[i])) return false;
  }
  return true;
}

// Stores a fetched or dense copy in the value, which spares later readers the same copy or wait. A
// cache that has spare capacity, or is about to be kept with some, stays where it is.
static void share(ln_value *value, ln_tensor *tensor) {
  const ln_model *model = value->graph->model;
  const ln_tensor *held = value->tensor;
  bool will_grow = model->run.reserves_room && value->kept_in == model->schedule_number;
  if (held && held->type == tensor->type && !held->storage->claim.room && !will_grow)
    ln_tensor_replace(&value->tensor, ln_tensor_retain(tensor));
}

bool ln_ready_inputs(const ln_node *node, ln_call *call) {
  const ln_model *model = node->graph->model;
  if (model->device == LN_GPU && !fetch_inputs(node, call)) return false;
  if (model->run.waiting) return true;
  for (size_t i = 0; call->results && i < call->results->count; i++) {
    ln_tensor **result = result_to_read(call, i);
    if (result && !make_dense(result)) return false;
  }
  for (size_t i = 0; !call->entries && i < node->input_count; i++) {
    ln_tensor **input = &call->in[i];
    if (!*input) continue;
    ln_value *value = node->inputs[i].value;
    if ((*input)->layout == LN_STRIDED && i < call->input_count && !ln_takes_strided(node->op, i)) {
      bool on_gpu = call->workspace.device == LN_GPU && !value->is_constant && !value->steers &&
                    (*input)->count >= WORTH_A_DISPATCH;
      if (!(on_gpu ? make_dense_on_gpu(input) : make_dense(input))) return false;
      // A tape may be dropped unplayed, so what it fills must not outlast the run.
      if (!value->is_constant || ln_device_of(*input) == LN_CPU) share(value, *input);
    } else if (model->device == LN_GPU && value->tensor && ln_device_of(value->tensor) == LN_GPU &&
               ln_device_of(*input) == LN_CPU) {
      share(value, *input);
    }
  }
  return true;
}

// A small view of a large tensor would hold all its memory for as long as it is kept, so it is
// copied.
static bool copy_if_small_view(ln_tensor **slot) {
  enum { SLACK_BYTES = 4096 };
  const ln_tensor *part = *slot;
  const ln_storage *storage = part->storage;
  if (storage->claim.room || storage->views > 1 ||
      storage->bytes / 2 <= ln_size_add(ln_tensor_bytes(part), SLACK_BYTES)) {
    return true;
  }
  ln_tensor *copy = ln_tensor_new_on(ln_device_of(part), part->type, &part->shape, NULL);
  if (copy && ln_tensor_copy(copy, part)) return ln_tensor_replace(slot, copy);
  ln_tensor_release(copy);
  return false;
}

bool ln_ready_results(ln_model *model) {
  for (size_t i = 0; i < model->run.results->count; i++) {
    ln_tensor **result = &ln_tensor_items(model->run.results)[i];
    if (!*result) continue;
    if (model->graph->outputs[i].request == LN_KEPT && (*result)->type != LN_STRING) {
      if (ln_narrow(result) && copy_if_small_view(result)) continue;
      if (!ln_error_drop(LN_LEFT_TO_CPU)) return false;
    }
    bool here = ln_device_of(*result) == LN_CPU || (*result)->count >= WORTH_A_DISPATCH;
    if (here && !(ln_narrow(result) && make_dense(result)) && !ln_error_drop(LN_LEFT_TO_CPU))
      return false;
    if (!bring_to_host(model, result)) return false;
  }
  return true;
}

// Whether nothing but `output` has still to read its value.
static bool is_final(const ln_use *output, const ln_graph *graph) {
  for (const ln_use *use = output->value->uses; use; use = use->next) {
    const ln_node *reader = use->node;
    if (use == output) continue;
    if (!reader) return false;
    while (reader->graph != graph) reader = reader->graph->owner;
    bool is_scheduled = reader->demanded_in == graph->model->schedule_number;
    if (is_scheduled && reader->nodes_after <= graph->current->nodes_after) return false;
  }
  return true;
}

bool ln_find_early_output(ln_model *model) {
  enum { LEAST_EARLY_ELEMENTS = 1 << 18 };
  ln_graph *graph = model->graph;
  for (size_t i = 0; i < graph->body.output_count; i++) {
    ln_use *output = &graph->outputs[i];
    ln_tensor **slot = &output->value->tensor;
    if (output->request != LN_WANTED_EARLY || !output->last || !*slot || !(*slot)->data ||
        (*slot)->count < LEAST_EARLY_ELEMENTS || !is_final(output, graph)) {
      continue;
    }
    model->run.early_output = output;
    return ln_narrow(slot) && make_dense(slot);
  }
  return true;
}
