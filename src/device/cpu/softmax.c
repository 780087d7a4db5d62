#include "device/cpu/reduce/softmax.h"

#include <math.h>

#include "device/jobs/reduce.h"

static void softmax_f64(const ln_softmax *job) {
  size_t step = job->inner, end = job->length * step;
  for (size_t line = 0; line < job->outer * step; line++) {
    size_t first = line / step * end + line % step;
    const double *x = (const double *)job->x + first;
    double *y = (double *)job->y + first, others = 0;
    size_t top = 0;
    for (size_t i = 0; i < end; i += step) top = x[i] > x[top] ? i : top;
    // The largest score's own 1 would round the others away.
    double largest = x[top];
    for (size_t i = 0; i < end; i += step) others += exp(x[i] - largest) * (i != top);
    for (size_t i = 0; i < end; i += step) {
      y[i] = job->logarithm ? x[i] - largest - log1p(others) : exp(x[i] - largest) / (1 + others);
    }
  }
}

void ln_softmax_of(ln_type type, const ln_softmax *softmax) {
  (type == LN_FLOAT32 ? ln_softmax_f32 : softmax_f64)(softmax);
}

bool ln_cpu_softmax(ln_call *call, ln_softmax_job *job) {
  size_t axis = job->first_axis, length = ln_shape_product(&job->x->shape, axis, job->end_axis);
  bool one_axis = length == job->x->shape.dims[axis];
  ln_tensor *x = one_axis ? ln_as_gapless(call, job->x) : ln_as_dense(call, job->x);
  const ln_tensor *y = job->result = x ? ln_tensor_in_place_of(call, x) : NULL;
  if (!y || !y->count) return y;

  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(x, strides);
  size_t inner = length == 1 ? 1
                 : one_axis  ? (size_t)strides[axis]
                             : ln_shape_product(&x->shape, job->end_axis, x->shape.rank);
  if (x->type == LN_FLOAT32) ln_name_kernel(call, inner == 1 ? "rows" : "columns");
  ln_softmax_of(x->type, &(ln_softmax){x->data, y->data, x->count / length / inner, length, inner,
                                       job->logarithm});
  return true;
}
