// The float32 kernel of linear attention, which carries a state from token to token in place of a
// KV cache.
#ifndef LN_CPU_ATTENTION_KERNELS_LINEAR_ATTENTION_H
#define LN_CPU_ATTENTION_KERNELS_LINEAR_ATTENTION_H

#include "device/jobs/recurrence.h"

// `decay` is e to the job's `log_decay`. Shares the work between threads, and fails only for lack
// of memory.
bool ln_linear_attention_run(const ln_linear_attention_job *job, const float *decay);

#endif
