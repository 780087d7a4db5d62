// Plain calls, and no table of functions: so the linker drops the jobs that no operator describes.
#include "device/jobs.h"

#define CPU_JOB(name)                                                                              \
  bool ln_run_##name(ln_call *call, ln_##name##_job *job) {                                        \
    return ln_call_device(call) == LN_GPU ? ln_leave_to_cpu() : ln_cpu_##name(call, job);          \
  }
#define JOB(name)                                                                                  \
  bool ln_run_##name(ln_call *call, ln_##name##_job *job) {                                        \
    if (LN_LINKED(gpu) && ln_call_device(call) == LN_GPU) return ln_gpu_##name(call, job);         \
    return ln_cpu_##name(call, job);                                                               \
  }
#include "device/job_list.h"
