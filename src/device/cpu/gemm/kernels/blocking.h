// Cache blocking for a matmul: how C is cut into blocks whose columns of B stay in the L2 cache
// while rows of A pass them. Each block is one task for a thread.
#ifndef LN_CPU_GEMM_KERNELS_BLOCKING_H
#define LN_CPU_GEMM_KERNELS_BLOCKING_H

#include "core/memory.h"

// Task t is the block in row t / across and column t % across, so neighbours share rows of A.
typedef struct {
  size_t rows, columns; // of a whole block
  size_t down, across;
} ln_blocking;

typedef struct {
  size_t m, n;
  size_t a_row_bytes, b_column_bytes;
  size_t tile_rows; // a block's rows are a multiple of this, and its columns one of 8
  unsigned threads;
} ln_matmul_size;

ln_blocking ln_choose_blocking(ln_matmul_size size);

#endif
