// The CPU's layer normalisation job, which broadcasts its operands and calls the float32 kernel or
// a plain float64 loop. The job that sums a model's embeddings ahead of such a normalisation is
// here too.
#include "device/cpu/reduce/kernels/layer_norm.h"

#include <math.h>
#include <string.h>

#include "device/cpu/move/kernels/convert.h"
#include "device/jobs/norm.h"

static double operand_at(ln_norm_operand operand, size_t row, size_t column, double absent) {
  return operand.data ? ((const double *)operand.data)[row * operand.stride + column] : absent;
}

static void layer_norm_f64(const ln_layer_norm *work) {
  size_t count = work->columns;
  for (size_t row = 0; row < work->rows; row++) {
    const double *x = (const double *)work->x + row * count;
    double *y = (double *)work->y + row * count, mean = 0, squares = 0;
    for (size_t i = 0; work->centered && i < count; i++) mean += x[i];
    mean /= (double)count;
    for (size_t i = 0; i < count; i++) squares += (x[i] - mean) * (x[i] - mean);
    double factor = 1 / sqrt(squares / (double)count + work->epsilon);
    for (size_t i = 0; i < count; i++) {
      y[i] = (x[i] - mean) * factor * operand_at(work->scale, row, i, 1) +
             operand_at(work->shift, row, i, 0);
    }
    if (work->mean) ((double *)work->mean)[row] = mean;
    if (work->inverse_deviation) ((double *)work->inverse_deviation)[row] = factor;
  }
}

// Broadcasts `tensor` to one row of x if all rows see the same of it, and else to all of x.
static bool read_operand(ln_call *call, ln_tensor *tensor, const ln_tensor *x, size_t axis,
                         ln_norm_operand *operand) {
  if (!tensor) return true;
  size_t rank = x->shape.rank, columns = ln_shape_product(&x->shape, axis, rank);
  size_t outer_axes = ln_max(tensor->shape.rank + axis, rank) - rank;
  bool one_row = ln_shape_product(&tensor->shape, 0, outer_axes) == 1;
  if (!(tensor = ln_as_type(call, tensor, x->type))) return false;
  if (x->count && tensor->count != (one_row ? columns : x->count)) {
    ln_shape shape = x->shape;
    for (size_t i = 0; one_row && i < axis; i++) shape.dims[i] = 1;
    ln_tensor *whole = ln_temporary(call, x->type, &shape);
    if (!whole) return false;
    ln_tensor_copy(whole, tensor);
    tensor = whole;
  }
  *operand = (ln_norm_operand){.data = tensor->data, .stride = one_row ? 0 : columns};
  return true;
}

static void *data_of(const ln_tensor *tensor) { return tensor ? tensor->data : NULL; }

bool ln_cpu_layer_norm(ln_call *call, const ln_layer_norm_job *job) {
  ln_tensor *x = ln_as_laid_out_for(call, job->x, job->result);
  if (!x) return false;
  size_t axis = job->first_axis;
  ln_layer_norm norm = {.rows = ln_shape_product(&x->shape, 0, axis),
                        .columns = ln_shape_product(&x->shape, axis, x->shape.rank),
                        .x = x->data,
                        .epsilon = job->epsilon,
                        .centered = job->centered,
                        .mean = data_of(job->mean),
                        .inverse_deviation = data_of(job->inverse_std)};
  if (!read_operand(call, job->skip, x, axis, &norm.skip) ||
      !read_operand(call, job->bias, x, axis, &norm.bias) ||
      !read_operand(call, job->scale, x, axis, &norm.scale) ||
      !read_operand(call, job->shift, x, axis, &norm.shift)) {
    return false;
  }
  norm.y = job->result->data;
  norm.sum = job->sum ? job->sum->data : norm.y;
  if (x->type == LN_FLOAT32) ln_name_kernel(call, "rows");
  (x->type == LN_FLOAT32 ? ln_layer_norm_f32 : layer_norm_f64)(&norm);
  return true;
}

static bool add_embedding(const ln_embedding *embedding, const ln_tensor *sum, float *row) {
  const ln_tensor *table = embedding->table, *ids = embedding->ids;
  size_t length = sum->shape.dims[1], hidden = sum->shape.dims[2], entries = table->shape.dims[0];
  float *to = sum->data;
  for (size_t token = 0; token * hidden < sum->count; token++) {
    int64_t id = (int64_t)(token % length);
    if (ids) {
      size_t at = token % ids->count;
      id = ids->type == LN_INT32 ? ((const int32_t *)ids->data)[at]
                                 : ((const int64_t *)ids->data)[at];
    }
    if (id < 0 || id >= (int64_t)entries)
      return ln_fail(LN_RUN_FAILED, embedding->fault, (long long)id, entries);
    const char *from = (const char *)table->data + (size_t)id * hidden * ln_type_size(table->type);
    ln_convert(row, LN_FLOAT32, from, table->type, hidden);
    for (size_t i = 0; i < hidden; i++)
      *to++ += (row[i] - embedding->zero_point) * embedding->scale;
  }
  return true;
}

bool ln_cpu_embed(ln_call *call, const ln_embed_job *job) {
  float *row = ln_scratch(call, job->sum->shape.dims[2], sizeof *row);
  if (!row) return false;
  memset(job->sum->data, 0, ln_tensor_bytes(job->sum));
  for (size_t i = 0; i < job->count; i++) {
    if (!add_embedding(&job->embeddings[i], job->sum, row)) return false;
  }
  return true;
}
