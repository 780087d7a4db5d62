// Gathers from a block-quantised table on the GPU, dequantising only the elements that are picked.
#include "device/gpu/dispatch.h"
#include "device/jobs/matmul.h"

enum { WORKGROUP_SIZE = 64 };

bool ln_gpu_supports_gather_blocks(const ln_gather_blocks_job *job) {
  if (!job->result->count) return true;
  // A table of packed elements may stand for more of them than an i32 counts.
  return job->table->count && ln_gpu_can_upload(job->table) &&
         (job->rows | job->slice | job->length | job->inner) <= INT32_MAX &&
         ln_gpu_can_bind(&(ln_bindings){.written = {job->result},
                                        .read = {job->indices, job->scales, job->zeros}});
}

// One dispatch for each part of the table that can be bound.
bool ln_gpu_gather_blocks(ln_call *call, const ln_gather_blocks_job *job) {
  (void)call;
  const ln_tensor *table = job->table;
  if (!job->result->count) return true;

  size_t room = ln_gpu.binding_bytes - LN_BINDING_ALIGNMENT;
  for (size_t first = 0; first < table->count; first += ln_min(room, table->count - first)) {
    ln_tensor part = *table;
    part.shape = *LN_SHAPE(ln_min(room, table->count - first));
    ln_tensor_advance(&part, (ptrdiff_t)first);
    ln_dispatch dispatch;
    ln_dispatch_begin(&dispatch, "gather_blocks");
    ln_dispatch_constant(&dispatch, "BITS", job->bits);
    ln_dispatch_constant(&dispatch, "HAS_ZEROS", job->zeros != NULL);
    static const char *const names[] = {"first", "bytes",  "count", "picks",      "rows",
                                        "slice", "length", "inner", "block_size", "zero"};
    const size_t sizes[] = {
        first,      part.shape.dims[0], job->result->count, job->indices->count, job->rows,
        job->slice, job->length,        job->inner,         job->block_size,     job->default_zero};
    for (size_t i = 0; i < LN_COUNT_OF(sizes); i++)
      ln_dispatch_int(&dispatch, names[i], (int64_t)sizes[i]);
    ln_dispatch_bind(&dispatch, "y", job->result, LN_WRITE);
    ln_dispatch_bind(&dispatch, "table", &part, LN_READ);
    ln_dispatch_bind(&dispatch, "indices", job->indices, LN_READ);
    ln_dispatch_bind(&dispatch, "scales", job->scales, LN_READ);
    if (job->zeros) ln_dispatch_bind(&dispatch, "zeros", job->zeros, LN_READ);
    ln_dispatch_check(&dispatch, LN_INDEX_OUT_OF_TABLE, job->rows);
    if (!ln_dispatch_run(&dispatch, ln_ceil_div(job->result->count, WORKGROUP_SIZE))) return false;
  }
  return true;
}
