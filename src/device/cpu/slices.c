#include "device/cpu/slices.h"

#include "core/threads.h"

typedef struct {
  const ln_sliced_product *product;
  size_t width, across; // a task's columns, and the tasks for one matrix
  size_t packed_size;   // the scratch is a packed slice, and then an expanded one
} slicing;

static void multiply_slice(const slicing *job, size_t batch, size_t column, float *scratch) {
  const ln_sliced_product *product = job->product;
  const ln_product *floats = product->floats;
  ln_stage room[LN_MAX_STAGES];
  ln_gemm gemm = product->whole;
  gemm.n = ln_min(job->width, gemm.n - column);
  gemm.c += batch * gemm.m * gemm.c_stride + column;
  if (batch || column) gemm.epilogue = ln_stages_at(gemm.epilogue, batch * gemm.m, column, room);

  ptrdiff_t k_stride = 1, n_stride = (ptrdiff_t)gemm.k;
  if (floats) {
    k_stride = floats->b.row_stride;
    n_stride = floats->b.column_stride;
    gemm.a += ln_batch_offset(&floats->batch, floats->a.batch_strides, batch);
    gemm.b = (const float *)floats->b.data + (ptrdiff_t)column * n_stride +
             ln_batch_offset(&floats->batch, floats->b.batch_strides, batch);
  } else {
    float *expanded = product->packs ? scratch : scratch + job->packed_size;
    product->expand(product->context, column, gemm.n, expanded);
    gemm.b = expanded;
  }

  if (job->packed_size) {
    if (!product->packs) ln_gemm_pack(scratch, gemm.b, gemm.k, gemm.n, k_stride, n_stride);
    gemm.b = scratch;
    ln_gemm_serial(&gemm);
    return;
  }
  if (n_stride == 1 && (gemm.n > 1 || k_stride != 1)) {
    ln_gemm_unpacked(&gemm, (size_t)k_stride);
  } else {
    ln_gemm_unpacked_transposed(&gemm, (size_t)n_stride);
  }
  ln_stages_apply(gemm.epilogue, &(ln_tile){gemm.c, gemm.c_stride, gemm.m, gemm.n});
}

static void multiply_slices(const void *context, size_t begin, size_t end, void *scratch) {
  const slicing *job = context;
  for (size_t task = begin; task < end; task++) {
    multiply_slice(job, task / job->across, task % job->across * job->width, scratch);
  }
}

bool ln_slices_stay_unpacked(const ln_sliced_product *product) {
  if (!product->floats) return product->whole.m <= LN_FEW_ROWS && !product->packs;
  const ln_factor *b = &product->floats->b;
  return product->whole.m <= LN_FEW_ROWS && b->row_stride >= 0 && b->column_stride >= 0 &&
         (b->column_stride == 1 || b->row_stride == 1);
}

bool ln_multiply_slices(const ln_sliced_product *product) {
  enum { COPIED = 48 * 1024, EXPANDED = 16 * 1024, COLUMN_STEP = 32, TASKS_PER_THREAD = 2 };
  size_t n = product->whole.n, k = product->whole.k;
  size_t batches = product->floats ? product->floats->batch_count : 1;
  bool unpacked = ln_slices_stay_unpacked(product), expands = product->expand && !product->packs;
  uint64_t column_cost = (uint64_t)(product->whole.m + 2 + product->expansion_cost) * (k + 4) / 8;
  unsigned threads = ln_threads_for(column_cost * n * batches);
  size_t slices = threads > 1 ? ln_ceil_div((size_t)threads * TASKS_PER_THREAD, batches) : 1;
  size_t elements = expands ? EXPANDED : product->packs ? 2 * EXPANDED : COPIED;
  size_t widest = unpacked && !expands ? n : ln_max(elements / ln_max(k, 1), 1);
  size_t width =
      ln_round_up(ln_min(widest, ln_ceil_div(n, slices)), expands ? LN_GEMM_PANEL : COLUMN_STEP);

  slicing job = {product, ln_min(width, n), ln_ceil_div(n, width)};
  size_t slice_size = ln_max(ln_gemm_packed_size(k, job.width), 1);
  job.packed_size = unpacked ? 0 : slice_size;
  return ln_parallel_with_scratch(batches * job.across, column_cost * job.width, multiply_slices,
                                  &job,
                                  ln_size_mul(slice_size, (!unpacked + expands) * sizeof(float)));
}
