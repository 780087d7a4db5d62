// Allocates, copies and converts tensors on either device, and passes the evaluator's requests on
// to the GPU's tape.
#include "device/device.h"

#include <string.h>

#include "device/box.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/move/kernels/copy.h"
#include "device/gpu/gpu.h"

bool ln_require_support(bool is_supported) {
  return is_supported || ln_fail(LN_LEFT_TO_CPU, "only the CPU can do this");
}

ln_tensor *ln_tensor_new_on(ln_device device, ln_type type, const ln_shape *shape,
                            const size_t *order) {
  size_t count = device == LN_GPU ? ln_shape_product(shape, 0, shape->rank) : 0;
  if (count) {
    bool fits = ln_gpu_can_hold(type, (uint64_t)count * ln_type_size(type));
    return ln_require_support(fits) ? ln_gpu_tensor_new(type, shape, order) : NULL;
  }
  return order ? ln_tensor_new_ordered(type, shape, order) : ln_tensor_new(type, shape);
}

bool ln_tensor_copy(ln_tensor *target, const ln_tensor *source) {
  if (ln_device_of(target) == LN_GPU || ln_device_of(source) == LN_GPU) {
    return !ln_shape_product(&target->shape, 0, target->shape.rank) ||
           (ln_require_support(ln_gpu_supports_copy(target, source)) &&
            ln_gpu_copy(target, source));
  }
  ptrdiff_t to[LN_MAX_RANK], from[LN_MAX_RANK];
  ln_tensor_strides(target, to);
  ln_tensor_broadcast_strides(source, target->shape.rank, from);
  ln_copy_strided(target->data, to, source->data, from, &target->shape, ln_type_size(target->type));
  return true;
}

bool ln_tensor_join(ln_tensor *target, ln_tensor *const *parts, size_t count, size_t axis) {
  if (ln_device_of(target) == LN_GPU)
    return ln_require_support(ln_gpu_supports_join(target, parts, count)) &&
           ln_gpu_join(target, parts, count, axis);
  bool end_to_end = ln_shape_product(&target->shape, 0, axis) == 1;
  for (size_t i = 0; i < count; i++) end_to_end &= parts[i]->layout == LN_DENSE;
  for (size_t i = 0, done = 0; i < count; i++) {
    const ln_tensor *part = parts[i];
    if (!part->count) continue;
    if (end_to_end) {
      memcpy((char *)target->data + done, part->data, ln_tensor_bytes(part));
      done += ln_tensor_bytes(part);
    } else {
      ln_tensor box;
      ln_box_whole(&box, target);
      ln_box_narrow(&box, axis, done, part->shape.dims[axis]);
      ln_tensor_copy(&box, part);
      done += part->shape.dims[axis];
    }
  }
  return true;
}

static ln_tensor *dense_copy(const ln_tensor *tensor, ln_type type) {
  ln_tensor *copy = ln_tensor_new_on(ln_device_of(tensor), type, &tensor->shape, NULL);
  if (copy && ln_tensor_copy(copy, tensor)) return copy;
  ln_tensor_release(copy);
  return NULL;
}

ln_tensor *ln_tensor_dense(ln_tensor *tensor) {
  if (tensor->layout != LN_STRIDED) return ln_tensor_retain(tensor);
  ln_tensor *dense = dense_copy(tensor, tensor->type);
  if (dense) dense->stands_for = tensor->stands_for;
  return dense;
}

ln_tensor *ln_tensor_converted(ln_tensor *tensor, ln_type type) {
  // The GPU converts as it copies.
  if (ln_device_of(tensor) == LN_GPU && tensor->type != type) return dense_copy(tensor, type);
  ln_tensor *dense = ln_tensor_dense(tensor);
  if (!dense || dense->type == type) return dense;
  ln_tensor *converted = ln_tensor_new(type, &dense->shape);
  if (converted) ln_convert(converted->data, type, dense->data, dense->type, dense->count);
  ln_tensor_release(dense);
  return converted;
}

static void pack_bits_on_host(ln_tensor *packed, const ln_tensor *values, int32_t lowest) {
  size_t bits = ln_type_bits(values->type), bytes = packed->shape.dims[1];
  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(values, strides);
  uint8_t *to = memset(packed->data, 0, packed->count);
  for (size_t row = 0; row < values->shape.dims[0]; row++, to += bytes) {
    const uint8_t *from = (const uint8_t *)values->data + (ptrdiff_t)row * strides[0];
    for (size_t i = 0, bit = 0; i < values->shape.dims[1]; i++, bit += bits) {
      to[bit / 8] |= (uint8_t)((uint8_t)(from[(ptrdiff_t)i * strides[1]] - lowest) << bit % 8);
    }
  }
}

ln_tensor *ln_tensor_pack_bits(ln_tensor *values, size_t bytes, int32_t lowest) {
  ln_device device = ln_device_of(values);
  ln_tensor *packed =
      ln_tensor_new_on(device, LN_UINT8, LN_SHAPE(values->shape.dims[0], bytes), NULL);
  if (!packed) return NULL;
  if (device == LN_CPU) {
    pack_bits_on_host(packed, values, lowest);
    return packed;
  }
  ln_tensor *dense = ln_tensor_dense(values);
  bool done = dense && ln_gpu_pack_bits(packed, dense, lowest);
  ln_tensor_release(dense);
  if (done) return packed;
  ln_tensor_release(packed);
  return NULL;
}

ln_tensor *ln_tensor_fetch(ln_tensor *tensor) { return ln_gpu_fetch(tensor); }

ln_tensor *ln_tensor_upload(ln_tensor *tensor) {
  return ln_require_support(ln_gpu_can_upload(tensor)) ? ln_gpu_upload(tensor) : NULL;
}

bool ln_device_open_gpu(const ln_gpu_limits *limits) { return ln_gpu_open(limits); }

size_t ln_device_buffer_bytes(void) { return ln_gpu.buffer_bytes; }

void ln_device_end_load(void) { ln_gpu_end_load(); }

double ln_device_allow(size_t bytes) { return ln_gpu_allow(bytes); }

void ln_device_restore_limit(double limit) { ln_gpu.memory_bytes = limit; }

bool ln_tensor_allocate_on_gpu(ln_tensor *tensor, const size_t *order) {
  return ln_gpu_allocate(ln_tensor_lay_out(tensor, order));
}

void ln_tensor_write(const ln_tensor *target, size_t offset, const ln_tensor *source) {
  ln_gpu_write(target, offset, source);
}

void ln_device_close_gpu(void) { ln_gpu_close(); }

void ln_tape_label(const void *label) { ln_gpu_tape.label = label; }

bool ln_tape_has_work(void) { return ln_gpu_has_work(); }
bool ln_tape_is_full(void) { return ln_gpu_is_full(); }
bool ln_tape_settle(const void **label) { return ln_gpu_settle(label); }
const ln_tape *ln_run_tape(void) { return ln_gpu_show_tape(); }

void ln_tape_end_run(void) { ln_gpu_end_run(); }
