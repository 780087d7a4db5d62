// Implements the loading half of linnet.h, and frees a model. The embedder calls it in this order:
//
// - ln_model_read scans each piece of the file, and ln_model_parse then builds the graph (onnx/).
// - The weights that are still to come are placed on their devices and streamed there (weights/).
// - ln_model_prepare has each operator read its attributes, and runs the passes (passes/).
//
// The model is then ready for the evaluator in graph/.
#include "onnx/reader.h"
#include "ops/hosted.h"
#include "passes/passes.h"
#include "weights/weights.h"

ln_model *ln_model_new(bool inspect_only) {
  ln_model *model = ln_alloc_zeroed(1, sizeof *model);
  if (!model) return NULL;
  model->wire = ln_wire_new(!inspect_only);
  if (model->wire) return model;
  ln_free(model);
  return NULL;
}

bool ln_model_add_operator(ln_model *model, const char *key) {
  return ln_hosted_add(&model->hosted, &model->arena, key);
}

void ln_model_defer_weights(ln_model *model) {
  ln_wire_defer_weights(model->wire, LN_LEAST_STREAMED_BYTES);
}

size_t ln_model_deferred_bytes(const ln_model *model) {
  return ln_wire_deferred_bytes(model->wire);
}

bool ln_model_read(ln_model *model, const void *bytes, size_t size) {
  return !size || ln_wire_read(model->wire, bytes, size);
}

bool ln_model_parse(ln_model *model) {
  ln_reader reader = {.model = model, .proto = ln_wire_finish(model->wire)};
  bool parsed =
      reader.proto && ln_validate(&reader) &&
      (ln_is_inspecting(&reader) ? ln_inspect(&reader)
                                 : ln_check_operators_supported(&reader) && ln_build(&reader)) &&
      ln_describe(&reader, &model->description);
  ln_table_clear(&reader.functions);
  ln_table_clear(&reader.usages_by_key);
  ln_table_clear(&reader.references);
  ln_vector_clear(&reader.locations);
  ln_arena_clear(&reader.arena);
  ln_wire_free(model->wire);
  model->wire = NULL;
  return parsed;
}

const char *ln_model_describe(const ln_model *model) { return model->description.items; }

static bool configure_graph(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (!ln_node_configure(node)) return false;
    LN_EACH_BODY (body, node) {
      if (!configure_graph(body)) return false;
    }
  }
  return true;
}

static void release_unused_constants(ln_model *model) {
  for (ln_value *value = model->values; value; value = value->next_in_model) {
    if (value->uses) continue;
    ln_tensor_release(value->tensor);
    value->tensor = NULL;
  }
}

bool ln_model_use_gpu(ln_model *model, const ln_gpu_limits *limits) {
  if (!ln_device_open_gpu(limits)) return false;
  model->device = LN_GPU;
  return true;
}

bool ln_model_prepare(ln_model *model, bool optimize) {
  ln_vector_clear(&model->description);
  ln_release_streamed_weights(model);
  release_unused_constants(model);
  if (!configure_graph(model->graph) || !ln_expose_length_switches(model)) return false;
  if (!ln_defer_half_casts(model->graph) || (optimize && !ln_optimize(model))) return false;
  release_unused_constants(model);
  return model->device == LN_CPU || ln_plan_placement(model);
}

bool ln_model_settle(ln_model *model) {
  const void *culprit;
  if (!ln_tape_settle(&culprit)) return false;
  // ln_model_prepare empties this list. While it has items, weights are still streaming.
  if (!model->externals.count) ln_device_end_load();
  return true;
}

void ln_model_free(ln_model *model) {
  if (!model) return;
  if (model->graph) ln_run_end(model);
  for (ln_value *value = model->values; value; value = value->next_in_model) {
    ln_tensor_release(value->tensor);
    ln_tensor_release(value->default_tensor);
  }
  for (size_t i = 0; i < model->kept.count; i++)
    ln_tensor_release(LN_ITEMS(&model->kept, ln_tensor *)[i]);
  ln_release_streamed_weights(model);
  if (model->device == LN_GPU) ln_device_close_gpu();
  ln_wire_free(model->wire);
  ln_vector_clear(&model->kept);
  ln_vector_clear(&model->description);
  ln_vector_clear(&model->run.temporaries);
  ln_arena_clear(&model->arena);
  ln_free(model);
}
