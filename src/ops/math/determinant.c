// Det, by Gaussian elimination in float64.
#include <math.h>
#include <string.h>

#include "ops/op.h"

// Gaussian elimination with partial pivoting, in place.
static double eliminate(double *matrix, size_t n) {
  double product = 1;
  for (size_t column = 0; column < n && product != 0; column++) {
    double *top = matrix + column * n, *pivot = top;
    for (double *row = top + n; row < matrix + n * n; row += n) {
      if (fabs(row[column]) > fabs(pivot[column]) || isnan(row[column])) pivot = row;
    }
    for (size_t i = column; i < n; i++) {
      double moved = top[i];
      top[i] = pivot[i];
      pivot[i] = moved;
    }
    product *= pivot == top ? top[column] : -top[column];
    for (double *row = top + n; product != 0 && row < matrix + n * n; row += n) {
      double factor = row[column] / top[column];
      for (size_t i = column + 1; i < n; i++) row[i] -= factor * top[i];
    }
  }
  return product;
}

static bool determinant(ln_call *call) {
  const ln_tensor *input = call->in[0];
  ln_shape shape = input->shape;
  if (shape.rank < 2 || shape.dims[shape.rank - 1] != shape.dims[shape.rank - 2]) {
    return ln_reject("the input has shape %s, expected square matrices", LN_SHOW(&shape));
  }
  shape.rank -= 2;
  size_t n = shape.dims[shape.rank];
  ln_tensor *output = ln_output(call, 0, LN_FLOAT64, &shape);
  double *matrix = ln_scratch(call, ln_min(n * n, input->count), sizeof *matrix);
  if (!output || !matrix) return false;
  for (size_t i = 0; i < output->count; i++) {
    memcpy(matrix, (const double *)input->data + i * n * n, n * n * sizeof *matrix);
    ((double *)output->data)[i] = eliminate(matrix, n);
  }
  return true;
}

LN_FAMILY(determinant, LN_OP(Det, 11, LN_LATEST, "x", determinant, .flags = LN_WIDEN_FLOATS));
