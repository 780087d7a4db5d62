#include "device/gpu/dispatch.h"

enum { WORKGROUP_SIZE = 64 };

bool ln_gpu_stages(ln_call *call, ln_stages_job *job) {
  size_t count = 1 + ln_stages_operand_count(job->stages), order[LN_MAX_RANK];
  ln_shape shape;
  if (!ln_broadcast_layout(job->inputs, count, &shape, order)) return false;
  ln_tensor *result = job->result = ln_tensor_new_on(LN_GPU, LN_FLOAT32, &shape, order);
  if (!result || !result->count) return result;

  const ln_tensor *tensors[LN_MOST_BINDINGS] = {result};
  for (size_t i = 0; i < count; i++) tensors[1 + i] = job->inputs[i];
  ln_walk walk;
  if (!ln_walk_plan(&walk, tensors, 1 + count)) return false;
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
