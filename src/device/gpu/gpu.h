// The GPU's memory and its tape. A job's way onto the tape is in dispatch.h.
#ifndef LN_GPU_GPU_H
#define LN_GPU_GPU_H

#include "device/device.h"
#include "device/gpu/tuning.h"

extern ln_gpu_limits ln_gpu;

// ---- Buffers

struct ln_gpu_buffer {
  ln_buffer core; // first, so that a storage's buffer is one of these
  uint32_t id;    // the embedder's
  size_t bytes;
  uint32_t last_tape, last_run; // those in which it was last held
  struct ln_gpu_buffer *next_free;
};
typedef struct ln_gpu_buffer ln_gpu_buffer;

enum { LN_BINDING_ALIGNMENT = 256 };

// Whether a buffer can have these elements, and whether a tensor has one or can be given one. The
// functions below require that.
bool ln_gpu_can_hold(ln_type type, uint64_t bytes);
bool ln_gpu_can_upload(const ln_tensor *tensor);

ln_tensor *ln_gpu_tensor_new(ln_type type, const ln_shape *shape, const size_t *order);
// The buffer that holds a tensor, and the byte in it at which the first element lies. A storage of
// the host is uploaded once, and may not change afterwards.
ln_gpu_buffer *ln_gpu_buffer_of(const ln_tensor *tensor, size_t *offset);
ln_tensor *ln_gpu_upload(ln_tensor *tensor);
bool ln_gpu_allocate(ln_tensor *tensor);
void ln_gpu_write(const ln_tensor *target, size_t offset, const ln_tensor *source);
double ln_gpu_allow(size_t bytes);
void ln_gpu_end_load(void);
// Destroys the free buffers that have been idle for so many runs.
void ln_gpu_trim(uint32_t idle_runs);

// The bytes that a tensor's elements reach over, from its first: `begin` is 0 or less.
typedef struct {
  int64_t begin, end;
} ln_reach;
ln_reach ln_reach_of_tensor(const ln_tensor *tensor);

// ---- The tape

// What a shader tests, and the error if it finds the fault.
typedef struct {
  const void *label;
  const char *format;
  size_t bound;
} ln_gpu_check;

typedef struct {
  uint32_t number, run; // both count up
  bool is_loading;
  const void *label;
  size_t dispatches;
  uint64_t work, uploaded_bytes;
  bool is_partial;              // of the tape that was last handed over
  ln_vector commands, uniforms; // of uint32_t; see ln_tape
  ln_vector downloads;          // of ln_download
  ln_vector held;               // of ln_tensor *: the two ends of each download
  ln_vector checks;             // of ln_gpu_check
  ln_tensor *fault;             // where shaders report the first; NULL until there is a check
} ln_gpu_tape_state;
extern ln_gpu_tape_state ln_gpu_tape;

ln_tensor *ln_gpu_fetch(ln_tensor *tensor);
// Adds a check, and returns the tensor in which shaders report it as number `checks.count`.
ln_tensor *ln_gpu_add_check(const char *format, size_t bound);
bool ln_gpu_has_work(void);
bool ln_gpu_is_full(void);
const ln_tape *ln_gpu_show_tape(void);
bool ln_gpu_settle(const void **label);
void ln_gpu_end_run(void);
bool ln_gpu_open(const ln_gpu_limits *limits);
void ln_gpu_close(void);

bool ln_gpu_supports_copy(const ln_tensor *target, const ln_tensor *source);
bool ln_gpu_supports_join(const ln_tensor *target, ln_tensor *const *parts, size_t count);
// Converts too, where the types differ.
bool ln_gpu_copy(ln_tensor *target, const ln_tensor *source);
// For the pack jobs: a new reference to the weight with its axes in the given order in memory, or
// row-major for NULL. It keeps its type, and stays on its device.
ln_tensor *ln_copy_in_order(ln_tensor *weight, const size_t *order);
// See ln_tensor_pack_bits. Here the values are dense.
bool ln_gpu_pack_bits(ln_tensor *packed, const ln_tensor *values, int32_t lowest);
bool ln_gpu_join(ln_tensor *target, ln_tensor *const *parts, size_t count, size_t axis);

#endif
