// Tensors that lie in a buffer of another model on the same GPU. The buffer is not in this model's
// pool and does not count against its limit: releasing the tensor hands it back to the embedder.
#include "device/gpu/gpu.h"

// A borrowed tensor is only read, and whoever fed it holds it until the run has ended.
static void give_back(ln_buffer *buffer) {
  ln_host_destroy_buffer(((ln_gpu_buffer *)buffer)->id, 0);
  ln_free(buffer);
}

ln_tensor *ln_tensor_borrow(ln_type type, size_t rank, const size_t *dims,
                            const ln_gpu_place *place, size_t buffer_bytes) {
  ln_shape shape = {rank};
  for (size_t i = 0; i < rank; i++) shape.dims[i] = dims[i];
  ln_tensor *whole = ln_tensor_new_elsewhere(type, &shape, NULL);
  ln_gpu_buffer *buffer = whole ? ln_alloc(1, sizeof *buffer) : NULL;
  ln_tensor *view = buffer ? ln_tensor_view(whole, &shape, place->strides, 0) : NULL;
  if (view) {
    *buffer = (ln_gpu_buffer){.core = {give_back}, .id = place->buffer, .bytes = buffer_bytes};
    view->storage->buffer = &buffer->core;
    view->storage->bytes = buffer_bytes;
    view->offset = place->offset;
  } else {
    ln_free(buffer);
  }
  ln_tensor_release(whole);
  return view;
}
