// The float32 matmul with a B that was not packed at load: an activation, or a weight that stays
// quantised or in float16. Each task brings one slice of B's columns into the cache, as packed
// float32, and multiplies all the rows of A by it. So B is never expanded as a whole.
#ifndef LN_CPU_GEMM_COLUMN_SLICES_H
#define LN_CPU_GEMM_COLUMN_SLICES_H

#include "device/cpu/gemm/kernels/gemm.h"
#include "device/jobs/matmul.h"

// Up to this many rows, packing B costs more than it saves.
enum { LN_MOST_GEMV_ROWS = 3 };

typedef struct {
  ln_gemm whole; // the first matmul of the batch, without its B

  // Either B is floats, in a batch of such matmuls,
  const ln_matmul_plan *floats;
  // or this writes `count` of its columns from `first` on, which is a whole number of panels. It
  // writes them one after another, unless it `packs`.
  void (*expand)(const void *context, size_t first, size_t count, float *to);
  const void *context;
  bool packs;
  unsigned expansion_cost; // as much as multiplying so many more rows
} ln_sliced_matmul;

// Whether B is read where it lies, or is expanded to, without being packed.
bool ln_slices_stay_unpacked(const ln_sliced_matmul *matmul);
// Shares the work between threads. Fails only for lack of memory.
bool ln_multiply_slices(const ln_sliced_matmul *matmul);

#endif
