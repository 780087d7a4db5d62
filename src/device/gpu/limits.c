// Tests tensors against the limits of a shader's bindings, without uploading or recording anything.
#include "device/gpu/limits.h"

enum { VECTOR_BYTES = 16 };

static size_t offset_in_buffer(const ln_tensor *tensor) {
  return tensor->data ? (size_t)((char *)tensor->data - tensor->storage->memory) : tensor->offset;
}

ln_reach ln_binding_range(const ln_tensor *tensor) {
  ln_reach reach = ln_reach_of_tensor(tensor);
  int64_t offset = (int64_t)offset_in_buffer(tensor);
  return (ln_reach){.begin = (offset + reach.begin) & -(int64_t)LN_BINDING_ALIGNMENT,
                    .end = (offset + reach.end + VECTOR_BYTES - 1) & -(int64_t)VECTOR_BYTES};
}

bool ln_gpu_can_reach(const ln_tensor *tensor, size_t alignment) {
  return ln_gpu_can_upload(tensor) && offset_in_buffer(tensor) % alignment == 0;
}

static bool fits_a_binding(const ln_tensor *tensor, bool as_bits) {
  if (!ln_gpu_can_upload(tensor) || !(as_bits || ln_type_in(tensor->type, LN_SHADER_TYPES)))
    return false;
  if (tensor->storage->bytes <= ln_gpu.binding_bytes) return true;
  ln_reach range = ln_binding_range(tensor);
  return range.end - range.begin <= (int64_t)ln_gpu.binding_bytes;
}

// Returns the list's new length.
static size_t append_present(const ln_tensor **list, size_t length, const ln_tensor *const *tensors,
                             size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tensors[i]) list[length++] = tensors[i];
  }
  return length;
}

bool ln_gpu_can_bind(const ln_bindings *bindings) {
  const ln_tensor *all[LN_MOST_WRITTEN + LN_MOST_BINDINGS + LN_MAX_STAGES];
  size_t written = append_present(all, 0, bindings->written, LN_MOST_WRITTEN);
  size_t count = append_present(all, written, bindings->read, LN_MOST_BINDINGS);
  const ln_chain *chain = bindings->chain;
  if (chain)
    count = append_present(all, count, (const ln_tensor *const *)chain->operands, chain->bound);

  for (size_t i = 0; i < count; i++) {
    if (!fits_a_binding(all[i], bindings->as_bits)) return false;
    const ln_buffer *buffer = all[i]->storage->buffer;
    for (size_t other = 0; buffer && other < ln_min(i, written); other++) {
      if (all[other]->storage->buffer == buffer) return false;
    }
  }
  return count + bindings->others <= LN_MOST_BINDINGS &&
         bindings->temporary_bytes <= ln_gpu.binding_bytes;
}

size_t ln_long_axis_count(const ln_shape *shape) {
  size_t count = 0;
  for (size_t i = 0; i < shape->rank; i++) count += shape->dims[i] > 1;
  return count;
}
