// Stands in for src/device/gpu in a binary for certain models. Opening the GPU fails, so no tensor
// ever lies there and no job is sent there. A function that is missing here fails the link.
#include "device/gpu/gpu.h"
#include "device/jobs.h"

ln_gpu_limits ln_gpu;
ln_gpu_tape_state ln_gpu_tape;

bool ln_gpu_open(const ln_gpu_limits *limits) {
  return ln_fail(LN_UNSUPPORTED, "this binary was built for the CPU alone");
}

// ---- What is called whether or not a GPU is open

double ln_gpu_allow(size_t bytes) { return 0; }
void ln_gpu_end_load(void) {}
bool ln_gpu_has_work(void) { return false; }
bool ln_gpu_is_full(void) { return false; }
const ln_tape *ln_gpu_show_tape(void) { return NULL; }
bool ln_gpu_settle(const void **label) { return true; }
void ln_gpu_end_run(void) {}

// ---- What only an open GPU leads to

#define UNREACHABLE(declaration)                                                                   \
  declaration { __builtin_trap(); }

UNREACHABLE(void ln_gpu_close(void))
UNREACHABLE(bool ln_gpu_can_hold(ln_type type, uint64_t bytes))
UNREACHABLE(bool ln_gpu_can_upload(const ln_tensor *tensor))
UNREACHABLE(ln_tensor *ln_gpu_tensor_new(ln_type type, const ln_shape *shape, const size_t *order))
UNREACHABLE(bool ln_gpu_allocate(ln_tensor *tensor))
UNREACHABLE(ln_tensor *ln_gpu_upload(ln_tensor *tensor))
UNREACHABLE(ln_tensor *ln_gpu_fetch(ln_tensor *tensor))
UNREACHABLE(void ln_gpu_write(const ln_tensor *target, size_t offset, const ln_tensor *source))
UNREACHABLE(bool ln_gpu_supports_copy(const ln_tensor *target, const ln_tensor *source))
UNREACHABLE(bool ln_gpu_pack_bits(ln_tensor *packed, const ln_tensor *values, int32_t lowest))
UNREACHABLE(bool ln_gpu_copy(ln_tensor *target, const ln_tensor *source))
UNREACHABLE(bool ln_gpu_supports_join(const ln_tensor *target, ln_tensor *const *parts,
                                      size_t count))
UNREACHABLE(bool ln_gpu_join(ln_tensor *target, ln_tensor *const *parts, size_t count, size_t axis))
UNREACHABLE(ln_tensor *ln_tensor_create_on_gpu(ln_type type, size_t rank, const size_t *dims))
UNREACHABLE(void ln_tensor_find_on_gpu(const ln_tensor *tensor, ln_gpu_place *place))
UNREACHABLE(ln_tensor *ln_tensor_borrow(ln_type type, size_t rank, const size_t *dims,
                                        const ln_gpu_place *place, size_t buffer_bytes))

#define CPU_JOB(name)
#define JOB(name)                                                                                  \
  UNREACHABLE(bool ln_gpu_supports_##name(const ln_##name##_job *job))                             \
  UNREACHABLE(bool ln_gpu_##name(ln_call *call, const ln_##name##_job *job))
#define PACK_JOB(name)                                                                             \
  UNREACHABLE(ln_tensor *ln_gpu_##name(ln_call *call, const ln_##name##_job *job))
#include "device/job_list.h"
