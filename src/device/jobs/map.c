// Allocates the result of a map job, in place of an input where it can, and runs the job.
#include "device/jobs/map.h"

static ln_tensor *allocate_result(ln_call *call, ln_map_job *job) {
  job->result = ln_broadcast_result(call, job->inputs, job->input_count, ln_map_result_type(job),
                                    job->input_count);
  return job->result;
}

ln_tensor *ln_apply_map(ln_call *call, ln_map_job *job) {
  ln_tensor *result = allocate_result(call, job);
  return result && (!result->count || ln_run_map(call, job)) ? result : NULL;
}

ln_tensor *ln_apply_unary(ln_call *call, ln_map_job *job) {
  ln_tensor *result = allocate_result(call, job);
  return result && (!result->count || ln_run_unary(call, &(ln_unary_job){*job})) ? result : NULL;
}
