// Packs B, and drives the float32 microkernels over cache blocks of C. A bias, a residual and a
// clamp are applied in the microkernel's registers. The rest of the epilogue is applied to a few
// rows at a time, while they are in the L1 cache.
#include "device/cpu/gemm/kernels/gemm.h"

#include <assert.h>

#include "core/threads.h"
#include "device/cpu/gemm/kernels/blocking.h"
#include "device/cpu/gemm/kernels/gemm_microkernels.h"
#include "device/cpu/move/kernels/copy.h"
#include "device/cpu/vector/simd.h"

enum {
  PANEL = LN_GEMM_PANEL,
  PACK_DEPTH = 16,          // rows of B read side by side, which the prefetcher can still follow
  EPILOGUE_ELEMENTS = 3072, // stay in the L1 cache between the GEMM and its stages
  RAGGED_ROWS = 8 * LN_GEMM_ROWS,
};

static LN_NOINLINE void pack_rows(float *packed, const float *b, size_t k, size_t rows,
                                  size_t panels, ptrdiff_t k_stride) {
  for (size_t panel = 0; panel < panels; panel++) {
    float *to = packed + panel * PANEL * k;
    for (size_t i = 0; i < rows; i++, to += PANEL) {
      const float *from = b + (ptrdiff_t)i * k_stride + panel * PANEL;
      f32x4_store(to, f32x4_load(from));
      f32x4_store(to + 4, f32x4_load(from + 4));
    }
  }
}

void ln_gemm_pack(float *packed, const float *b, size_t k, size_t n, ptrdiff_t k_stride,
                  ptrdiff_t n_stride) {
  if (!k) return;
  size_t column = 0;
  if (n_stride == 1) {
    for (size_t i = 0; i < k; i += PACK_DEPTH) {
      pack_rows(packed + i * PANEL, b + (ptrdiff_t)i * k_stride, k, ln_min(PACK_DEPTH, k - i),
                n / PANEL, k_stride);
    }
    column = n - n % PANEL;
  }
  for (; column < n; column += PANEL) {
    size_t width = ln_min(PANEL, n - column);
    float *to = packed + column * k;
    const float *from = b + (ptrdiff_t)column * n_stride;
    if (width < PANEL) memset(to, 0, k * PANEL * sizeof *to);
    if (k_stride == 1) {
      ln_transpose_x32(to, PANEL, from, n_stride, width, k);
      continue;
    }
    for (ptrdiff_t i = 0; i < (ptrdiff_t)k; i++) {
      for (ptrdiff_t j = 0; j < (ptrdiff_t)width; j++)
        to[i * PANEL + j] = from[i * k_stride + j * n_stride];
    }
  }
}

// The last panel, if it is partial, is computed whole into a buffer on the stack and copied out.
static void multiply_ragged(const ln_gemm *gemm, const float *a, size_t a_stride,
                            const ln_tile *part) {
  float whole[RAGGED_ROWS * PANEL], biases[PANEL] = {0};
  ln_stages rest = gemm->epilogue;
  ln_gemm_strip strip = {.panels = 1,
                         .k = gemm->k,
                         .b = gemm->b + part->column * gemm->k,
                         .c = whole,
                         .a_stride = a_stride,
                         .c_stride = PANEL,
                         .is_half = part->columns <= PANEL / 2};
  const float *bias = ln_stages_take_row(&rest, LN_STAGE_ADD);
  if (bias) strip.bias = memcpy(biases, bias + part->column, part->columns * sizeof *bias);
  strip.clamps = ln_stages_take_clamp(&rest, &strip.low, &strip.high);
  for (size_t row = 0; row < part->rows; row += RAGGED_ROWS) {
    strip.rows = ln_min(RAGGED_ROWS, part->rows - row);
    strip.a = a + row * a_stride;
    ln_gemm_tiles(&strip);
    ln_stages_apply(rest, &(ln_tile){.data = whole,
                                     .row_stride = PANEL,
                                     .rows = strip.rows,
                                     .columns = part->columns,
                                     .row = part->row + row,
                                     .column = part->column});
    ln_copy_runs(part->data + row * part->row_stride, (ptrdiff_t)(part->row_stride * sizeof *whole),
                 whole, PANEL * sizeof *whole, strip.rows, part->columns * sizeof *whole);
  }
}

// `a` holds the rows of A for this block of C.
static void multiply_block(const ln_gemm *gemm, const float *a, size_t a_stride, ln_tile block) {
  size_t whole = block.columns - block.columns % PANEL;
  if (whole < block.columns) {
    multiply_ragged(gemm, a, a_stride,
                    &(ln_tile){.data = block.data + whole,
                               .row_stride = block.row_stride,
                               .rows = block.rows,
                               .columns = block.columns - whole,
                               .row = block.row,
                               .column = block.column + whole});
  }
  if (!whole) return;

  ln_stages rest = gemm->epilogue;
  ln_gemm_strip strip = {.panels = whole / PANEL,
                         .k = gemm->k,
                         .b = gemm->b + block.column * gemm->k,
                         .a_stride = a_stride,
                         .c_stride = block.row_stride};
  const float *bias = ln_stages_take_row(&rest, LN_STAGE_ADD);
  if (bias) strip.bias = bias + block.column;
  ln_operand residual = ln_stages_take_matrix(&rest, LN_STAGE_ADD);
  strip.clamps = ln_stages_take_clamp(&rest, &strip.low, &strip.high);

  size_t step =
      rest.count ? ln_max(EPILOGUE_ELEMENTS / whole / LN_GEMM_ROWS, 1) * LN_GEMM_ROWS : block.rows;
  for (size_t row = 0; row < block.rows; row += strip.rows) {
    strip.rows = block.rows - row < step + 3 ? block.rows - row : step;
    strip.a = a + row * a_stride;
    strip.c = block.data + row * block.row_stride;
    if (residual.data) strip.residual = ln_operand_at(residual, block.row + row, block.column);
    ln_gemm_tiles(&strip);
    if (rest.count)
      ln_stages_apply(rest, &(ln_tile){.data = strip.c,
                                       .row_stride = block.row_stride,
                                       .rows = strip.rows,
                                       .columns = whole,
                                       .row = block.row + row,
                                       .column = block.column});
  }
}

typedef struct {
  const ln_gemm *gemm;
  ln_blocking blocking;
} gemm_work;

static void multiply_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  const gemm_work *work = context;
  const ln_gemm *gemm = work->gemm;
  ln_blocking blocking = work->blocking;
  for (size_t task = begin; task < end; task++) {
    size_t row = task / blocking.across * blocking.rows,
           column = task % blocking.across * blocking.columns;
    ln_tile block = {.data = gemm->c + row * gemm->c_stride + column,
                     .row_stride = gemm->c_stride,
                     .rows = ln_min(blocking.rows, gemm->m - row),
                     .columns = ln_min(blocking.columns, gemm->n - column),
                     .row = row,
                     .column = column};
    if (!gemm->im2col) {
      multiply_block(gemm, gemm->a + row * gemm->a_stride, gemm->a_stride, block);
      continue;
    }
    float *rows = scratch; // a block's im2col rows
    if (task == begin || !column) {
      ln_im2col_gather(gemm->im2col, gemm->a, sizeof(float), 0, row, block.rows, rows,
                       gemm->k * sizeof(float));
    }
    multiply_block(gemm, rows, gemm->k, block);
  }
}

static ln_blocking choose_blocking(const ln_gemm *gemm, unsigned threads) {
  size_t bytes = gemm->k * sizeof(float);
  return ln_choose_blocking((ln_matmul_size){.m = gemm->m,
                                             .n = gemm->n,
                                             .a_row_bytes = bytes,
                                             .b_column_bytes = bytes,
                                             .tile_rows = LN_GEMM_ROWS,
                                             .threads = threads});
}

void ln_gemm_serial(const ln_gemm *gemm) {
  assert(!gemm->im2col);
  assert(gemm->m <= 1 || gemm->c_stride >= gemm->n);
  if (!gemm->m || !gemm->n) return;
  gemm_work work = {.gemm = gemm, .blocking = choose_blocking(gemm, 1)};
  multiply_blocks(&work, 0, work.blocking.down * work.blocking.across, NULL);
}

bool ln_gemm_run(const ln_gemm *gemm) {
  assert(gemm->m <= 1 || gemm->c_stride >= gemm->n);
  if (!gemm->m || !gemm->n) return true;
  // A few rows are bound by reading B, and cost as much as two.
  uint64_t cost =
      (uint64_t)ln_max(gemm->m, 2) * gemm->n * (gemm->k + 2 * ln_stages_cost(gemm->epilogue)) / 8;
  unsigned threads = ln_threads_for(cost);
  gemm_work work = {.gemm = gemm, .blocking = choose_blocking(gemm, threads)};
  size_t im2col_bytes = 0;
  if (gemm->im2col) {
    work.blocking.rows = ln_min(work.blocking.rows, gemm->m);
    im2col_bytes = ln_size_mul(work.blocking.rows * sizeof(float), ln_max(gemm->k, 1));
  }
  size_t tasks = work.blocking.down * work.blocking.across;
  return ln_parallel_with_scratch(tasks, cost / tasks, multiply_blocks, &work, im2col_bytes);
}
