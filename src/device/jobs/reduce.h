// The jobs that work along some of a tensor's axes: reductions, prefix sums, softmax and top-k. A
// line is a set of elements that differ only in those axes. Each `x` may be strided.
#ifndef LN_JOBS_REDUCE_H
#define LN_JOBS_REDUCE_H

#include "device/jobs.h"

// A dense [outer, length, inner] array, as lines along its middle axis.
typedef struct {
  size_t outer, length, inner;
} ln_lines;

// A dense tensor as lines along axes [first, end).
static inline ln_lines ln_lines_of(const ln_shape *shape, size_t first, size_t end) {
  return (ln_lines){.outer = ln_shape_product(shape, 0, first),
                    .length = ln_shape_product(shape, first, end),
                    .inner = ln_shape_product(shape, end, shape->rank)};
}

// The same for a tensor that has no gaps and is not empty. Several axes need it to be dense.
static inline ln_lines ln_lines_in_memory(const ln_tensor *x, size_t first, size_t end) {
  ln_lines lines = ln_lines_of(&x->shape, first, end);
  if (x->layout == LN_STRIDED || lines.length == 1) {
    lines.inner = lines.length == 1 ? 1 : (size_t)x->strides[first];
    lines.outer = x->count / lines.length / lines.inner;
  }
  return lines;
}

// Where line `index` of the outer * inner lines starts. Its elements are `inner` apart.
static inline size_t ln_line_start(ln_lines lines, size_t index) {
  return index / lines.inner * lines.length * lines.inner + index % lines.inner;
}

// log(sum(exp(x))), without overflow on the way.
double ln_log_sum_exp(const double *x, size_t length, size_t stride);

// A NaN is both the maximum and the minimum. Integers wrap.
typedef enum {
  LN_REDUCE_SUM,
  LN_REDUCE_SQUARES,
  LN_REDUCE_MAX,
  LN_REDUCE_MIN,
  LN_REDUCE_MAGNITUDES,
  LN_REDUCE_PRODUCT,
  LN_REDUCE_LOG_SUM_EXP,
  LN_REDUCE_ONES, // how many integers are 1
} ln_reduction;

// What is written for each total.
typedef enum {
  LN_TOTAL,
  LN_AVERAGE,
  LN_ROOT,
  LN_LOGARITHM,
  // Of an extreme along one axis that is not empty, as an int64.
  LN_FIRST_POSITION,
  LN_LAST_POSITION,
} ln_reduction_result;

struct ln_reduce_job {
  ln_tensor *x;
  uint32_t axes; // a bit for each one to reduce
  ln_reduction reduction;
  ln_reduction_result gives;
  // Not empty. The remaining axes lie without gaps, in the order that ln_tensor_order gives for x.
  ln_tensor *result;
};

// `result` is dense, like `x` in type and shape, and not empty.
struct ln_prefix_sum_job {
  ln_tensor *x;
  size_t axis;
  bool exclusive, reverse;
  ln_tensor *result;
};

// Over axes [first_axis, end_axis) of float32 or float64.
struct ln_softmax_job {
  ln_tensor *x;
  size_t first_axis, end_axis;
  bool logarithm;
  // Like `x`, which it may be, and not empty. It has no gaps, and with several axes it is dense.
  ln_tensor *result;
};

// Allocates the job's result, runs it, and returns that temporary. NULL after a failure.
ln_tensor *ln_apply_softmax(ln_call *call, ln_softmax_job *job);

// The greatest or least elements along an axis, in order. NaN is above every number, and of equal
// ones the earlier comes first.
struct ln_top_k_job {
  ln_tensor *x;
  size_t axis;
  bool largest;
  ln_tensor *values, *indices; // dense and not empty, with as many along the axis as are wanted
};

#endif
