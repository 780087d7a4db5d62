// Chooses the device and the layout of each streamed weight, before any of it is read.
//
// The choice goes by the weight's readers. It lies on the GPU if they all take it there. The
// passes then move, convert, repack and fold it with shaders, and never read its elements.
#include "core/table.h"
#include "ops/invoke.h"
#include "passes/match.h"
#include "weights/weights.h"

// Whether constant folding may turn the reader's results into weights too.
static bool may_fold(const ln_node *reader, const ln_value *weight) {
  for (size_t i = 0; i < reader->input_count; i++) {
    const ln_value *input = ln_input(reader, i);
    if (input && input != weight && !input->is_constant) return false;
  }
  return !(reader->op->flags & LN_READS_SHAPE_ONLY);
}

// Whether every reader takes the value on the GPU, and so do the readers of whatever is folded from
// it. `budget` bounds how many of those are followed. The rest are assumed to, and a wrong guess
// costs only a readback in each run.
static bool is_read_on_gpu(const ln_value *value, size_t *budget) {
  for (const ln_use *use = value->uses; use; use = use->next) {
    const ln_node *reader = use->node;
    if (!reader || !ln_takes_on_gpu(reader->op, (size_t)(use - reader->inputs))) {
      return false;
    }
    for (size_t i = 0; *budget && i < reader->output_count && may_fold(reader, value); i++) {
      --*budget;
      if (!is_read_on_gpu(reader->outputs[i], budget)) return false;
    }
  }
  return true;
}

// These are the types of weights. Operators often read indices and masks themselves.
static bool suits_gpu(const ln_streamed_weight *weight, size_t buffer_bytes) {
  const ln_tensor *tensor = weight->tensor;
  return !weight->is_pinned && weight->public.size >= LN_LEAST_STREAMED_BYTES &&
         tensor->storage->bytes <= buffer_bytes &&
         ln_type_in(tensor->type,
                    LN_TYPE(FLOAT32) | LN_HALF_FLOATS | LN_BYTES | LN_SUBBYTE_INTEGERS);
}

// The GPU's matmul wants B column after column. The pack pass would copy it into that order, which
// for a moment takes twice the memory, so a very large B is transposed while it streams instead.
static bool arrives_transposed(const ln_value *value) {
  enum { LEAST_BYTES = 32 << 20 };
  const ln_node *reader = ln_sole_reader(value);
  return value->tensor->shape.rank == 2 && ln_type_in(value->tensor->type, LN_FLOATS) &&
         ln_tensor_bytes(value->tensor) >= LEAST_BYTES &&
         ln_node_is(reader, LN_ID(MATMUL) | LN_ID(GEMM)) && ln_input(reader, 1) == value &&
         !ln_node_int(reader, "transB", 0);
}

typedef struct {
  uint32_t gpu_readers; // the constants that share the weight's tensor and are read on the GPU
  bool is_transposed;
} weight_readers;

// Whether all that hold the weight's tensor read it on the GPU. The list of streamed weights holds
// one reference. Any other holder, such as an attribute or an input's default, reads it on the
// host.
static bool goes_to_gpu(const ln_streamed_weight *weight, weight_readers found) {
  return found.gpu_readers && found.gpu_readers + 1 == weight->tensor->references;
}

// Finds how each streamed weight is read. Returns a new array, with one item for each.
static weight_readers *find_readers(const ln_model *model, size_t buffer_bytes) {
  enum { FOLLOWED_READERS = 16 };
  weight_readers *readers = ln_alloc_zeroed(model->externals.count, sizeof *readers);
  ln_table by_tensor = {0};
  for (size_t i = 0; !ln_failed() && i < model->externals.count; i++) {
    ln_streamed_weight *weight = ln_streamed_weight_at(model, i);
    if (!suits_gpu(weight, buffer_bytes)) continue;
    void **slot = ln_table_slot(&by_tensor, &weight->tensor, sizeof(ln_tensor *));
    if (slot) *slot = &readers[i];
  }
  for (ln_value *value = model->values; value; value = value->next_in_model) {
    weight_readers *found = ln_table_get(&by_tensor, &value->tensor, sizeof(ln_tensor *));
    size_t budget = FOLLOWED_READERS;
    if (!found || !value->is_constant || !is_read_on_gpu(value, &budget)) continue;
    found->is_transposed = !found->gpu_readers++ && arrives_transposed(value);
  }
  ln_table_clear(&by_tensor);
  if (!ln_failed()) return readers;
  ln_free(readers);
  return NULL;
}

void ln_model_pin_weight(ln_model *model, size_t index) {
  ln_streamed_weight_at(model, index)->is_pinned = true;
}

bool ln_model_place_weights(ln_model *model) {
  weight_readers *readers =
      find_readers(model, model->device == LN_GPU ? ln_device_buffer_bytes() : 0);
  for (size_t i = 0; !ln_failed() && i < model->externals.count; i++) {
    const ln_streamed_weight *weight = ln_streamed_weight_at(model, i);
    if (goes_to_gpu(weight, readers[i])) {
      ln_tensor_allocate_on_gpu(weight->tensor, readers[i].is_transposed ? (size_t[]){1, 0} : NULL);
      model->bytes_on_gpu += weight->public.size;
    } else {
      ln_tensor_allocate(weight->tensor);
    }
  }
  ln_free(readers);
  return !ln_failed();
}

double ln_model_streamable_bytes(const ln_model *model, size_t buffer_bytes) {
  weight_readers *readers = find_readers(model, buffer_bytes);
  double bytes = 0;
  for (size_t i = 0; readers && i < model->externals.count; i++) {
    const ln_streamed_weight *weight = ln_streamed_weight_at(model, i);
    if (goes_to_gpu(weight, readers[i])) bytes += (double)weight->public.size;
  }
  ln_free(readers);
  return bytes;
}
