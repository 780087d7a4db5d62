// The stages job on the GPU: one elementwise shader, into which the chain of stages is compiled.
#include "device/gpu/dispatch.h"

enum { WORKGROUP_SIZE = 64 };

// Lists the result, then the inputs. Returns how many they are.
static size_t list_tensors(const ln_stages_job *job, const ln_tensor **tensors) {
  size_t count = 2 + ln_stages_operand_count(job->stages);
  for (size_t i = 0; i < count; i++) tensors[i] = i ? job->inputs[i - 1] : job->result;
  return count;
}

bool ln_gpu_supports_stages(const ln_stages_job *job) {
  const ln_tensor *tensors[LN_MOST_BINDINGS];
  return ln_gpu_can_walk(tensors, list_tensors(job, tensors), 0);
}

bool ln_gpu_stages(ln_call *call, const ln_stages_job *job) {
  const ln_tensor *tensors[LN_MOST_BINDINGS], *result = job->result;
  ln_walk walk;
  if (!ln_walk_plan(&walk, tensors, list_tensors(job, tensors))) return false;
  ln_name_kernel(call, "stages");
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "map_stages");
  ln_dispatch_walk(&dispatch, &walk);
  ln_dispatch_bind_strided(&dispatch, "y", result, ln_walk_writes(&walk), walk.strides[0]);
  ln_dispatch_bind_strided(&dispatch, "x", tensors[1], LN_VECTORS, walk.strides[1]);
  for (size_t i = 0, next = 2; i < job->stages.count; i++) {
    const ln_stage *stage = &job->stages.stages[i];
    if (!ln_stage_has_operand(stage->kind)) {
      ln_dispatch_stage(&dispatch, stage, NULL, NULL);
      continue;
    }
    ln_dispatch_stage(&dispatch, stage, tensors[next], walk.strides[next]);
    next++;
  }
  return ln_dispatch_run(&dispatch, ln_ceil_div(walk.quads, WORKGROUP_SIZE));
}
