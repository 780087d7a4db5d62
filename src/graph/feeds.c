// A run's inputs. A deferred feed is a tensor with a shape but no data, until a node is about to
// read it and the embedder copies it in.
#include "graph/model.h"

void ln_run_feed(ln_model *model, size_t input, ln_tensor *tensor) {
  ln_value *value = model->graph->inputs[input];
  ln_tensor_release(value->tensor);
  value->tensor = tensor;
}

bool ln_run_defer_feed(ln_model *model, size_t input, ln_type type, size_t rank,
                       const size_t *dims) {
  ln_shape shape = {rank};
  for (size_t i = 0; i < rank; i++) shape.dims[i] = dims[i];
  ln_run_feed(model, input, ln_tensor_new_elsewhere(type, &shape, NULL));
  return !ln_failed();
}

bool ln_copy_deferred_feeds(ln_model *model, const ln_value *only) {
  const ln_graph *graph = model->graph;
  for (size_t i = 0; model->device == LN_CPU && i < graph->body.input_count; i++) {
    ln_value *input = graph->inputs[i];
    const ln_tensor *deferred = input->tensor;
    if (!deferred || deferred->data || (only && input != only)) continue;
    if (input->needed_in != model->schedule_number) continue;
    if (!ln_tensor_replace(&input->tensor, ln_tensor_new(deferred->type, &deferred->shape)))
      return false;
    ln_host_write_feed(i, input->tensor->data);
  }
  return true;
}
