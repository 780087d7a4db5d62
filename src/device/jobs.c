// Sends each job to the call's device. These are plain calls, and no table of functions, so the
// linker drops the jobs that no operator describes.
#include "device/jobs.h"

#define IS_ON_GPU(call) (ln_call_device(call) == LN_GPU)

#define CPU_JOB(name)                                                                              \
  bool ln_run_##name(ln_call *call, const ln_##name##_job *job) {                                  \
    return ln_require_support(!IS_ON_GPU(call)) && ln_cpu_##name(call, job);                       \
  }
#define JOB(name)                                                                                  \
  bool ln_supports_##name(const ln_call *call, const ln_##name##_job *job) {                       \
    return !IS_ON_GPU(call) || ln_gpu_supports_##name(job);                                        \
  }                                                                                                \
  bool ln_run_##name(ln_call *call, const ln_##name##_job *job) {                                  \
    if (!IS_ON_GPU(call)) return ln_cpu_##name(call, job);                                         \
    return ln_require_support(ln_gpu_supports_##name(job)) && ln_gpu_##name(call, job);            \
  }
#define PACK_JOB(name)                                                                             \
  ln_tensor *ln_run_##name(ln_call *call, const ln_##name##_job *job) {                            \
    return IS_ON_GPU(call) ? ln_gpu_##name(call, job) : ln_cpu_##name(call, job);                  \
  }
#include "device/job_list.h"
