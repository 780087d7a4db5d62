// What the matrix products of every type share: NumPy's rules for shapes.
#ifndef LN_OPS_LINEAR_PRODUCT_H
#define LN_OPS_LINEAR_PRODUCT_H

#include "ops/epilogue.h"

// One side of a product, as a batch of matrices. Strides count elements.
typedef struct {
  const char *data;
  ptrdiff_t batch_strides[LN_MAX_RANK], row_stride, column_stride;
} ln_factor;

typedef struct {
  size_t m, n, k, batch_count;
  ln_shape batch, result;
  ln_factor a, b;
} ln_product;

// Works out A [..., m, k] times B [..., k, n], where B's last two axes may be given swapped. A's
// rows are made contiguous. If B is one matrix, all of A's become one too.
bool ln_product_plan(ln_call *call, ln_product *product, ln_tensor *a, const ln_tensor *b,
                     bool b_transposed);
// How many elements from the start of a factor its matrix for this part of the result lies.
ptrdiff_t ln_batch_offset(const ln_shape *batch, const ptrdiff_t *strides, size_t index);

#endif
