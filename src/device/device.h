// Where tensors lie, and how they move. The CPU works at once, on the host's memory. The GPU only
// notes its work on a tape, which the embedder plays while the run waits.
#ifndef LN_DEVICE_DEVICE_H
#define LN_DEVICE_DEVICE_H

#include "core/error.h"
#include "core/tensor.h"

typedef enum { LN_CPU, LN_GPU } ln_device;

// The GPU reads tensors of the host too, by uploading them. The CPU reads only those.
static inline ln_device ln_device_of(const ln_tensor *tensor) {
  return tensor->data ? LN_CPU : LN_GPU;
}

// Returns a device's answer to whether it supports some work. On a no, the operator must return
// false as after a failure. Its inputs may lie on the GPU, and an operator cannot wait, so it is
// the evaluator that fetches them and starts the node on the CPU. Jobs and the functions below ask
// this themselves.
bool ln_require_support(bool is_supported);

// ---- These return new references, or NULL once an error is set.

// `order` lists the axes as they lie in memory, outermost first; NULL is row-major. An empty tensor
// lies on the host.
ln_tensor *ln_tensor_new_on(ln_device device, ln_type type, const ln_shape *shape,
                            const size_t *order);
// The same elements on the same device: dense, and converted too.
ln_tensor *ln_tensor_dense(ln_tensor *tensor);
ln_tensor *ln_tensor_converted(ln_tensor *tensor, ln_type type);
// A tensor of the GPU on the host, perhaps strided. It is filled once the run has waited.
ln_tensor *ln_tensor_fetch(ln_tensor *tensor);
// A tensor of the host on the GPU alone.
ln_tensor *ln_tensor_upload(ln_tensor *tensor);

// ---- Weights that stream to the GPU

// Gives a tensor from ln_tensor_new_elsewhere a buffer, with its axes in the given order.
bool ln_tensor_allocate_on_gpu(ln_tensor *tensor, const size_t *order);
// Writes the bytes of a dense tensor of the host into that buffer, from a multiple of four on.
void ln_tensor_write(const ln_tensor *target, size_t offset, const ln_tensor *source);

// ---- Copies

// Copies `source`, broadcast if need be, into `target` of the same type, on the target's device.
// Either may be strided, so a view makes this a copy to or from part of a tensor.
bool ln_tensor_copy(ln_tensor *target, const ln_tensor *source);

// Copies parts one after another along an axis of `target`, on its device. Empty parts may have any
// shape.
bool ln_tensor_join(ln_tensor *target, ln_tensor *const *parts, size_t count, size_t axis);

// ---- The GPU's life, and the evaluator's side of its tape

// The engine has one GPU, for one model at a time.
bool ln_device_open_gpu(const ln_gpu_limits *limits);
void ln_device_close_gpu(void);
// The size of its largest buffer.
size_t ln_device_buffer_bytes(void);
// Until this is called, buffers are for weights: of their exact size, and not kept for reuse.
void ln_device_end_load(void);
// Bounds the GPU's buffers to `bytes` more than they hold. Returns the limit to restore.
double ln_device_allow(size_t bytes);
void ln_device_restore_limit(double limit);

// Says whom the work from here on is for.
void ln_tape_label(const void *label);
// Whether the tape holds anything, and whether so much that it should be played now.
bool ln_tape_has_work(void);
bool ln_tape_is_full(void);
// Empties a tape that has been played. If a shader found a fault, fails and sets `label`.
bool ln_tape_settle(const void **label);
// Drops what was not played, and frees buffers that recent runs have not needed.
void ln_tape_end_run(void);

#endif
