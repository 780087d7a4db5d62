// Drives the 8-bit microkernels over cache blocks, takes the zero points into account, and
// requantises the results.
//
// The microkernels multiply raw bytes A' and B', where A - a_zero = A' + a_shift and B - b_zero =
// B' + b_shift. So each result is the microkernel's sum, plus b_shift times the sum of the row of
// A', plus a term for the column. All of that is arithmetic modulo 2^32.
#include <assert.h>

#include "core/threads.h"
#include "device/cpu/gemm/kernels/blocking.h"
#include "device/cpu/qgemm/kernels/qgemm_microkernels.h"
#include "device/cpu/vector/simd.h"

enum {
  PANEL = LN_QGEMM_PANEL,
  ROWS = LN_QGEMM_ROWS,
  STRIP_ELEMENTS = 3072,
  FEWEST_ROWS_IN_RUNS = 48,
  SHORTEST_RUN = 3
};

typedef struct {
  const ln_qgemm *qgemm;
  ln_dot_kind kind;
  ln_qgemm_layout layout;
  ln_blocking blocking;
  uint8_t flip; // A' is A xor this, read as uint8 but for LN_DOT_SIGNED
  ln_qgemm_columns *columns;
  ln_stages epilogue; // what `columns` leaves of it
  size_t a_stride, strip_rows;
  // The scratch holds the runs of a block of B if the kernel sums in runs, then a strip of results,
  // and the rows' sums and elements of a block of A'.
  size_t runs_bytes;
} qgemm_work;

// Turns four rows of A into A', in the form that the microkernels read, and returns their sums.
// `may_read_on` says that a vector's worth of memory follows each row.
static LN_NOINLINE void prepare_rows(const qgemm_work *work, uint8_t *to,
                                     const uint8_t *const *rows, bool may_read_on,
                                     uint32_t *row_sums) {
  const bool int16 = work->kind == LN_DOT_INT16;
  const uint8_t to_unsigned = work->kind == LN_DOT_SIGNED ? 0x80 : 0;
  const size_t k = work->qgemm->k;
  const u8x16 zero = {0}, flips = zero + work->flip, offsets = zero + to_unsigned;
  const i16x8 ones = i16x8_splat(1);
  u32x4 sums = (u32x4)i32x4_splat((int32_t)(0 - (uint32_t)ln_round_up(k, 16) * to_unsigned));
  for (size_t i = 0; i < k; i += 16) {
    f32x4 words[ROWS];
    if (i + 16 <= k) {
      LN_EACH (r, ROWS) words[r] = (f32x4)u8x16_load(rows[r] + i);
    } else if (may_read_on) {
      const u8x16 lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
      const i32x4 within = (i32x4)((i8x16)lanes < (int8_t)(k - i));
      LN_EACH (r, ROWS)
        words[r] = f32x4_select(within, (f32x4)u8x16_load(rows[r] + i), (f32x4)flips);
    } else {
      u8x16 last[ROWS] = {flips, flips, flips, flips};
      for (size_t r = 0; r < ROWS; r++) memcpy(&last[r], rows[r] + i, k - i);
      LN_EACH (r, ROWS) words[r] = (f32x4)last[r];
    }
    f32x4_transpose(words);
    u16x8 pairs = {0};
    LN_EACH (j, 4) {
      u8x16 bytes = (u8x16)words[j] ^ flips;
      u16x8 positive = (u16x8)(bytes ^ offsets), even = positive << 8 >> 8, odd = positive >> 8;
      pairs += even + odd;
      u8x16_store(to, int16 ? (u8x16)even : bytes);
      if (int16) u8x16_store(to += 16, (u8x16)odd);
      to += 16;
    }
    sums += (u32x4)i32x4_dot((i16x8)pairs, ones);
  }
  u8x16_store(row_sums, (u8x16)sums);
}

static void prepare_block(const qgemm_work *work, size_t first, size_t count, uint8_t *block,
                          uint32_t *row_sums) {
  const ln_qgemm *q = work->qgemm;
  // im2col rows are gathered a tile further on, so that each is read before it is written over.
  uint8_t *gathered = block + ROWS * work->a_stride;
  if (q->im2col)
    ln_im2col_gather(q->im2col, q->a, 1, (uint8_t)q->a_zero, first, count, gathered,
                     work->a_stride);
  for (size_t row = 0; row < count; row += ROWS) {
    const uint8_t *rows[ROWS];
    for (size_t r = 0; r < ROWS; r++) {
      size_t at = ln_min(row + r, count - 1);
      rows[r] = q->im2col ? gathered + at * work->a_stride
                          : (const uint8_t *)q->a + (first + at) * q->a_stride;
    }
    size_t rows_after = q->m - ln_min(first + row + ROWS, q->m);
    prepare_rows(work, block + row * work->a_stride, rows,
                 q->im2col || rows_after * q->a_stride >= 16, row_sums + row);
  }
}

static LN_NOINLINE void copy_out(const ln_qgemm *q, const ln_tile *tile) {
  for (size_t r = 0; r < tile->rows; r++) {
    const float *from = tile->data + r * tile->row_stride;
    float *to = (float *)q->c + (tile->row + r) * q->c_stride + tile->column;
    for (size_t c = 0; c < tile->columns; c += 4)
      f32x4_store_part(to + c, f32x4_load(from + c), tile->columns - c);
  }
}

// The tile's rows are whole panels long, whatever its columns.
static LN_NOINLINE void requantize(const ln_qgemm *q, const ln_tile *tile) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const int32_t ROUNDER_BITS = 0x4b400000,
                zero = q->c_zero + (q->output == LN_QGEMM_INT8 ? 128 : 0);
  const f32x4 rounder = (f32x4)i32x4_splat(ROUNDER_BITS), limit = f32x4_splat(1024);
  const u32x4 offset = (u32x4)i32x4_splat(zero - ROUNDER_BITS);
  const u8x16 flip = (u8x16){0} + (uint8_t)(q->output == LN_QGEMM_INT8 ? 0x80 : 0);
  for (size_t r = 0; r < tile->rows; r++) {
    const float *from = tile->data + r * tile->row_stride;
    uint8_t *to = (uint8_t *)q->c + (tile->row + r) * q->c_stride + tile->column;
    for (size_t c = 0; c < tile->columns; c += PANEL) {
      i32x4 halves[2];
      LN_EACH (v, 2) {
        halves[v] =
            (i32x4)((u32x4)(f32x4_clamp(f32x4_load(from + c + 4 * v), -limit, limit) + rounder) +
                    offset);
      }
      i16x8 words = i16x8_narrow(halves[0], halves[1]);
      u8x16 bytes = u8x16_narrow(words, words) ^ flip;
      if (c + PANEL <= tile->columns) {
        memcpy(to + c, &bytes, PANEL);
      } else {
        memcpy(to + c, &(u8x16[]){bytes}, tile->columns - c);
      }
    }
  }
}

static const ln_qgemm_run_start *runs_of_block(const qgemm_work *work, size_t column,
                                               size_t columns, void *scratch) {
  if (!work->runs_bytes) return NULL;
  ln_qgemm_run_start *runs = scratch;
  size_t *held = ln_scratch_note(scratch); // 1 + the column of the runs there
  const int8_t *b = work->qgemm->b;
  size_t depth = work->layout.depth;
  for (size_t at = 0; *held != column + 1 && at < columns; at += PANEL) {
    ln_qgemm_find_runs(runs + at / PANEL * ln_qgemm_most_runs(depth),
                       b + work->layout.panels + (column + at) * depth, depth,
                       ((const ln_qgemm_header *)b)->run_groups);
  }
  *held = column + 1;
  return runs;
}

static void multiply_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  const qgemm_work *work = context;
  const ln_qgemm *q = work->qgemm;
  const char *b = q->b;
  ln_blocking blocking = work->blocking;
  float *strip = (float *)((char *)scratch + work->runs_bytes);
  uint32_t *row_sums = (uint32_t *)strip + work->strip_rows * blocking.columns;
  uint8_t *block = (uint8_t *)(row_sums + blocking.rows);
  bool narrow = q->output >= LN_QGEMM_UINT8;

  for (size_t task = begin; task < end; task++) {
    size_t first = task / blocking.across * blocking.rows,
           column = task % blocking.across * blocking.columns;
    size_t rows = ln_min(blocking.rows, q->m - first),
           columns = ln_min(blocking.columns, q->n - column);
    if (task == begin || !column) prepare_block(work, first, rows, block, row_sums);
    const ln_qgemm_run_start *runs = runs_of_block(work, column, columns, scratch);
    const bool in_place = !narrow && columns % PANEL == 0;
    for (size_t row = 0; row < rows; row += work->strip_rows) {
      ln_tile tile = {.data = strip,
                      .row_stride = blocking.columns,
                      .rows = ln_min(work->strip_rows, rows - row),
                      .columns = columns,
                      .row = first + row,
                      .column = column};
      if (in_place) {
        tile.data = (float *)q->c + tile.row * q->c_stride + column;
        tile.row_stride = q->c_stride;
      }
      ln_qgemm_tiles(&(ln_qgemm_strip){
          .kind = work->kind,
          .rows = tile.rows,
          .panels = ln_ceil_div(columns, PANEL),
          .depth = work->layout.depth,
          .a = block + row * work->a_stride,
          .a_stride = work->a_stride,
          .b = (const int8_t *)b + work->layout.panels + column * work->layout.depth,
          .excess_ends = (const uint32_t *)(b + work->layout.excess_ends) + column / PANEL,
          .excess = (const ln_qgemm_excess *)(b + work->layout.excess),
          .row_sums = row_sums + row,
          .columns = work->columns + column / PANEL,
          .to_float = q->output != LN_QGEMM_INT32,
          .c = tile.data,
          .c_stride = tile.row_stride,
          .runs = runs});
      ln_stages_apply(work->epilogue, &tile);
      if (!in_place) (narrow ? requantize : copy_out)(q, &tile);
    }
  }
}

static int32_t b_zero_at(const ln_qgemm *q, size_t column) {
  uint8_t byte = q->b_zeros ? ((const uint8_t *)q->b_zeros)[column * q->b_zero_step] : 0;
  return q->b_signed ? (int8_t)byte : byte - 128; // as the packed weights were
}

// The operand of the first stage if it is of this kind and the same for every row, or else one that
// changes nothing.
static ln_operand take_row(ln_stages *stages, ln_stage_kind kind, const float *neutral) {
  if (!stages->count || stages->stages->kind != kind || stages->stages->operand.row_stride)
    return (ln_operand){neutral};
  stages->count--;
  return stages->stages++->operand;
}

LN_INLINE f32x4 four_columns(ln_operand row, size_t column, size_t count) {
  return row.step ? f32x4_load_part(row.data + column, count) : f32x4_splat(*row.data);
}

static LN_NOINLINE void fill_columns(qgemm_work *work) {
  static const float ONE = 1, MINUS_ZERO = -0.0F;
  const ln_qgemm *q = work->qgemm;
  if (q->output != LN_QGEMM_INT32) work->epilogue = q->epilogue;
  const ln_operand scales = take_row(&work->epilogue, LN_STAGE_MUL, &ONE);
  const ln_operand biases = take_row(&work->epilogue, LN_STAGE_ADD, &MINUS_ZERO);
  const int32_t *column_sums = (const int32_t *)((const char *)q->b + work->layout.column_sums);
  int32_t centre = ((const ln_qgemm_header *)q->b)->centre;
  uint32_t a_shift = (uint32_t)((work->flip ? q->a_signed ? -128 : 128 : 0) - q->a_zero);
  u32x4 shifts = (u32x4)i32x4_splat(centre - b_zero_at(q, 0));
  work->columns[(q->n - 1) / PANEL] = (ln_qgemm_columns){0};
  for (size_t c = 0; c < q->n; c += 4) {
    size_t count = ln_min(4, q->n - c), half = c / 4 % 2;
    if (q->b_zero_step) {
      LN_EACH (i, 4) shifts[i] = (uint32_t)(centre - b_zero_at(q, c + ln_min(i, count - 1)));
    }
    u32x4 terms = a_shift * ((u32x4)i32x4_load(column_sums + c) + (uint32_t)q->k * shifts);
    if (q->bias) terms += (u32x4)f32x4_load_part((const float *)q->bias + c, count);
    ln_qgemm_columns *panel = work->columns + c / PANEL;
    panel->terms[half] = terms;
    panel->shifts[half] = shifts;
    panel->scales[half] = four_columns(scales, c, count);
    panel->biases[half] = four_columns(biases, c, count);
  }
}

bool ln_qgemm_run(const ln_qgemm *q) {
  assert(q->b_zero_step <= 1);
  assert(q->m <= 1 || q->c_stride >= q->n);
  if (!q->m || !q->n) return true;
  qgemm_work work = {.qgemm = q,
                     .kind = (ln_dot_kind)((const ln_qgemm_header *)q->b)->kind,
                     .layout = ln_qgemm_layout_of(q->k, q->n)};
  work.flip = q->a_signed != (work.kind == LN_DOT_SIGNED) ? 0x80 : 0;
  work.a_stride = ln_round_up(q->k, 16) * (work.kind == LN_DOT_INT16 ? 2 : 1);
  uint64_t cost = (uint64_t)q->m * q->n * (q->k + 4 * ln_stages_cost(q->epilogue) + 16) / 16;
  unsigned threads = ln_threads_for(cost);
  work.blocking = ln_choose_blocking((ln_matmul_size){.m = q->m,
                                                      .n = q->n,
                                                      .a_row_bytes = work.a_stride,
                                                      .b_column_bytes = work.layout.depth,
                                                      .tile_rows = ROWS,
                                                      .threads = threads});
  work.blocking.rows = ln_min(work.blocking.rows, ln_round_up(q->m, ROWS));
  work.strip_rows =
      ln_min(ln_max(STRIP_ELEMENTS / work.blocking.columns / ROWS, 1) * ROWS, work.blocking.rows);
  size_t scratch_bytes = ln_size_add(
      ln_size_mul(work.blocking.rows + ROWS, ln_size_add(work.a_stride, sizeof(uint32_t))),
      work.strip_rows * work.blocking.columns * sizeof(int32_t) + 64);

  size_t tasks = work.blocking.down * work.blocking.across;
  work.columns = ln_alloc(ln_ceil_div(q->n, PANEL), sizeof *work.columns);
  if (!work.columns) return false;
  bool in_runs =
      q->m >= FEWEST_ROWS_IN_RUNS && ((const ln_qgemm_header *)q->b)->run_groups >= SHORTEST_RUN;
  if (in_runs) {
    size_t runs = ln_size_mul(work.blocking.columns / PANEL, ln_qgemm_most_runs(work.layout.depth));
    work.runs_bytes = ln_size_add(ln_size_mul(runs, sizeof(ln_qgemm_run_start)), 15) & ~(size_t)15;
  }
  fill_columns(&work);
  bool done = ln_parallel_with_scratch(tasks, cost / tasks, multiply_blocks, &work,
                                       ln_size_add(work.runs_bytes, scratch_bytes));
  ln_free(work.columns);
  return done;
}
