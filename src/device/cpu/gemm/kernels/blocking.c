// Chooses block sizes from the bytes in a row of A and a column of B. Blocks are made equal, and
// are then split further until each thread has several.
#include "device/cpu/gemm/kernels/blocking.h"

#include <assert.h>

enum {
  B_BLOCK_BYTES = 128 * 1024,
  STREAMED_B_BYTES = 1024 * 1024, // for one tile of rows, which reads B once and likes long streams
  A_BLOCK_BYTES = 2048 * 1024, // past the L2 cache, as each further block reads B from memory again
  SMALL_A_BLOCK_BYTES = 16 * 1024, // enough when B needs only one block, and fits the L1 cache
  LEAST_TILES = 8,                 // so that a block of B is not fetched for only a few rows
  MOST_ROWS = 192,
  COLUMN_STEP = 32, // whole cache lines of C, and whole tiles of the one-row kernels
  TASKS_PER_THREAD = 4,
};

// The size of the fewest equal parts of at most about `most`, in multiples of `step`.
static size_t even_part(size_t total, size_t most, size_t step) {
  return ln_round_up(ln_ceil_div(total, ln_ceil_div(total, ln_max(most, step))), step);
}

ln_blocking ln_choose_blocking(ln_matmul_size size) {
  assert(size.m && size.n && size.tile_rows);
  size_t b_bytes = size.m <= size.tile_rows ? STREAMED_B_BYTES : B_BLOCK_BYTES;
  size_t columns = even_part(size.n, b_bytes / ln_max(size.b_column_bytes, 1), COLUMN_STEP);
  size_t a_bytes = columns >= size.n ? SMALL_A_BLOCK_BYTES : A_BLOCK_BYTES;
  size_t least = size.tile_rows * (columns >= size.n ? 2 : LEAST_TILES);
  size_t rows = ln_min(ln_max(a_bytes / ln_max(size.a_row_bytes, 1), least), MOST_ROWS);
  rows = even_part(size.m, rows, size.tile_rows);

  size_t wanted = size.threads > 1 ? (size_t)size.threads * TASKS_PER_THREAD : 1;
  size_t down = ln_ceil_div(size.m, rows);
  if (down * ln_ceil_div(size.n, columns) < wanted) {
    columns = even_part(size.n, ln_min(columns, size.n / ln_ceil_div(wanted, down)), COLUMN_STEP);
    size_t share = size.m / ln_ceil_div(wanted, ln_ceil_div(size.n, columns));
    rows = even_part(size.m, ln_min(rows, share), size.tile_rows);
  }
  return (ln_blocking){.rows = rows,
                       .columns = columns,
                       .down = ln_ceil_div(size.m, rows),
                       .across = ln_ceil_div(size.n, columns)};
}
