#include "device/cpu/gemm/column_slices.h"

#include "core/threads.h"

typedef struct {
  const ln_sliced_matmul *product;
  size_t width, across; // a task's columns, and the tasks for one matrix
  size_t packed_size;   // the scratch is a packed slice, and then an expanded one
} slicing;

static void multiply_packed(const slicing *job, ln_gemm *slice, ptrdiff_t k_stride,
                            ptrdiff_t n_stride, float *packed) {
  if (!job->product->packs) ln_gemm_pack(packed, slice->b, slice->k, slice->n, k_stride, n_stride);
  slice->b = packed;
  ln_gemm_serial(slice);
}

static void multiply_unpacked(const ln_gemm *slice, ptrdiff_t k_stride, ptrdiff_t n_stride) {
  if (n_stride == 1 && (slice->n > 1 || k_stride != 1)) {
    ln_gemm_unpacked(slice, (size_t)k_stride);
  } else {
    ln_gemm_unpacked_transposed(slice, (size_t)n_stride);
  }
  if (slice->epilogue.count)
    ln_stages_apply(slice->epilogue, &(ln_tile){.data = slice->c,
                                                .row_stride = slice->c_stride,
                                                .rows = slice->m,
                                                .columns = slice->n});
}

static void multiply_slices(const void *context, size_t begin, size_t end, void *scratch) {
  const slicing *job = context;
  const ln_sliced_matmul *product = job->product;
  const ln_matmul_plan *floats = product->floats;
  const ln_gemm *whole = &product->whole;
  ptrdiff_t k_stride = floats ? floats->b.row_stride : 1;
  ptrdiff_t n_stride = floats ? floats->b.column_stride : (ptrdiff_t)whole->k;
  ln_stage room[LN_MAX_STAGES];
  ln_gemm slice = *whole;
  for (size_t task = begin; task < end; task++) {
    size_t batch = task / job->across, column = task % job->across * job->width;
    slice.n = ln_min(job->width, whole->n - column);
    slice.c = whole->c + batch * whole->m * whole->c_stride + column;
    if (task && whole->epilogue.count)
      slice.epilogue = ln_stages_at(whole->epilogue, batch * whole->m, column, room);
    if (floats) {
      slice.a = whole->a + ln_batch_offset(&floats->batch, floats->a.batch_strides, batch);
      slice.b = (const float *)floats->b.data + (ptrdiff_t)column * n_stride +
                ln_batch_offset(&floats->batch, floats->b.batch_strides, batch);
    } else {
      float *expanded = (float *)scratch + (product->packs ? 0 : job->packed_size);
      product->expand(product->context, column, slice.n, expanded);
      slice.b = expanded;
    }
    if (job->packed_size) {
      multiply_packed(job, &slice, k_stride, n_stride, scratch);
    } else {
      multiply_unpacked(&slice, k_stride, n_stride);
    }
  }
}

bool ln_slices_stay_unpacked(const ln_sliced_matmul *product) {
  if (!product->floats) return product->whole.m <= LN_FEW_ROWS && !product->packs;
  const ln_factor *b = &product->floats->b;
  return product->whole.m <= LN_FEW_ROWS && b->row_stride >= 0 && b->column_stride >= 0 &&
         (b->column_stride == 1 || b->row_stride == 1);
}

bool ln_multiply_slices(const ln_sliced_matmul *product) {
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

  slicing job = {.product = product, .width = ln_min(width, n), .across = ln_ceil_div(n, width)};
  size_t slice_size = ln_max(ln_gemm_packed_size(k, job.width), 1);
  job.packed_size = unpacked ? 0 : slice_size;
  return ln_parallel_with_scratch(batches * job.across, column_cost * job.width, multiply_slices,
                                  &job,
                                  ln_size_mul(slice_size, (!unpacked + expands) * sizeof(float)));
}
