// The general strided copy. It sorts the axes into the target's memory order, merges those that are
// contiguous in both arrays, and copies two axes at a time in blocks that fit the L1 cache. A block
// is copied as runs of bytes, as 4x4 vector transposes, or element by element.
#include "device/cpu/move/kernels/copy.h"

#include <assert.h>

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/vector/simd.h"

enum { TRANSPOSE_WIDTH = 64, BLOCK_BYTES = 32 * 1024, LONG_RUN = 1024 };

// Strides count bytes.
typedef struct {
  size_t size;
  ptrdiff_t to, from;
} axis;

typedef struct {
  char *to;
  const char *from;
  size_t element_size;
  axis outer[LN_MAX_RANK], rows, columns;
  size_t outer_rank;
  size_t block_rows, block_columns;
} copy_work;

// Runs of more than PIECES - 1 pieces and at most PIECES. The last may overlap the one before.
LN_INLINE void copy_short_runs(const size_t PIECES, const size_t SIZE, char *to, const char *from,
                               axis runs, size_t bytes) {
  for (ptrdiff_t i = 0; i < (ptrdiff_t)runs.size; i++) {
    LN_EACH (piece, PIECES) {
      ptrdiff_t at = (ptrdiff_t)(piece + 1 < PIECES ? piece * SIZE : bytes - SIZE);
      memcpy(to + i * runs.to + at, from + i * runs.from + at, SIZE);
    }
  }
}

LN_NOINLINE void ln_copy_runs(void *to, ptrdiff_t to_step, const void *from, ptrdiff_t from_step,
                              size_t count, size_t bytes) {
  const axis runs = {.size = count, .to = to_step, .from = from_step};
  if (bytes < 4 || bytes > LONG_RUN) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
      memcpy((char *)to + i * to_step, (const char *)from + i * from_step, bytes);
  } else if (bytes <= 8) {
    copy_short_runs(2, 4, to, from, runs, bytes);
  } else if (bytes < 16) {
    copy_short_runs(2, 8, to, from, runs, bytes);
  } else if (bytes <= 32) {
    copy_short_runs(2, 16, to, from, runs, bytes);
  } else if (bytes <= 48) {
    copy_short_runs(3, 16, to, from, runs, bytes);
  } else {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
      char *target = (char *)to + i * to_step;
      const char *source = (const char *)from + i * from_step;
      for (size_t at = 0; at < bytes - 32; at += 32) {
        LN_EACH (v, 2) u8x16_store(target + at + 16 * v, u8x16_load(source + at + 16 * v));
      }
      LN_EACH (v, 2)
        u8x16_store(target + bytes - 32 + 16 * v, u8x16_load(source + bytes - 32 + 16 * v));
    }
  }
}

// Three planes into one, as a colour image's are for a convolution. Returns how many pixels it did.
LN_INLINE size_t interleave_three(float *to, const float *from, ptrdiff_t from_stride,
                                  size_t count) {
  size_t done = 0;
  for (; done + 4 <= count; done += 4, to += 12) {
    f32x4 a = f32x4_load(from + done), b = f32x4_load(from + from_stride + done),
          c = f32x4_load(from + 2 * from_stride + done);
    f32x4 pixels[4] = {a, b, c, c};
    f32x4_transpose(pixels);
    LN_EACH (i, 3) f32x4_store(to + 3 * i, pixels[i]);
    f32x4_store_part(to + 9, pixels[3], 3);
  }
  return done;
}

LN_NOINLINE void ln_transpose_x32(void *to, ptrdiff_t to_stride, const void *from,
                                  ptrdiff_t from_stride, size_t rows, size_t columns) {
  size_t whole_rows = rows & ~(size_t)3;
  size_t column =
      rows == 3 && to_stride == 3 ? interleave_three(to, from, from_stride, columns) : 0;
  for (; column < columns; column += 4) {
    const float *source = (const float *)from + column;
    float *target = (float *)to + (ptrdiff_t)column * to_stride;
    size_t width = ln_min(4, columns - column), row = 0;
    for (; width == 4 && row < whole_rows; row += 4) {
      f32x4 block[4];
      LN_UNROLL for (ptrdiff_t i = 0; i < 4; i++) {
        block[i] = f32x4_load(source + ((ptrdiff_t)row + i) * from_stride);
      }
      f32x4_transpose(block);
      LN_UNROLL for (ptrdiff_t i = 0; i < 4; i++)
          f32x4_store(target + i * to_stride + row, block[i]);
    }
    for (ptrdiff_t rest = (ptrdiff_t)row; rest < (ptrdiff_t)rows; rest++) {
      for (ptrdiff_t i = 0; i < (ptrdiff_t)width; i++) {
        memcpy(target + i * to_stride + rest, source + rest * from_stride + i, 4);
      }
    }
  }
}

LN_INLINE void copy_each(char *to, const char *from, axis along, size_t element_size) {
  for (ptrdiff_t i = 0; i < (ptrdiff_t)along.size; i++) {
    memcpy(to + i * along.to, from + i * along.from, element_size);
  }
}

// Four or more words. The loads stay within them, and the last vector may overlap the one before.
LN_INLINE void copy_every_other(float *to, const float *from, size_t count) {
  for (size_t i = 0; i < count; i += 4) {
    size_t at = ln_min(i, count - 4);
    f32x4 early = f32x4_load(from + 2 * at), late = f32x4_load(from + 2 * at + 3);
    f32x4_store(to + at, LN_SHUFFLE(early, late, 0, 2, 5, 7));
  }
}

static LN_NOINLINE void copy_row(char *to, const char *from, const axis *along, size_t size) {
  size_t bytes = along->size * size;
  if (along->to == (ptrdiff_t)size && along->from == along->to) {
    memcpy(to, from, bytes);
  } else if (along->to == (ptrdiff_t)size && along->from == 0 && bytes >= 64) {
    u8x16 pattern;
    for (size_t i = 0; i < 16; i += size) memcpy((char *)&pattern + i, from, size);
    if (bytes > LONG_RUN && !memcmp(&pattern, (char *)&pattern + 1, sizeof pattern - 1)) {
      memset(to, *from, bytes);
      return;
    }
    for (size_t i = 0; i < bytes - 16; i += 16) u8x16_store(to + i, pattern);
    u8x16_store(to + bytes - 16, pattern);
  } else if (size == 4 && along->to == 4 && along->from == 8 && bytes >= 16) {
    copy_every_other((float *)to, (const float *)from, along->size);
  } else {
    switch (size) {
      case 1: copy_each(to, from, *along, 1); break;
      case 2: copy_each(to, from, *along, 2); break;
      case 4: copy_each(to, from, *along, 4); break;
      case 8: copy_each(to, from, *along, 8); break;
      default: copy_each(to, from, *along, 16);
    }
  }
}

static void copy_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const copy_work *work = context;
  size_t across = ln_ceil_div(work->columns.size, work->block_columns);
  size_t down = ln_ceil_div(work->rows.size, work->block_rows);
  for (size_t block = begin; block < end; block++) {
    ptrdiff_t column = (ptrdiff_t)(block % across * work->block_columns);
    ptrdiff_t row = (ptrdiff_t)(block / across % down * work->block_rows);
    char *to = work->to + row * work->rows.to + column * work->columns.to;
    const char *from = work->from + row * work->rows.from + column * work->columns.from;
    for (size_t i = work->outer_rank, rest = block / across / down; i--;
         rest /= work->outer[i].size) {
      to += (ptrdiff_t)(rest % work->outer[i].size) * work->outer[i].to;
      from += (ptrdiff_t)(rest % work->outer[i].size) * work->outer[i].from;
    }
    axis rows = work->rows, columns = work->columns;
    rows.size = ln_min(work->block_rows, rows.size - (size_t)row);
    columns.size = ln_min(work->block_columns, columns.size - (size_t)column);
    if (work->element_size == 4 && columns.to == 4 && rows.from == 4) {
      ln_transpose_x32(to, rows.to / 4, from, columns.from / 4, columns.size, rows.size);
      continue;
    }
    if (columns.to == (ptrdiff_t)work->element_size && columns.from == columns.to) {
      ln_copy_runs(to, rows.to, from, rows.from, rows.size, columns.size * work->element_size);
      continue;
    }
    // The longer side makes the inner loop.
    if (columns.size < ln_min(rows.size, 16)) {
      axis longer = rows;
      rows = columns;
      columns = longer;
    }
    for (ptrdiff_t i = 0; i < (ptrdiff_t)rows.size; i++) {
      copy_row(to + i * rows.to, from + i * rows.from, &columns, work->element_size);
    }
  }
}

// Sorts the axes into the target's order in memory, and joins those that run on from each other.
static size_t simplify(axis *axes, const ptrdiff_t *to, const ptrdiff_t *from,
                       const ln_shape *shape, ptrdiff_t element_size) {
  size_t count = 0, joined = 0;
  for (size_t i = 0; i < shape->rank; i++) {
    if (shape->dims[i] == 1) continue;
    axis next = {
        .size = shape->dims[i], .to = to[i] * element_size, .from = from[i] * element_size};
    size_t at = count++;
    for (; at && axes[at - 1].to < next.to; at--) axes[at] = axes[at - 1];
    axes[at] = next;
  }
  for (size_t i = 0; i < count; i++) {
    axis next = axes[i];
    if (joined && axes[joined - 1].to == (int64_t)next.size * next.to &&
        axes[joined - 1].from == (int64_t)next.size * next.from) {
      next.size *= axes[--joined].size;
    }
    axes[joined++] = next;
  }
  return joined;
}

void ln_copy_strided(void *to, const ptrdiff_t *to_strides, const void *from,
                     const ptrdiff_t *from_strides, const ln_shape *shape, size_t element_size) {
  assert(element_size <= 16 && __builtin_popcountl(element_size) == 1);
  size_t count = ln_shape_product(shape, 0, shape->rank);
  if (!count) return;
  copy_work work;
  work.to = to;
  work.from = from;
  work.element_size = element_size;
  size_t rank = simplify(work.outer, to_strides, from_strides, shape, (ptrdiff_t)element_size);
  work.columns = rank ? work.outer[--rank] : (axis){.size = 1, .to = 0, .from = 0};
  if (!rank && count <= BLOCK_BYTES / element_size) {
    copy_row(to, from, &work.columns, element_size);
    return;
  }

  // For a transpose, the rows follow the axis along which the source is contiguous, unless
  // that would make blocks of a few elements.
  size_t chosen = rank - 1;
  for (size_t i = 0; i < rank; i++) {
    bool is_tiny = work.outer[i].size < 4 && work.columns.size < 256;
    if (work.outer[i].from == (ptrdiff_t)element_size && !is_tiny) chosen = i;
  }
  work.rows = rank ? work.outer[chosen] : (axis){.size = 1, .to = 0, .from = 0};
  if (rank) work.outer[chosen] = work.outer[--rank];
  work.outer_rank = rank;

  bool transposing = work.rows.from == (ptrdiff_t)element_size;
  size_t block_size = BLOCK_BYTES / 2 / element_size;
  size_t widest =
      transposing ? ln_max(TRANSPOSE_WIDTH, block_size / work.rows.size / 4 * 4) : block_size * 2;
  work.block_columns = ln_min(work.columns.size, widest);
  work.block_rows =
      ln_min(work.rows.size, ln_round_up(ln_ceil_div(block_size, work.block_columns), 4));
  size_t blocks = count / work.rows.size / work.columns.size *
                  ln_ceil_div(work.rows.size, work.block_rows) *
                  ln_ceil_div(work.columns.size, work.block_columns);
  ln_parallel(blocks, work.block_rows * work.block_columns * element_size / 8, copy_blocks, &work);
}
