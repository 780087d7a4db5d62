// Works out a matmul's sizes and strides by NumPy's broadcasting rules. Where all the batch shares
// one B, it folds the batch into the rows of A, so that kernels see a single large matmul.
#include "device/jobs/matmul.h"

static void describe_factor(ln_factor *factor, ln_tensor *tensor, size_t batch_rank, bool is_left) {
  ptrdiff_t strides[LN_MAX_RANK + 2];
  ln_tensor_broadcast_strides(tensor, batch_rank + 2, strides);
  factor->tensor = tensor;
  factor->data = tensor->data;
  for (size_t i = 0; i < batch_rank; i++) factor->batch_strides[i] = strides[i];
  // A vector is a row on the left, and a column on the right.
  bool column = tensor->shape.rank == 1 && !is_left;
  factor->row_stride = strides[batch_rank + column];
  factor->column_stride = strides[batch_rank + !column];
}

// Whether all the rows of all the matrices of A are evenly spaced; `*stride` says how.
static bool rows_are_even(const ln_matmul_plan *p, ptrdiff_t *stride) {
  int64_t rows = (int64_t)p->m;
  *stride = p->a.row_stride;
  for (size_t i = p->batch.rank; i--; rows *= (int64_t)p->batch.dims[i]) {
    if (rows == 1) *stride = p->a.batch_strides[i];
    if (p->batch.dims[i] > 1 && p->a.batch_strides[i] != rows * *stride) return false;
  }
  return *stride >= 0;
}

static bool plan_shapes(ln_matmul_plan *p, const ln_shape *a, const ln_shape *b,
                        bool b_transposed) {
  if (!a->rank || !b->rank)
    return ln_fail(LN_RUN_FAILED, "cannot multiply %s by %s: a factor is a scalar", LN_SHOW(a),
                   LN_SHOW(b));
  p->m = a->rank > 1 ? a->dims[a->rank - 2] : 1;
  p->k = a->dims[a->rank - 1];
  p->n = b->rank > 1 ? b->dims[b->rank - 1 - b_transposed] : 1;
  if (p->k != b->dims[b->rank > 1 ? b->rank - 2 + b_transposed : 0]) {
    return ln_fail(LN_RUN_FAILED, "cannot multiply %s by %s%s: the inner dimensions differ",
                   LN_SHOW(a), b_transposed ? "the transpose of " : "", LN_SHOW(b));
  }
  ln_shape b_batch = *b;
  b_batch.rank -= ln_min(b->rank, 2);
  p->batch = *a;
  p->batch.rank -= ln_min(a->rank, 2);
  if (!ln_shape_broadcast(&p->batch, &b_batch)) return false;
  p->batch_count = ln_shape_product(&p->batch, 0, p->batch.rank);
  p->result = p->batch;
  if (a->rank > 1) p->result.dims[p->result.rank++] = p->m;
  if (b->rank > 1) p->result.dims[p->result.rank++] = p->n;
  return true;
}

static bool has_one_b(const ln_matmul_plan *p) {
  const ln_shape *b = &p->b.tensor->shape;
  return b->rank <= 2 || ln_shape_product(b, 0, b->rank - 2) == 1;
}

bool ln_matmul_describe(ln_matmul_plan *p, ln_tensor *a, ln_tensor *b, bool b_transposed) {
  if (!plan_shapes(p, &a->shape, &b->shape, b_transposed)) return false;
  p->b_transposed = b_transposed;
  describe_factor(&p->a, a, p->batch.rank, true);
  describe_factor(&p->b, b, p->batch.rank, false);
  if (b_transposed && b->shape.rank > 1) {
    ptrdiff_t row_stride = p->b.column_stride;
    p->b.column_stride = p->b.row_stride;
    p->b.row_stride = row_stride;
  }
  ptrdiff_t stride;
  if (has_one_b(p) && rows_are_even(p, &stride)) {
    p->a.row_stride = stride;
    p->m *= p->batch_count;
    p->batch_count = 1;
  }
  return true;
}

bool ln_matmul_gather_rows(ln_call *call, ln_matmul_plan *p) {
  if ((p->k <= 1 || p->a.column_stride == 1) && p->a.row_stride >= 0 &&
      (p->batch_count == 1 || !has_one_b(p))) {
    return true;
  }
  ln_tensor *a = ln_as_dense(call, p->a.tensor);
  return a && ln_matmul_describe(p, a, p->b.tensor, p->b_transposed);
}

bool ln_matmul_prepare(ln_call *call, ln_matmul_plan *p, ln_tensor *a, ln_tensor *b,
                       bool b_transposed) {
  return ln_matmul_describe(p, a, b, b_transposed) && ln_matmul_gather_rows(call, p);
}

ptrdiff_t ln_batch_offset(const ln_shape *batch, const ptrdiff_t *strides, size_t index) {
  if (!index) return 0;
  ptrdiff_t offset = 0;
  for (size_t i = batch->rank; --i; index /= batch->dims[i]) {
    offset += (ptrdiff_t)(index % batch->dims[i]) * strides[i];
  }
  return offset + (ptrdiff_t)index * strides[0];
}
