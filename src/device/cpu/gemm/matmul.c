// The CPU's matmul job. It chooses a kernel by the form of B: packed float32, packed float16, 8-bit
// weights with scales, or a tensor that is not packed at all. With a few rows of A the time goes to
// reading B, so those take matrix-vector kernels (GEMV). float64 and integers take plain 64-bit
// loops.
#include "core/threads.h"
#include "device/cpu/gemm/column_slices.h"
#include "device/cpu/gemm/kernels/gemm_64bit.h"
#include "device/cpu/gemm/kernels/gemm_f16.h"
#include "device/cpu/gemm/kernels/gemv_int8.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/vector/kernels/registers.h"

enum { MOST_F16_GEMV_ROWS = 3, MOST_INT8_GEMV_ROWS = 4, STREAMED_BYTES = 256 * 1024 };

static bool stays_f16(const ln_tensor *b) {
  enum { SHORTEST_SIDE = 128 };
  return b->type == LN_FLOAT16 && b->layout == LN_DENSE &&
         ln_min(b->shape.dims[0], b->shape.dims[1]) >= SHORTEST_SIDE &&
         ln_gemm_f16_can_pack(b->data, b->count);
}

static bool holds_f16(const ln_tensor *packed) {
  return packed->storage->bytes / sizeof(float) < packed->count;
}

ln_tensor *ln_cpu_pack_matrix(ln_call *call, const ln_pack_matrix_job *job) {
  ln_tensor *b = job->weight;
  bool transposed = job->transposed, is_f16 = stays_f16(b);
  size_t k = b->shape.dims[transposed], n = b->shape.dims[!transposed];
  const ln_tensor *from = is_f16 || b->type == LN_FLOAT32 ? b : ln_as_type(call, b, LN_FLOAT32);
  if (!from) return NULL;
  ln_tensor *packed =
      ln_tensor_new_packed(b, ln_size_mul(ln_gemm_packed_size(k, n), ln_type_size(from->type)));
  if (!packed) return NULL;
  ptrdiff_t strides[2];
  ln_tensor_strides(from, strides);
  if (is_f16) {
    ln_gemm_f16_pack(packed->data, from->data, k, n, strides[transposed], strides[!transposed]);
  } else {
    ln_gemm_pack(packed->data, from->data, k, n, strides[transposed], strides[!transposed]);
  }
  return packed;
}

// ---- B of float16

// Columns go to threads in groups that fill the kernel for a row.
enum { F16_GEMV_COLUMNS = 4 * LN_GEMM_PANEL };

static const uint16_t *f16_panels_from(const ln_gemm *whole, size_t column) {
  return (const uint16_t *)whole->b + column * whole->k;
}

static void expand_f16(const void *context, size_t first, size_t count, float *to) {
  const ln_gemm *whole = context;
  ln_gemm_f16_widen(to, f16_panels_from(whole, first), ln_gemm_packed_size(whole->k, count));
}

// A's rows are prepared. Several share a piece of B while it is in cache.
static void gemv_f16_columns(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_gemm *whole = context;
  const size_t k = whole->k, n = whole->n, last = ln_min(end * F16_GEMV_COLUMNS, n);
  const size_t width =
      ln_round_up(ln_ceil_div(STREAMED_BYTES / sizeof(uint16_t), k), F16_GEMV_COLUMNS);
  for (size_t column = begin * F16_GEMV_COLUMNS; column < last; column += width) {
    size_t count = ln_min(width, last - column);
    for (size_t row = 0; row < whole->m; row++) {
      ln_gemv_f16(whole->c + row * n + column, whole->a + row * k, f16_panels_from(whole, column),
                  k, count);
    }
    ln_stages_apply(whole->epilogue, &(ln_tile){.data = whole->c + column,
                                                .row_stride = n,
                                                .rows = whole->m,
                                                .columns = count,
                                                .column = column});
  }
}

static bool multiply_f16(ln_call *call, ln_gemm whole) {
  bool few = whole.m <= MOST_F16_GEMV_ROWS;
  float *prepared = few ? ln_scratch(call, whole.m * whole.k, sizeof *prepared) : NULL;
  if (few && !prepared) return false;
  for (size_t row = 0; few && row < whole.m; row++) {
    few =
        ln_gemv_f16_prepare_row(prepared + row * whole.k, whole.a + row * whole.a_stride, whole.k);
  }
  ln_name_kernel(call, few ? "gemv on halves" : "gemm, expanding B");
  if (!few) {
    return ln_multiply_slices(&(ln_sliced_matmul){.whole = whole,
                                                  .expand = expand_f16,
                                                  .context = &whole,
                                                  .packs = true,
                                                  .expansion_cost = 1});
  }
  whole.a = prepared;
  ln_parallel(ln_ceil_div(whole.n, F16_GEMV_COLUMNS), 8 * (uint64_t)whole.m * whole.k,
              gemv_f16_columns, &whole);
  return true;
}

// ---- B of 8 bits

// The scales or zero points of the columns from this one on, one for each row of B as it lies.
static ln_operand by_column(const ln_tensor *tensor, size_t column) {
  bool varies = tensor->count > 1;
  return (ln_operand){.data = (const float *)tensor->data + (varies ? column : 0),
                      .row_stride = varies};
}

static void expand_int8(const void *context, size_t first, size_t count, float *to) {
  const ln_matmul_job *job = context;
  const ln_factor *b = &job->plan->b;
  size_t k = job->plan->k;
  const ln_stage stages[] = {{.kind = LN_STAGE_SUB, .operand = by_column(job->zeros, first)},
                             {.kind = LN_STAGE_MUL, .operand = by_column(job->scales, first)}};
  ln_convert(to, LN_FLOAT32, b->data + first * k, b->tensor->type, count * k);
  ln_stages_apply((ln_stages){stages, 2},
                  &(ln_tile){.data = to, .row_stride = k, .rows = count, .columns = k});
}

typedef struct {
  const ln_matmul_job *job;
  const ln_gemm *whole;
  size_t width;                          // of a task
  ln_gemv_row rows[MOST_INT8_GEMV_ROWS]; // of A
} gemv_work;

static void gemv_int8_columns(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const gemv_work *s = context;
  const ln_gemm *whole = s->whole;
  const ln_tensor *b = s->job->plan->b.tensor;
  for (size_t column = begin * s->width; begin < end; begin++, column += s->width) {
    size_t count = ln_min(s->width, whole->n - column);
    ln_operand scales = by_column(s->job->scales, column), zeros = by_column(s->job->zeros, column);
    const ln_int8_matrix part = {.bytes = (const uint8_t *)b->data + column * whole->k,
                                 .k = whole->k,
                                 .n = count,
                                 .flip = b->type == LN_INT8 ? 128 : 0,
                                 .zeros = zeros.data,
                                 .zero_step = (size_t)zeros.row_stride};
    for (size_t row = 0; row < whole->m; row++) {
      float *c = whole->c + row * whole->n + column;
      ln_gemv_int8(c, s->rows + row, &part);
      for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) c[i] *= scales.data[i * scales.row_stride];
    }
    ln_stages_apply(whole->epilogue, &(ln_tile){.data = whole->c + column,
                                                .row_stride = whole->n,
                                                .rows = whole->m,
                                                .columns = count,
                                                .column = column});
  }
}

static bool multiply_int8(ln_call *call, const ln_matmul_job *job, const ln_gemm *whole) {
  size_t m = whole->m, k = whole->k, row_size = ln_gemv_int8_row_size(k);
  bool few = m <= MOST_INT8_GEMV_ROWS;
  for (size_t row = 0; few && row < m; row++) {
    few = ln_may_scale_after_sum(whole->a + row * whole->a_stride, k);
  }
  ln_name_kernel(call, few ? "gemv on bytes" : "gemm, expanding B");
  if (!few)
    return ln_multiply_slices(
        &(ln_sliced_matmul){.whole = *whole, .expand = expand_int8, .context = job});

  gemv_work s = {.job = job,
                 .whole = whole,
                 .width = ln_round_up(ln_ceil_div(STREAMED_BYTES, k), LN_GEMM_PANEL)};
  float *prepared = ln_scratch(call, row_size, m * sizeof(float));
  const size_t capacity = ln_residual_capacity(k);
  ln_residual *residuals = ln_scratch(call, m * capacity, sizeof *residuals);
  if (!prepared || !residuals) return false;
  for (size_t row = 0; row < m; row++) {
    s.rows[row].prepared = prepared + row * row_size;
    ln_gemv_int8_prepare_row(s.rows + row, whole->a + row * whole->a_stride, k,
                             residuals + row * capacity);
  }
  ln_parallel(ln_ceil_div(whole->n, s.width), (uint64_t)s.width * k * (m + 1) / 8,
              gemv_int8_columns, &s);
  return true;
}

// ---- Float64 and integers

// Exact for integers if both alpha and beta are 1.
static bool scale_and_add(ln_call *call, const ln_matmul_job *job, ln_tensor *result) {
  ln_tensor *c = job->addend;
  if (!c && job->alpha == 1) return true;
  ln_tensor *addend = c ? ln_temporary(call, result->type, &result->shape) : NULL;
  if (c && !(addend && (c = ln_as_type(call, c, result->type)))) return false;
  if (c) ln_tensor_copy(addend, c);
  uint64_t *sums = result->data;
  const uint64_t *terms = c ? addend->data : NULL;
  for (size_t i = 0; i < result->count; i++) {
    if (c && result->type == LN_INT64 && job->alpha == 1 && job->beta == 1) {
      sums[i] += terms[i];
      continue;
    }
    double sum, term = 0;
    ln_convert(&sum, LN_FLOAT64, sums + i, result->type, 1);
    if (c) ln_convert(&term, LN_FLOAT64, terms + i, result->type, 1);
    sum = job->alpha * sum + (c ? job->beta * term : 0);
    ln_convert(sums + i, result->type, &sum, LN_FLOAT64, 1);
  }
  return true;
}

static bool multiply_64bit(ln_call *call, const ln_matmul_job *job, ln_matmul_plan *p) {
  ln_tensor *result = job->result;
  if (result->type != LN_FLOAT64 && result->type != LN_INT64) {
    ln_tensor *a = ln_as_type(call, p->a.tensor, LN_INT64);
    ln_tensor *b = ln_as_type(call, p->b.tensor, LN_INT64);
    result = ln_temporary(call, LN_INT64, &result->shape);
    if (!a || !b || !result || !ln_matmul_describe(p, a, b, p->b_transposed)) return false;
  }
  for (size_t i = 0; i < p->batch_count; i++) {
    ln_gemm_64bit_run(
        &(ln_gemm_64bit){.type = result->type,
                         .m = p->m,
                         .n = p->n,
                         .k = p->k,
                         .a = p->a.data + 8 * ln_batch_offset(&p->batch, p->a.batch_strides, i),
                         .b = p->b.data + 8 * ln_batch_offset(&p->batch, p->b.batch_strides, i),
                         .a_stride = p->a.row_stride,
                         .b_row_stride = p->b.row_stride,
                         .b_column_stride = p->b.column_stride,
                         .c = (uint64_t *)result->data + i * p->m * p->n,
                         .c_stride = p->n});
  }
  if (!scale_and_add(call, job, result)) return false;
  if (result != job->result)
    ln_convert(job->result->data, job->result->type, result->data, LN_INT64, result->count);
  return true;
}

bool ln_cpu_matmul(ln_call *call, const ln_matmul_job *job) {
  if (!job->result->count) return true;
  ln_matmul_plan gathered = *job->plan, *p = &gathered;
  if (!ln_matmul_gather_rows(call, p)) return false;
  if (job->result->type != LN_FLOAT32) return multiply_64bit(call, job, p);
  const ln_gemm whole = {.m = p->m,
                         .n = p->n,
                         .k = p->k,
                         .a = (const float *)p->a.data,
                         .a_stride = (size_t)p->a.row_stride,
                         .b = (const float *)p->b.data,
                         .c = job->result->data,
                         .c_stride = p->n,
                         .epilogue = {job->chain->stages, job->chain->bound}};
  if (job->scales) return multiply_int8(call, job, &whole);
  if (p->b.tensor->layout == LN_PACKED) {
    if (holds_f16(p->b.tensor)) return multiply_f16(call, whole);
    ln_name_kernel(call, ln_probe_registers(0) == LN_REGISTERS_JOINED ? "gemm, 256-bit" : "gemm");
    return ln_gemm_run(&whole);
  }
  const ln_sliced_matmul sliced = {.whole = whole, .floats = p};
  ln_name_kernel(call, ln_slices_stay_unpacked(&sliced) ? "gemv" : "gemm, packing B");
  return ln_multiply_slices(&sliced);
}
