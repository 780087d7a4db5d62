// Allocates, copies and converts tensors on either device, and moves them between the two.
//
// The CPU does its work at once, in the engine's own memory, which is called the host. The GPU's
// work is only recorded, on a list of commands called the tape. When a run needs a result it
// pauses, and the embedder (the JavaScript around the engine) submits the tape to WebGPU.
#ifndef LN_DEVICE_DEVICE_H
#define LN_DEVICE_DEVICE_H

#include "core/error.h"
#include "core/tensor.h"

typedef enum { LN_CPU, LN_GPU } ln_device;

// The device that a tensor lies on. The GPU can read a tensor on the host too, by uploading it, but
// the CPU cannot read one on the GPU.
static inline ln_device ln_device_of(const ln_tensor *tensor) {
  return tensor->data ? LN_CPU : LN_GPU;
}

// Takes a device's answer to whether it supports some work. On a no, it sets the error
// LN_LEFT_TO_CPU and returns false, and the operator must return false as after any failure. The
// evaluator then reads the node's inputs back from the GPU, which an operator cannot wait for, and
// runs the node on the CPU. Jobs and the functions below make this check themselves.
bool ln_require_support(bool is_supported);

// ---- These return new references, or NULL once an error is set.

// `order` lists the axes as they lie in memory, outermost first; NULL is row-major. An empty tensor
// lies on the host.
ln_tensor *ln_tensor_new_on(ln_device device, ln_type type, const ln_shape *shape,
                            const size_t *order);
// The same elements on the same device, in a dense layout. The second also converts them to `type`.
ln_tensor *ln_tensor_dense(ln_tensor *tensor);
ln_tensor *ln_tensor_converted(ln_tensor *tensor, ln_type type);
// Records a readback from the GPU. The result is on the host and may be strided. Its elements
// arrive only when the tape has been played.
ln_tensor *ln_tensor_fetch(ln_tensor *tensor);
// Uploads a tensor from the host. The result lies on the GPU alone.
ln_tensor *ln_tensor_upload(ln_tensor *tensor);

// ---- Weights that stream to the GPU

// Gives a tensor from ln_tensor_new_elsewhere a buffer, with its axes in the given order.
bool ln_tensor_allocate_on_gpu(ln_tensor *tensor, const size_t *order);
// Writes the bytes of a dense host tensor into that buffer, at an offset that is a multiple of 4.
void ln_tensor_write(const ln_tensor *target, size_t offset, const ln_tensor *source);

// ---- Copies

// Copies `source`, broadcast if need be, into `target` of the same type, on the target's device.
// Either may be strided, so a view makes this a copy to or from part of a tensor.
bool ln_tensor_copy(ln_tensor *target, const ln_tensor *source);

// Copies parts one after another along an axis of `target`, on its device. Empty parts may have any
// shape.
bool ln_tensor_join(ln_tensor *target, ln_tensor *const *parts, size_t count, size_t axis);

// Packs each row of a matrix of 2-, 4- or 8-bit integers, less `lowest`, into `bytes` bytes of bit
// fields, padded with zeros. Returns a new uint8 matrix on the same device.
ln_tensor *ln_tensor_pack_bits(ln_tensor *values, size_t bytes, int32_t lowest);

// ---- Opening the GPU, and the evaluator's control of its tape

// The engine has one GPU, for one model at a time.
bool ln_device_open_gpu(const ln_gpu_limits *limits);
void ln_device_close_gpu(void);
// The size of its largest buffer.
size_t ln_device_buffer_bytes(void);
// Until this is called, buffers are for weights: of their exact size, and not kept for reuse.
void ln_device_end_load(void);
// Limits the GPU's buffers to `bytes` more than they take now. Returns the old limit, to restore.
double ln_device_allow(size_t bytes);
void ln_device_restore_limit(double limit);

// Tags the commands that are recorded from here on, so that an error can name their node.
void ln_tape_label(const void *label);
// Whether the tape holds anything, and whether so much that it should be played now.
bool ln_tape_has_work(void);
bool ln_tape_is_full(void);
// Empties a tape that has been played. If a shader reported an error, such as an index out of
// range, this fails and sets `label` to that command's tag.
bool ln_tape_settle(const void **label);
// Drops what was not played, and frees buffers that recent runs have not needed.
void ln_tape_end_run(void);

#endif
