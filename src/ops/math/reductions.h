// What other operators that work along an axis share with the reductions.
#ifndef LN_OPS_MATH_REDUCTIONS_H
#define LN_OPS_MATH_REDUCTIONS_H

#include "core/shape.h"
#include "device/cpu/reduce/reduce.h"

// A dense tensor as lines along axes [first, end).
static inline ln_lines ln_lines_of(const ln_shape *shape, size_t first, size_t end) {
  return (ln_lines){ln_shape_product(shape, 0, first), ln_shape_product(shape, first, end),
                    ln_shape_product(shape, end, shape->rank)};
}

// Where line `index` of the outer * inner lines starts. Its elements are `inner` apart.
static inline size_t ln_line_start(ln_lines lines, size_t index) {
  return index / lines.inner * lines.length * lines.inner + index % lines.inner;
}

// Without overflow on the way.
double ln_log_sum_exp(const double *x, size_t length, size_t stride);

#endif
