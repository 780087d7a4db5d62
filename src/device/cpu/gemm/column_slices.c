// Cuts B into slices of columns that fit the cache, and makes each slice a task. With a few rows of
// A the slice is multiplied as it is; with more it is first packed for the GEMM.
#include "device/cpu/gemm/column_slices.h"

#include "core/threads.h"

typedef struct {
  const ln_sliced_matmul *matmul;
  size_t width, across; // a task's columns, and the tasks for one matrix
  size_t packed_size;   // the scratch is a packed slice, and then an expanded one
} slicing;

static void multiply_packed(const slicing *work, ln_gemm *slice, ptrdiff_t k_stride,
                            ptrdiff_t n_stride, float *packed) {
  if (!work->matmul->packs) ln_gemm_pack(packed, slice->b, slice->k, slice->n, k_stride, n_stride);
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
  const slicing *work = context;
  const ln_sliced_matmul *matmul = work->matmul;
  const ln_matmul_plan *floats = matmul->floats;
  const ln_gemm *whole = &matmul->whole;
  ptrdiff_t k_stride = floats ? floats->b.row_stride : 1;
  ptrdiff_t n_stride = floats ? floats->b.column_stride : (ptrdiff_t)whole->k;
  ln_stage buffer[LN_MAX_STAGES];
  ln_gemm slice = *whole;
  for (size_t task = begin; task < end; task++) {
    size_t batch = task / work->across, column = task % work->across * work->width;
    slice.n = ln_min(work->width, whole->n - column);
    slice.c = whole->c + batch * whole->m * whole->c_stride + column;
    if (task && whole->epilogue.count)
      slice.epilogue = ln_stages_at(whole->epilogue, batch * whole->m, column, buffer);
    if (floats) {
      slice.a = whole->a + ln_batch_offset(&floats->batch, floats->a.batch_strides, batch);
      slice.b = (const float *)floats->b.data + (ptrdiff_t)column * n_stride +
                ln_batch_offset(&floats->batch, floats->b.batch_strides, batch);
    } else {
      float *expanded = (float *)scratch + (matmul->packs ? 0 : work->packed_size);
      matmul->expand(matmul->context, column, slice.n, expanded);
      slice.b = expanded;
    }
    if (work->packed_size) {
      multiply_packed(work, &slice, k_stride, n_stride, scratch);
    } else {
      multiply_unpacked(&slice, k_stride, n_stride);
    }
  }
}

bool ln_slices_stay_unpacked(const ln_sliced_matmul *matmul) {
  if (!matmul->floats) return matmul->whole.m <= LN_MOST_GEMV_ROWS && !matmul->packs;
  const ln_factor *b = &matmul->floats->b;
  return matmul->whole.m <= LN_MOST_GEMV_ROWS && b->row_stride >= 0 && b->column_stride >= 0 &&
         (b->column_stride == 1 || b->row_stride == 1);
}

bool ln_multiply_slices(const ln_sliced_matmul *matmul) {
  enum { COPIED = 48 * 1024, EXPANDED = 16 * 1024, COLUMN_STEP = 32, TASKS_PER_THREAD = 2 };
  size_t n = matmul->whole.n, k = matmul->whole.k;
  size_t batches = matmul->floats ? matmul->floats->batch_count : 1;
  bool unpacked = ln_slices_stay_unpacked(matmul), expands = matmul->expand && !matmul->packs;
  uint64_t column_cost = (uint64_t)(matmul->whole.m + 2 + matmul->expansion_cost) * (k + 4) / 8;
  unsigned threads = ln_threads_for(column_cost * n * batches);
  size_t slices = threads > 1 ? ln_ceil_div((size_t)threads * TASKS_PER_THREAD, batches) : 1;
  size_t elements = expands ? EXPANDED : matmul->packs ? 2 * EXPANDED : COPIED;
  size_t widest = unpacked && !expands ? n : ln_max(elements / ln_max(k, 1), 1);
  size_t width =
      ln_round_up(ln_min(widest, ln_ceil_div(n, slices)), expands ? LN_GEMM_PANEL : COLUMN_STEP);

  slicing work = {.matmul = matmul, .width = ln_min(width, n), .across = ln_ceil_div(n, width)};
  size_t slice_size = ln_max(ln_gemm_packed_size(k, work.width), 1);
  work.packed_size = unpacked ? 0 : slice_size;
  return ln_parallel_with_scratch(batches * work.across, column_cost * work.width, multiply_slices,
                                  &work,
                                  ln_size_mul(slice_size, (!unpacked + expands) * sizeof(float)));
}
