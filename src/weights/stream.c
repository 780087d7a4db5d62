// Takes the bytes of each streamed weight from the embedder, one block at a time.
//
// A weight on the host is a single block: its own memory. One on the GPU passes through blocks of a
// few megabytes. Each is written to its place in the buffer, or, if the weight lies transposed
// there, uploaded and copied to its rows by a shader.
#include "device/box.h"
#include "weights/weights.h"

enum { BLOCK_BYTES = 4 << 20 };

const ln_external *ln_model_external(const ln_model *model, size_t index) {
  return index < model->externals.count ? &ln_streamed_weight_at(model, index)->public : NULL;
}

// The file packs 2- and 4-bit elements, and the engine keeps each in a byte.
static size_t elements_in(const ln_tensor *tensor, size_t file_bytes) {
  return (size_t)((uint64_t)file_bytes * 8 / ln_type_bits(tensor->type));
}

static ln_tensor *new_block(const ln_streamed_weight *weight) {
  const ln_tensor *whole = weight->tensor;
  size_t left = whole->count - elements_in(whole, weight->bytes_read);
  size_t count = ln_min(left, BLOCK_BYTES / ln_type_size(whole->type));
  if (whole->layout == LN_DENSE) return ln_tensor_new(whole->type, LN_SHAPE(count));
  size_t columns = whole->shape.dims[1];
  return ln_tensor_new(whole->type, LN_SHAPE(ln_ceil_div(count, columns), columns));
}

bool ln_model_open_block(ln_model *model, size_t index) {
  ln_streamed_weight *weight = ln_streamed_weight_at(model, index);
  if (ln_device_of(weight->tensor) == LN_CPU) {
    weight->public.block = weight->tensor->data;
    weight->public.block_size = weight->public.size;
    return true;
  }
  if (!ln_tensor_replace(&weight->block, new_block(weight))) return false;
  weight->public.block = weight->block->data;
  weight->public.block_size = ln_tensor_raw_bytes(weight->block);
  return true;
}

static bool upload_block(const ln_streamed_weight *weight) {
  const ln_tensor *whole = weight->tensor, *block = weight->block;
  size_t first = elements_in(whole, weight->bytes_read);
  ln_tensor_decode(weight->block);
  if (whole->layout == LN_DENSE) {
    ln_tensor_write(whole, first * ln_type_size(whole->type), block);
    return true;
  }
  ln_tensor rows;
  ln_box_whole(&rows, whole);
  ln_box_narrow(&rows, 0, first / whole->shape.dims[1], block->shape.dims[0]);
  return ln_tensor_copy(&rows, block);
}

bool ln_model_close_block(ln_model *model, size_t index) {
  ln_streamed_weight *weight = ln_streamed_weight_at(model, index);
  bool done = !weight->block || upload_block(weight);
  weight->bytes_read += weight->public.block_size;
  ln_tensor_release(weight->block);
  weight->block = NULL;
  return done;
}

void ln_release_streamed_weights(ln_model *model) {
  for (size_t i = 0; i < model->externals.count; i++) {
    ln_streamed_weight *weight = ln_streamed_weight_at(model, i);
    // Decoding waits until now because the embedder may copy one weight's bytes to another.
    if (weight->bytes_read && weight->tensor->data) ln_tensor_decode(weight->tensor);
    ln_tensor_release(weight->block);
    ln_tensor_release(weight->tensor);
  }
  ln_vector_clear(&model->externals);
}
