// com.microsoft's Inverse. A singular matrix gives infinities and NaN, as in onnxruntime.
#include <math.h>
#include <string.h>

#include "ops/op.h"

static void swap_rows(double *matrix, size_t n, size_t a, size_t b) {
  for (size_t i = 0; i < n; i++) {
    double moved = matrix[a * n + i];
    matrix[a * n + i] = matrix[b * n + i];
    matrix[b * n + i] = moved;
  }
}

// Gauss-Jordan elimination with partial pivoting. The steps that would make `matrix` the identity
// make the identity its inverse.
static void invert(double *matrix, double *inverse, size_t n) {
  for (size_t i = 0; i < n * n; i++) inverse[i] = i % (n + 1) == 0;
  for (size_t column = 0; column < n; column++) {
    size_t pivot = column;
    for (size_t row = column + 1; row < n; row++) {
      if (fabs(matrix[row * n + column]) > fabs(matrix[pivot * n + column])) pivot = row;
    }
    swap_rows(matrix, n, column, pivot);
    swap_rows(inverse, n, column, pivot);
    const double *top = matrix + column * n;
    for (size_t row = 0; row < n; row++) {
      if (row == column) continue;
      double factor = matrix[row * n + column] / top[column];
      for (size_t i = column + 1; i < n; i++) matrix[row * n + i] -= factor * top[i];
      for (size_t i = 0; i < n; i++) inverse[row * n + i] -= factor * inverse[column * n + i];
    }
  }
  for (size_t i = 0; i < n * n; i++) inverse[i] /= matrix[i / n * (n + 1)];
}

static bool inverse(ln_call *call) {
  const ln_tensor *input = call->in[0];
  const ln_shape *shape = &input->shape;
  if (shape->rank < 2 || shape->dims[shape->rank - 1] != shape->dims[shape->rank - 2]) {
    return ln_reject("the input has shape %s, expected square matrices", LN_SHOW(shape));
  }
  ln_tensor *output = ln_output(call, 0, LN_FLOAT64, shape);
  if (!output || !output->count) return output;
  size_t n = shape->dims[shape->rank - 1];
  double *matrix = ln_scratch(call, n * n, sizeof *matrix);
  for (size_t first = 0; matrix && first < output->count; first += n * n) {
    memcpy(matrix, (const double *)input->data + first, n * n * sizeof *matrix);
    invert(matrix, (double *)output->data + first, n);
  }
  return matrix;
}

LN_FAMILY(inverse, LN_OP(Inverse, 1, LN_LATEST, "x", inverse, .domain = LN_MICROSOFT,
                         .flags = LN_WIDEN_FLOATS));
