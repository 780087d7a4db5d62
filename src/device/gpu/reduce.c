// Reductions, prefix sums, softmax and top-k on the GPU. Each is a shader that lines.c plans.
#include "device/jobs/reduce.h"

#include "device/gpu/lines.h"

bool ln_gpu_supports_reduce(const ln_reduce_job *job) {
  bool is_real = job->gives == LN_ROOT || job->gives == LN_LOGARITHM ||
                 job->reduction == LN_REDUCE_LOG_SUM_EXP;
  return (!is_real || job->x->type == LN_FLOAT32) &&
         ln_gpu_can_bind(&(ln_bindings){.written = {job->result}}) &&
         ln_gpu_supports_lines(job->axes, &(ln_bindings){.read = {job->x}});
}

bool ln_gpu_reduce(ln_call *call, const ln_reduce_job *job) {
  static const char *const folds[] = {"SUM",        "SQUARES", "MAX",         "MIN",
                                      "MAGNITUDES", "PRODUCT", "LOG_SUM_EXP", "ONES"};
  static const char *const results[] = {"TOTAL",     "AVERAGE",        "ROOT",
                                        "LOGARITHM", "FIRST_POSITION", "LAST_POSITION"};
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "reduce");
  ln_dispatch_constant(&dispatch, folds[job->reduction], true);
  ln_dispatch_constant(&dispatch, results[job->gives], true);
  ln_dispatch_bind(&dispatch, "y", job->result, LN_WRITE);
  return ln_dispatch_lines(call, &dispatch, job->axes, LN_FOR_EACH_LINE,
                           &(ln_line_tensor){"x", job->x}, 1);
}

bool ln_gpu_supports_prefix_sum(const ln_prefix_sum_job *job) {
  return ln_gpu_supports_lines(1U << job->axis,
                               &(ln_bindings){.written = {job->result}, .read = {job->x}});
}

bool ln_gpu_prefix_sum(ln_call *call, const ln_prefix_sum_job *job) {
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "prefix_sum");
  ln_dispatch_constant(&dispatch, "PREFIX_SUM", true);
  ln_dispatch_int(&dispatch, "is_exclusive", job->exclusive);
  ln_dispatch_int(&dispatch, "is_reversed", job->reverse);
  const ln_line_tensor tensors[] = {{"x", job->x}, {"y", job->result, .is_written = true}};
  return ln_dispatch_lines(call, &dispatch, 1U << job->axis, LN_FOR_EACH_ELEMENT, tensors, 2);
}

static uint32_t axes_of(const ln_softmax_job *job) {
  return (1U << job->end_axis) - (1U << job->first_axis);
}

bool ln_gpu_supports_softmax(const ln_softmax_job *job) {
  return ln_gpu_supports_lines(axes_of(job),
                               &(ln_bindings){.written = {job->result}, .read = {job->x}});
}

bool ln_gpu_softmax(ln_call *call, const ln_softmax_job *job) {

  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "softmax");
  ln_dispatch_constant(&dispatch, "LOGARITHM", job->logarithm);
  const ln_line_tensor tensors[] = {{"x", job->x}, {"y", job->result, .is_written = true}};
  return ln_dispatch_lines(call, &dispatch, axes_of(job), LN_FOR_EACH_ELEMENT, tensors, 2);
}

bool ln_gpu_supports_top_k(const ln_top_k_job *job) {
  // Each one found is a round in which a lane reads its share again. The CPU sorts many sooner.
  enum { MOST_K = 1024, MOST_WORK = 1 << 24 };
  size_t k = job->values->shape.dims[job->axis];
  return k <= MOST_K && job->x->shape.dims[job->axis] <= MOST_WORK / k &&
         ln_gpu_supports_lines(
             1U << job->axis,
             &(ln_bindings){.written = {job->values, job->indices}, .read = {job->x}});
}

bool ln_gpu_top_k(ln_call *call, const ln_top_k_job *job) {
  size_t k = job->values->shape.dims[job->axis];
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "top_k");
  ln_dispatch_constant(&dispatch, "MIN", !job->largest);
  ln_dispatch_constant(&dispatch, "SORTS", true);
  ln_dispatch_int(&dispatch, "k", (int64_t)k);
  // In each round one lane reads its share again while the others wait.
  ln_dispatch_work(&dispatch, (uint64_t)k * job->x->count);
  const ln_line_tensor tensors[] = {{"x", job->x},
                                    {"values", job->values, .is_written = true},
                                    {"indices", job->indices, .is_written = true}};
  return ln_dispatch_lines(call, &dispatch, 1U << job->axis, LN_FROM_WHOLE_LINES, tensors, 3);
}
