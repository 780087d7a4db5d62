// The seam between meaning and arithmetic. An operator checks its inputs, works out its outputs and
// describes a job: a plain struct of tensors that knows nothing of ONNX. For each job in the list,
//
//   bool ln_run_NAME(ln_call *call, ln_NAME_job *job)
//
// has the call's device do it, through ln_cpu_NAME or ln_gpu_NAME. The GPU may leave it to the CPU.
#ifndef LN_DEVICE_JOBS_H
#define LN_DEVICE_JOBS_H

#include "device/call.h"

#define CPU_JOB(name)                                                                              \
  typedef struct ln_##name##_job ln_##name##_job;                                                  \
  bool ln_run_##name(ln_call *call, ln_##name##_job *job);                                         \
  bool ln_cpu_##name(ln_call *call, ln_##name##_job *job);
#define JOB(name) CPU_JOB(name) bool ln_gpu_##name(ln_call *call, ln_##name##_job *job);
#include "device/job_list.h"
#undef JOB
#undef CPU_JOB

#endif
