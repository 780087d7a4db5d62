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

static size_t row_bytes(const ln_tensor *matrix) {
  return matrix->shape.dims[1] * ln_type_size(matrix->type);
}

static ln_tensor *new_block(const ln_streamed_weight *weight) {
  const ln_tensor *whole = weight->tensor;
  size_t left = weight->public.size - weight->bytes_read;
  if (whole->layout == LN_DENSE)
    return ln_tensor_new(LN_UINT8, LN_SHAPE(ln_min(left, BLOCK_BYTES)));
  size_t rows = ln_ceil_div(ln_min(left, BLOCK_BYTES), row_bytes(whole));
  return ln_tensor_new(whole->type, LN_SHAPE(rows, whole->shape.dims[1]));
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
  weight->public.block_size = ln_tensor_bytes(weight->block);
  return true;
}

static bool upload_block(const ln_streamed_weight *weight) {
  const ln_tensor *whole = weight->tensor, *block = weight->block;
  if (whole->layout == LN_DENSE) {
    ln_tensor_write(whole, weight->bytes_read, block);
    return true;
  }
  ln_tensor rows;
  ln_box_whole(&rows, whole);
  ln_box_narrow(&rows, 0, weight->bytes_read / row_bytes(whole), block->shape.dims[0]);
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
