// For any shader that includes matmul_tiles.wgsl or matmul_rows.wgsl, of shaders/matmul.
#ifndef LN_GPU_MATMUL_H
#define LN_GPU_MATMUL_H

#include "device/gpu/dispatch.h"
#include "device/jobs/matmul.h"

// The workgroup memory of a tile that takes long steps along k. Where ln_tuning allows less, steps
// are shorter.
enum { LN_DEEP_SLAB_BYTES = 9 * 1024 };

// Chooses the tiles for a batch of matmuls [m, k] by [k, n], declares `u.batches`, `u.m`, `u.n`
// and `u.k`, and runs the dispatch. The caller sets B_ALONG_K if that is how B lies.
bool ln_dispatch_tiles(ln_dispatch *dispatch, size_t batches, size_t m, size_t n, size_t k);
// The same for few rows. `unit` is how much of k a lane takes at a time.
bool ln_dispatch_rows(ln_dispatch *dispatch, size_t batches, size_t m, size_t n, size_t k,
                      size_t unit, bool along_k);

// Whether the batch axes of a matmul fit in a walk, beside the two of its matrices.
static inline bool ln_gpu_can_batch(const ln_matmul_plan *plan) {
  return plan->batch_count == 1 || ln_long_axis_count(&plan->batch) <= LN_WALK_RANK - 2;
}

#endif
