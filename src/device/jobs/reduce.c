// Allocates the result of a softmax job and runs it. It also has a log-sum-exp that subtracts the
// maximum first, so as not to overflow.
#include "device/jobs/reduce.h"

#include <math.h>

double ln_log_sum_exp(const double *x, size_t length, size_t stride) {
  double largest = -INFINITY, sum = 0;
  for (size_t i = 0; i < length; i++) largest = x[i * stride] > largest ? x[i * stride] : largest;
  if (isinf(largest)) largest = 0;
  for (size_t i = 0; i < length; i++) sum += exp(x[i * stride] - largest);
  return largest + log(sum);
}

ln_tensor *ln_apply_softmax(ln_call *call, ln_softmax_job *job) {
  ln_tensor *x = job->x;
  size_t axis = job->first_axis;
  bool is_one_axis = ln_shape_product(&x->shape, axis, job->end_axis) == x->shape.dims[axis];
  job->result = is_one_axis ? ln_result_like(call, x) : ln_dense_result_like(call, x);
  return job->result && (!x->count || ln_run_softmax(call, job)) ? job->result : NULL;
}
