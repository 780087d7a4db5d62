// With A' and B' the numbers that the microkernel multiplies, A - a_zero = A' + a_shift and
// B - b_zero = B' + b_shift. So each result is the microkernel's sum, plus b_shift times the sum of
// the row of A', plus a term for the column. All of it is arithmetic modulo 2^32.
#include "core/threads.h"
#include "kernels/blocking.h"
#include "kernels/qgemm_tile.h"
#include "kernels/simd.h"

enum { PANEL = LN_QGEMM_PANEL, STRIP_ELEMENTS = 3072 };

typedef struct {
  const ln_qgemm *qgemm;
  ln_dot_kind kind;
  ln_qgemm_layout layout;
  ln_blocking blocking;
  uint8_t flip; // A' is A xor this, read as uint8 but for LN_DOT_SIGNED
  uint32_t *column_terms, *b_shifts;
  size_t a_stride, strip_rows;
  char *scratch; // for each thread: a block of A', its rows' sums, and a strip of sums
  size_t scratch_size;
} qgemm_job;

// Turns `k` bytes of A into a row of A' and returns its sum. `from` may be the second half of `to`,
// or all of it unless the row is widened.
static LN_NOINLINE uint32_t prepare_row(const qgemm_job *job, uint8_t *to, const uint8_t *from,
                                        size_t k) {
  const bool wide = job->kind == LN_DOT_WIDE;
  const uint8_t flip = job->flip, to_unsigned = job->kind == LN_DOT_SIGNED ? 0x80 : 0;
  const i16x8 ones = i16x8_splat(1);
  const u8x16 zero = {0}, flips = zero + flip, offsets = zero + to_unsigned;
  i32x4 sums = {0};
  size_t i = 0;
  for (; i + 16 <= k; i += 16) {
    u8x16 bytes = u8x16_load(from + i) ^ flips, positive = bytes ^ offsets;
    i16x8 low =
        (i16x8)LN_SHUFFLE(positive, zero, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    i16x8 high = (i16x8)LN_SHUFFLE(positive, zero, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14,
                                   30, 15, 31);
    sums = (i32x4)((u32x4)sums + (u32x4)i32x4_dot(low + high, ones));
    u8x16_store(wide ? to + 2 * i : to + i, wide ? (u8x16)low : bytes);
    if (wide) u8x16_store(to + 2 * i + 16, (u8x16)high);
  }
  uint32_t sum = (uint32_t)sums[0] + (uint32_t)sums[1] + (uint32_t)sums[2] + (uint32_t)sums[3];
  for (; i < job->layout.depth; i++) {
    uint8_t byte = i < k ? from[i] ^ flip : 0;
    sum += i < k ? byte ^ to_unsigned : 0;
    if (wide) {
      ((uint16_t *)to)[i] = byte;
    } else {
      to[i] = byte;
    }
  }
  return sum - (uint32_t)k * to_unsigned;
}

static void prepare_block(const qgemm_job *job, size_t first, size_t rows, uint8_t *block,
                          uint32_t *row_sums) {
  const ln_qgemm *q = job->qgemm;
  uint8_t *gathered = block + (job->kind == LN_DOT_WIDE ? job->layout.depth : 0);
  if (q->patches)
    ln_patches_gather(q->patches, q->a, 1, (uint8_t)q->a_zero, first, rows, gathered,
                      job->a_stride);
  for (size_t r = 0; r < rows; r++) {
    const uint8_t *from = q->patches ? gathered + r * job->a_stride
                                     : (const uint8_t *)q->a + (first + r) * q->a_stride;
    row_sums[r] = prepare_row(job, block + r * job->a_stride, from, q->k);
  }
}

// Completes a strip of sums into `target`, which may be the strip itself.
static LN_NOINLINE void correct_sums(const qgemm_job *job, const int32_t *sums,
                                     const uint32_t *row_sums, const ln_tile *target) {
  const uint32_t *terms = job->column_terms + target->column,
                 *shifts = job->b_shifts + target->column;
  const bool to_float = job->qgemm->output != LN_QGEMM_INT32;
  const size_t columns = target->columns;
  for (size_t r = 0; r < target->rows; r++, sums += job->blocking.columns) {
    u32x4 row_sum = (u32x4)i32x4_splat((int32_t)row_sums[r]);
    float *to = target->data + r * target->row_stride;
    for (size_t c = 0; c < columns; c += 4) {
      i32x4 sum = (i32x4)((u32x4)i32x4_load(sums + c) + (u32x4)u8x16_load(terms + c) +
                          row_sum * (u32x4)u8x16_load(shifts + c));
      f32x4 result = to_float ? f32x4_from_i32(sum) : (f32x4)sum;
      if (c + 4 <= columns) {
        f32x4_store(to + c, result);
      } else {
        memcpy(to + c, &(f32x4[]){result}, (columns - c) * sizeof(float));
      }
    }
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
      LN_UNROLL for (size_t v = 0; v < 2; v++) {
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

static void multiply_blocks(const void *context, size_t begin, size_t end, unsigned thread) {
  const qgemm_job *job = context;
  const ln_qgemm *q = job->qgemm;
  const char *b = q->b;
  ln_blocking blocking = job->blocking;
  int32_t *sums = (int32_t *)(job->scratch + thread * job->scratch_size);
  uint32_t *row_sums = (uint32_t *)sums + job->strip_rows * blocking.columns;
  uint8_t *block = (uint8_t *)(row_sums + blocking.rows);
  bool narrow = q->output >= LN_QGEMM_UINT8;

  for (size_t task = begin; task < end; task++) {
    size_t first = task / blocking.across * blocking.rows,
           column = task % blocking.across * blocking.columns;
    size_t rows = ln_min(blocking.rows, q->m - first),
           columns = ln_min(blocking.columns, q->n - column);
    if (task == begin || !column) prepare_block(job, first, rows, block, row_sums);
    for (size_t row = 0; row < rows; row += job->strip_rows) {
      ln_tile tile = {(float *)sums, blocking.columns, ln_min(job->strip_rows, rows - row),
                      columns,       first + row,      column};
      ln_qgemm_tiles(&(ln_qgemm_strip){
          job->kind, tile.rows, ln_ceil_div(columns, PANEL), job->layout.depth,
          block + row * job->a_stride, job->a_stride,
          (const int8_t *)b + job->layout.panels + column * job->layout.depth,
          (const uint32_t *)(b + job->layout.spill_ends) + column / PANEL,
          (const ln_qgemm_spill *)(b + job->layout.spills), sums, blocking.columns});
      if (!narrow) {
        tile.data = (float *)q->c + tile.row * q->c_stride + column;
        tile.row_stride = q->c_stride;
      }
      correct_sums(job, sums, row_sums + row, &tile);
      if (q->output != LN_QGEMM_INT32) ln_stages_apply(q->epilogue, &tile);
      if (narrow) requantize(q, &tile);
    }
  }
}

static int32_t b_zero_at(const ln_qgemm *q, size_t column) {
  uint8_t byte = q->b_zeros ? ((const uint8_t *)q->b_zeros)[column * q->b_zero_step] : 0;
  return q->b_signed ? (int8_t)byte : byte - 128; // as the packed weights were
}

static LN_NOINLINE void fill_column_terms(const qgemm_job *job) {
  const ln_qgemm *q = job->qgemm;
  const int32_t *column_sums = (const int32_t *)((const char *)q->b + job->layout.column_sums);
  int32_t centre = ((const ln_qgemm_header *)q->b)->centre;
  uint32_t a_shift = (uint32_t)((job->flip ? q->a_signed ? -128 : 128 : 0) - q->a_zero);
  u32x4 shifts = (u32x4)i32x4_splat(centre - b_zero_at(q, 0));
  for (size_t c = 0; c < q->n; c += 4) {
    for (size_t i = 0; q->b_zero_step && i < ln_min(4, q->n - c); i++)
      shifts[i] = (uint32_t)(centre - b_zero_at(q, c + i));
    u8x16_store(job->b_shifts + c, (u8x16)shifts);
    u8x16_store(job->column_terms + c,
                (u8x16)(a_shift * ((u32x4)i32x4_load(column_sums + c) + (uint32_t)q->k * shifts)));
  }
  for (size_t c = 0; q->bias && c < q->n; c++) job->column_terms[c] += (uint32_t)q->bias[c];
}

bool ln_qgemm_run(const ln_qgemm *q) {
  if (!q->m || !q->n) return true;
  qgemm_job job = {q, (ln_dot_kind)((const ln_qgemm_header *)q->b)->kind,
                   ln_qgemm_layout_of(q->k, q->n)};
  job.flip = q->a_signed != (job.kind == LN_DOT_SIGNED) ? 0x80 : 0;
  job.a_stride = job.layout.depth * (job.kind == LN_DOT_WIDE ? 2 : 1);
  uint64_t cost = (uint64_t)q->m * q->n * (q->k + 4 * ln_stages_cost(q->epilogue) + 16) / 16;
  unsigned threads = ln_threads_for(cost);
  job.blocking = ln_choose_blocking(
      (ln_product_size){q->m, q->n, job.a_stride, job.layout.depth, LN_QGEMM_ROWS, threads});
  job.blocking.rows = ln_min(job.blocking.rows, q->m);
  job.strip_rows =
      ln_min(ln_max(STRIP_ELEMENTS / job.blocking.columns / LN_QGEMM_ROWS, 1) * LN_QGEMM_ROWS,
             job.blocking.rows);
  job.scratch_size =
      ln_size_add(ln_size_mul(job.blocking.rows, ln_size_add(job.a_stride, sizeof(uint32_t))),
                  job.strip_rows * job.blocking.columns * sizeof(int32_t) + 64);

  size_t columns = ln_round_up(q->n, 4), tasks = job.blocking.down * job.blocking.across;
  job.column_terms = ln_alloc(columns, 2 * sizeof(uint32_t));
  job.scratch = ln_alloc(threads, job.scratch_size);
  bool allocated = job.column_terms && job.scratch;
  if (allocated) {
    job.b_shifts = job.column_terms + columns;
    fill_column_terms(&job);
    ln_parallel(tasks, cost / tasks, multiply_blocks, &job);
  }
  ln_free(job.scratch);
  ln_free(job.column_terms);
  return allocated;
}
