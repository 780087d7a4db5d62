// The plan of buffers. Dispatches run in order, so a buffer is free for the next one as soon as its
// tensor is released. The choice depends only on which buffers are free, so runs of the same shapes
// make the same choices, and the embedder can reuse its bind groups.
#include <math.h>

#include "device/gpu/gpu.h"

ln_gpu_limits ln_gpu;

static ln_gpu_buffer *free_buffers; // by size, then by id
// Of the buffers that tensors hold, and of those and the free ones together.
static uint64_t held_bytes, live_bytes;

static void give_back(ln_buffer *core) {
  ln_gpu_buffer *buffer = (ln_gpu_buffer *)core, **link = &free_buffers;
  while (*link && ((*link)->bytes < buffer->bytes ||
                   ((*link)->bytes == buffer->bytes && (*link)->id < buffer->id))) {
    link = &(*link)->next_free;
  }
  buffer->next_free = *link;
  *link = buffer;
  buffer->last_tape = ln_gpu_tape.number;
  buffer->last_run = ln_gpu_tape.run;
  held_bytes -= buffer->bytes;
}

// Up to an eighth more, so that a tensor that grows a little finds the same buffer. Weights do not.
static size_t size_class(size_t bytes) {
  enum { SMALLEST = 256 };
  size_t step = SMALLEST;
  while (step < bytes / 16 && !ln_gpu_tape.is_loading) step *= 2;
  size_t rounded = ln_size_mul(ln_ceil_div(ln_max(bytes, 1), step), step);
  size_t most = bytes <= ln_gpu.binding_bytes ? ln_gpu.binding_bytes : ln_gpu.buffer_bytes;
  return ln_min(rounded, most);
}

// Whether commands that have not been played yet may use a free buffer.
static bool is_on_tape(const ln_gpu_buffer *buffer) {
  return buffer->last_tape == ln_gpu_tape.number;
}

// An upload happens at once, ahead of the tape, so its buffer must be one that the tape leaves be.
static ln_gpu_buffer *take_free(size_t bytes, bool for_upload) {
  // Under a limit, a larger buffer than needed could make a run fail that fits.
  size_t slack = isfinite(ln_gpu.memory_bytes) || ln_gpu_tape.is_loading ? 1 : 2;
  for (ln_gpu_buffer **link = &free_buffers; *link; link = &(*link)->next_free) {
    ln_gpu_buffer *buffer = *link;
    if (buffer->bytes / slack > bytes) break;
    if (buffer->bytes < bytes || (for_upload && is_on_tape(buffer))) continue;
    *link = buffer->next_free;
    return buffer;
  }
  return NULL;
}

static void destroy(ln_gpu_buffer **link) {
  ln_gpu_buffer *buffer = *link;
  *link = buffer->next_free;
  live_bytes -= buffer->bytes;
  ln_host_destroy_buffer(buffer->id, is_on_tape(buffer) ? ln_gpu_tape.dispatches : 0);
  ln_free(buffer);
}

void ln_gpu_trim(uint32_t idle_runs) {
  for (ln_gpu_buffer **link = &free_buffers; *link;) {
    if (ln_gpu_tape.run - (*link)->last_run < idle_runs) {
      link = &(*link)->next_free;
    } else {
      destroy(link);
    }
  }
}

static bool is_over_limit(uint64_t bytes) { return (double)bytes > ln_gpu.memory_bytes; }

// Destroys free buffers until a new one fits under the limit. Those that the tape uses go last, and
// all at once, because the embedder has to wait for the GPU at that place in the tape.
static void evict_for(size_t bytes) {
  enum { MOST_REPLACED_BYTES = 64 << 20 };
  for (ln_gpu_buffer **link = &free_buffers; *link && is_over_limit(live_bytes + bytes);) {
    if (is_on_tape(*link)) {
      link = &(*link)->next_free;
    } else {
      destroy(link);
    }
  }
  // Weights that the passes have replaced would otherwise pile up until the load ends.
  bool is_piling_up = ln_gpu_tape.is_loading && live_bytes - held_bytes > MOST_REPLACED_BYTES;
  if (is_piling_up || is_over_limit(live_bytes + bytes)) ln_gpu_trim(0);
}

static ln_gpu_buffer *take(size_t needed, bool for_upload) {

  size_t bytes = size_class(needed);
  if (is_over_limit(held_bytes + bytes)) {
    ln_error_set(LN_OUT_OF_MEMORY,
                 "out of memory: %zu more bytes are needed on the GPU, and %llu are in use", bytes,
                 (unsigned long long)held_bytes);
    return NULL;
  }
  ln_gpu_buffer *buffer = take_free(bytes, for_upload);
  if (!buffer) {
    if (!(buffer = ln_alloc(1, sizeof *buffer))) return NULL;
    evict_for(bytes);
    *buffer = (ln_gpu_buffer){{give_back}, ln_host_create_buffer(bytes), bytes};
    live_bytes += bytes;
  }
  held_bytes += buffer->bytes;
  return buffer;
}

bool ln_gpu_can_hold(ln_type type, uint64_t bytes) {
  return ln_type_in(type, LN_CONVERTIBLE | LN_TYPE(COMPLEX64)) && bytes <= ln_gpu.buffer_bytes;
}

bool ln_gpu_can_upload(const ln_tensor *tensor) {
  return tensor->storage->buffer || ln_gpu_can_hold(tensor->type, tensor->storage->bytes);
}

static bool allocate(ln_tensor *tensor, bool for_upload) {
  tensor->storage->buffer = (ln_buffer *)take(tensor->storage->bytes, for_upload);
  return tensor->storage->buffer;
}

bool ln_gpu_allocate(ln_tensor *tensor) { return allocate(tensor, true); }

void ln_gpu_write(const ln_tensor *target, size_t offset, const ln_tensor *source) {
  const ln_gpu_buffer *buffer = (const ln_gpu_buffer *)target->storage->buffer;
  ln_host_write_buffer(buffer->id, offset, source->data, ln_tensor_bytes(source));
}

double ln_gpu_allow(size_t bytes) {
  double limit = ln_gpu.memory_bytes;
  ln_gpu.memory_bytes = fmin(limit, (double)(held_bytes + bytes));
  return limit;
}

void ln_gpu_end_load(void) {
  ln_gpu_tape.is_loading = false;
  ln_gpu_trim(0);
}

static ln_tensor *new_tensor(ln_type type, const ln_shape *shape, const size_t *order,
                             bool for_upload) {
  ln_tensor *tensor = ln_tensor_new_elsewhere(type, shape, order);
  if (!tensor || allocate(tensor, for_upload)) return tensor;
  ln_tensor_release(tensor);
  return NULL;
}

ln_tensor *ln_gpu_tensor_new(ln_type type, const ln_shape *shape, const size_t *order) {
  return new_tensor(type, shape, order, false);
}

ln_gpu_buffer *ln_gpu_buffer_of(const ln_tensor *tensor, size_t *offset) {
  ln_storage *storage = tensor->storage;
  *offset = tensor->data ? (size_t)((char *)tensor->data - storage->memory) : tensor->offset;
  if (storage->buffer) return (ln_gpu_buffer *)storage->buffer;
  ln_gpu_buffer *buffer = take(storage->bytes, true);
  if (!buffer) return NULL;
  ln_host_write_buffer(buffer->id, 0, storage->memory, storage->bytes);
  ln_gpu_tape.uploaded_bytes += storage->bytes;
  storage->buffer = &buffer->core;
  return buffer;
}

ln_tensor *ln_gpu_upload(ln_tensor *tensor) {
  size_t offset;
  if (!ln_gpu_buffer_of(tensor, &offset)) return NULL;
  ln_tensor *moved = ln_tensor_new_elsewhere(tensor->type, &tensor->shape, NULL);
  if (!moved) return NULL;
  // Whoever else still holds the host's copy may upload it again.
  moved->storage->buffer = tensor->storage->buffer;
  moved->storage->bytes = tensor->storage->bytes;
  tensor->storage->buffer = NULL;
  moved->offset = offset;
  moved->stands_for = tensor->stands_for;
  moved->prepared = tensor->prepared;
  moved->layout = tensor->layout;
  ln_tensor_strides(tensor, moved->strides);
  return moved;
}

ln_reach ln_reach_of_tensor(const ln_tensor *tensor) {
  int64_t size = (int64_t)ln_type_size(tensor->type);
  ln_reach reach = {0, size};
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(tensor, strides);
  for (size_t i = 0; i < tensor->shape.rank; i++) {
    if (!tensor->shape.dims[i]) return (ln_reach){0, 0};
    int64_t length = (int64_t)(tensor->shape.dims[i] - 1) * strides[i] * size;
    *(length < 0 ? &reach.begin : &reach.end) += length;
  }
  return reach;
}

ln_tensor *ln_tensor_create_on_gpu(ln_type type, size_t rank, const size_t *dims) {
  ln_shape shape = {0};
  for (size_t i = 0; i < rank; i++) {
    if (!ln_shape_push(&shape, (int64_t)dims[i])) return NULL;
  }
  uint64_t bytes = (uint64_t)ln_shape_product(&shape, 0, rank) * ln_type_size(type);
  if (ln_gpu_can_hold(type, bytes)) return new_tensor(type, &shape, NULL, true);
  ln_error_set(LN_LIMIT, "the tensor is larger than a buffer of this GPU");
  return NULL;
}

void ln_tensor_find_on_gpu(const ln_tensor *tensor, ln_gpu_place *place) {
  place->buffer = ((const ln_gpu_buffer *)tensor->storage->buffer)->id;
  place->offset = tensor->offset;
  ln_tensor_strides(tensor, place->strides);
}
