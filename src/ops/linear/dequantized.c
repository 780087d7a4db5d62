// A [..., k] times the transpose of DequantizeLinear(B [n, k]), with B never expanded as a whole.
// The pass that makes this operator has checked all but A; it gives each column a scale and a zero
// point in float32.
#include "core/threads.h"
#include "device/cpu/gemm/gemm.h"
#include "device/cpu/gemm/gemm_bytes.h"
#include "device/cpu/move/convert.h"
#include "ops/linear/product.h"

enum { A, B, SCALES, ZEROS };
enum { FEW_ROWS = 4, SLICE_ELEMENTS = 16 * 1024, STREAMED_ELEMENTS = 256 * 1024 };

typedef struct {
  ln_tensor *const *in;
  const ln_product *product;
  const ln_chain *chain;
  float *result;
  size_t width;                // of a task
  float *rows, sums[FEW_ROWS]; // of A, if they are few
} slice_job;

// A scale or zero point for each of the columns from this one on, lying along the rows of a tile.
static ln_operand by_column(const ln_tensor *tensor, size_t column) {
  size_t step = tensor->count > 1;
  return (ln_operand){(const float *)tensor->data + column * step, 0, step};
}

static void multiply_bytes(const slice_job *job, const ln_gemm *slice, size_t column) {
  const ln_tensor *b = job->in[B];
  uint8_t flip = b->type == LN_INT8 ? 128 : 0;
  ln_operand scales = by_column(job->in[SCALES], column), zeros = by_column(job->in[ZEROS], column);
  for (size_t row = 0; row < slice->m; row++) {
    float *c = slice->c + row * slice->c_stride;
    ln_byte_dots(c, job->rows + row * ln_byte_dots_row_size(slice->k),
                 (const uint8_t *)b->data + column * slice->k, slice->k, slice->n, flip);
    for (size_t i = 0; i < slice->n; i++) {
      c[i] = (c[i] - (zeros.data[i * zeros.step] + (float)flip) * job->sums[row]) *
             scales.data[i * scales.step];
    }
  }
  ln_stages_apply(slice->epilogue, &(ln_tile){slice->c, slice->c_stride, slice->m, slice->n});
}

static void expand_and_multiply(const slice_job *job, ln_gemm *slice, size_t column,
                                float *floats) {
  const ln_tensor *b = job->in[B];
  size_t k = slice->k;
  ln_operand scales = by_column(job->in[SCALES], column), zeros = by_column(job->in[ZEROS], column);
  const ln_stage stages[] = {{LN_STAGE_SUB, .operand = {zeros.data, (ptrdiff_t)zeros.step}},
                             {LN_STAGE_MUL, .operand = {scales.data, (ptrdiff_t)scales.step}}};
  ln_convert(floats, LN_FLOAT32, (const uint8_t *)b->data + column * k, b->type, slice->n * k);
  ln_stages_apply((ln_stages){stages, 2}, &(ln_tile){floats, k, slice->n, k});
  float *packed = floats + job->width * k;
  ln_gemm_pack(packed, floats, k, slice->n, 1, (ptrdiff_t)k);
  slice->b = packed;
  ln_gemm_serial(slice);
}

static void multiply_slices(const void *context, size_t begin, size_t end, void *scratch) {
  const slice_job *job = context;
  const ln_product *p = job->product;
  for (size_t column = begin * job->width; begin < end; begin++, column += job->width) {
    ln_stage room[LN_MAX_STAGES];
    ln_gemm slice = {p->m,
                     ln_min(job->width, p->n - column),
                     p->k,
                     (const float *)p->a.data,
                     (size_t)p->a.row_stride,
                     .c = job->result + column,
                     .c_stride = p->n,
                     .epilogue = ln_chain_stages(job->chain, 0, column, room)};
    if (job->rows) {
      multiply_bytes(job, &slice, column);
    } else {
      expand_and_multiply(job, &slice, column, scratch);
    }
  }
}

static bool matmul_dequantized(ln_call *call) {
  ln_product p;
  if (!ln_product_plan(call, &p, call->in[A], call->in[B], true)) return false;
  ln_chain chain;
  chain.count = chain.bound = 0;
  ln_tensor *result = ln_temporary(call, LN_FLOAT32, &p.result);
  if (!result || !ln_epilogue_bind(call, &chain, result, NULL)) return false;
  bool few = p.m <= FEW_ROWS;
  for (size_t row = 0; few && row < p.m; row++) {
    few = ln_may_factor_zero((const float *)p.a.data + row * (size_t)p.a.row_stride, p.k);
  }
  slice_job job = {
      call->in, &p, &chain, result->data,
      ln_round_up(ln_ceil_div(few ? STREAMED_ELEMENTS : SLICE_ELEMENTS, p.k), LN_GEMM_PANEL)};
  size_t row_size = ln_byte_dots_row_size(p.k);
  job.rows = few ? ln_scratch(call, row_size, p.m * sizeof(float)) : NULL;
  if (few && !job.rows) return false;
  for (size_t row = 0; few && row < p.m; row++) {
    job.sums[row] = ln_byte_dots_prepare(
        job.rows + row * row_size, (const float *)p.a.data + row * (size_t)p.a.row_stride, p.k);
  }
  call->kernel = few ? "gemv on bytes" : "gemm, expanding B";
  size_t scratch_bytes = few ? 0 : ln_size_mul(p.k, 2 * job.width * sizeof(float));
  return ln_parallel_with_scratch(p.m ? ln_ceil_div(p.n, job.width) : 0,
                                  (uint64_t)job.width * p.k * (p.m + 1) / 8, multiply_slices, &job,
                                  scratch_bytes) &&
         ln_epilogue_complete(call, &chain, result);
}

LN_FAMILY(dequantized,
          LN_OP(MatMulDequantized, 1, LN_LATEST, "fqff", matmul_dequantized, .domain = LN_FUSED,
                .flags = LN_TAKES_EPILOGUE, .strided = LN_FIRST_INPUT));
