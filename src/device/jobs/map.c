// Allocates the result of a map job, in place of an input where it can, and runs the job.
#include "device/jobs/map.h"

ln_tensor *ln_apply_map(ln_call *call, ln_map_job *job) {
  job->result = ln_broadcast_result(call, job->inputs, job->input_count, ln_map_result_type(job),
                                    job->input_count);
  return job->result && (!job->result->count || ln_run_map(call, job)) ? job->result : NULL;
}
