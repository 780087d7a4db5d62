// The interface between operators and devices. An operator checks its inputs, allocates its outputs
// and describes a job: a plain struct of tensors that knows nothing of ONNX. A device only reads
// the struct, and writes the elements of the tensors that it names as results. Each job in the list
// has
//
//   bool ln_supports_NAME(const ln_call *call, const ln_NAME_job *job)
//   bool ln_run_NAME(ln_call *call, const ln_NAME_job *job)
//
// The CPU supports every job. The GPU states its limits in ln_gpu_supports_NAME, which ln_run_NAME
// asks before any work is recorded; see ln_require_support for what follows a no.
#ifndef LN_DEVICE_JOBS_H
#define LN_DEVICE_JOBS_H

#include "device/call.h"

#define CPU_JOB(name)                                                                              \
  typedef struct ln_##name##_job ln_##name##_job;                                                  \
  bool ln_run_##name(ln_call *call, const ln_##name##_job *job);                                   \
  bool ln_cpu_##name(ln_call *call, const ln_##name##_job *job);
#define JOB(name)                                                                                  \
  CPU_JOB(name)                                                                                    \
  bool ln_supports_##name(const ln_call *call, const ln_##name##_job *job);                        \
  bool ln_gpu_supports_##name(const ln_##name##_job *job);                                         \
  bool ln_gpu_##name(ln_call *call, const ln_##name##_job *job);
// Packing a weight at load is the exception, since only the device knows the size of its layout. It
// returns a new reference, or NULL either after a failure or if the weight is best as it is.
#define PACK_JOB(name)                                                                             \
  typedef struct ln_##name##_job ln_##name##_job;                                                  \
  ln_tensor *ln_run_##name(ln_call *call, const ln_##name##_job *job);                             \
  ln_tensor *ln_cpu_##name(ln_call *call, const ln_##name##_job *job);                             \
  ln_tensor *ln_gpu_##name(ln_call *call, const ln_##name##_job *job);
#include "device/job_list.h"
#undef PACK_JOB
#undef JOB
#undef CPU_JOB

#endif
