// The CPU's softmax job, which views its input as [outer, length, inner] and calls the float32
// kernel or a plain float64 loop.
#include "device/cpu/reduce/kernels/softmax.h"

#include <math.h>

#include "device/jobs/reduce.h"

static void softmax_f64(const ln_softmax *work) {
  size_t step = work->inner, end = work->length * step;
  for (size_t line = 0; line < work->outer * step; line++) {
    size_t first = line / step * end + line % step;
    const double *x = (const double *)work->x + first;
    double *y = (double *)work->y + first, others = 0;
    size_t top = 0;
    for (size_t i = 0; i < end; i += step) top = x[i] > x[top] ? i : top;
    // The largest score's own 1 would round the others away.
    double largest = x[top];
    for (size_t i = 0; i < end; i += step) others += exp(x[i] - largest) * (i != top);
    for (size_t i = 0; i < end; i += step) {
      y[i] = work->logarithm ? x[i] - largest - log1p(others) : exp(x[i] - largest) / (1 + others);
    }
  }
}

void ln_softmax_of(ln_type type, const ln_softmax *softmax) {
  (type == LN_FLOAT32 ? ln_softmax_f32 : softmax_f64)(softmax);
}

bool ln_cpu_softmax(ln_call *call, const ln_softmax_job *job) {
  const ln_tensor *y = job->result, *x = ln_as_laid_out_for(call, job->x, job->result);
  if (!x) return false;
  ln_lines lines = ln_lines_in_memory(y, job->first_axis, job->end_axis);
  if (x->type == LN_FLOAT32) ln_name_kernel(call, lines.inner == 1 ? "rows" : "columns");
  ln_softmax_of(x->type, &(ln_softmax){.x = x->data,
                                       .y = y->data,
                                       .outer = lines.outer,
                                       .length = lines.length,
                                       .inner = lines.inner,
                                       .logarithm = job->logarithm});
  return true;
}
