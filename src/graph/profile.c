// The profiler: sums the time and the calls of each node that a run executes, and writes them as
// JSON. During the run, a node's `mark` is 1 + the index of its record.
#include "core/text.h"
#include "graph/model.h"

typedef struct {
  ln_node *node;
  const char *kernel;
  ln_device device;
  size_t calls;
  double milliseconds, gpu_milliseconds;
  bool timed_on_gpu;
  ln_vector shapes; // JSON members
} record;

static void append_shapes(ln_vector *text, const char *name, ln_tensor *const *tensors,
                          size_t count) {
  ln_text_append(text, ",\"%s\":[", name);
  for (size_t i = 0; i < count; i++) {
    ln_text_append(text, "%s%s", i ? "," : "", tensors[i] ? LN_SHOW(&tensors[i]->shape) : "null");
  }
  ln_text_append(text, "]");
}

bool ln_profile_record(ln_model *model, ln_node *node, const ln_call *call, double milliseconds) {
  if (!node->mark) {
    record *added = LN_PUSH(&model->run.records, record);
    if (!added) return false;
    *added = (record){.node = node};
    node->mark = model->run.records.count;
  }
  record *found = &LN_ITEMS(&model->run.records, record)[node->mark - 1];
  found->milliseconds += milliseconds;
  if (call->next_body || found->calls++) return true;
  found->kernel = call->workspace.kernel;
  found->device = call->workspace.device;
  append_shapes(&found->shapes, "inputs", call->in, node->input_count);
  append_shapes(&found->shapes, "outputs", call->out, call->output_count);
  return !ln_failed();
}

void ln_run_add_gpu_time(ln_model *model, const void *label, double milliseconds) {
  const ln_node *node = label;
  // A fused node that declines has no record.
  if (!node->mark) return;
  record *found = &LN_ITEMS(&model->run.records, record)[node->mark - 1];
  found->milliseconds += milliseconds;
  found->gpu_milliseconds += milliseconds;
  found->timed_on_gpu = true;
}

const char *ln_run_profile(ln_model *model) {
  ln_vector *text = &model->run.report;
  text->count = 0;
  ln_text_append(text, "[");
  for (size_t i = 0; i < model->run.records.count; i++) {
    const record *found = &LN_ITEMS(&model->run.records, record)[i];
    const ln_node *node = found->node;
    ln_text_append_quoted(
        text, i ? ",{\"name\":" : "{\"name\":", *node->name ? node->name : node->outputs[0]->name);
    ln_text_append_quoted(text, ",\"operator\":", node->op->name);
    ln_text_append_quoted(text, ",\"device\":", found->device == LN_GPU ? "gpu" : "cpu");
    ln_text_append_quoted(text, ",\"kernel\":", found->kernel ? found->kernel : "plain");
    ln_text_append(text, ",\"calls\":%zu,\"milliseconds\":%llue-6", found->calls,
                   (unsigned long long)(found->milliseconds * 1e6));
    if (found->timed_on_gpu) {
      ln_text_append(text, ",\"gpuMilliseconds\":%llue-6",
                     (unsigned long long)(found->gpu_milliseconds * 1e6));
    }
    ln_text_append_bytes(text, found->shapes.items, found->shapes.count);
    ln_text_append(text, "}");
  }
  ln_text_append(text, "]");
  return ln_failed() ? NULL : text->items;
}

void ln_profile_clear(ln_model *model) {
  for (size_t i = 0; i < model->run.records.count; i++) {
    record *found = &LN_ITEMS(&model->run.records, record)[i];
    found->node->mark = 0;
    ln_free(found->shapes.items);
  }
  ln_vector_clear(&model->run.records);
  ln_vector_clear(&model->run.report);
}
