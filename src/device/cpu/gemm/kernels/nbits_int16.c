// The product of a few rows with 2-, 4- or 8-bit weights, by 16-bit integer dot products. The rows
// are in fixed point (see fixed_point.h), and each number is two signed 16-bit digits. On x86-64
// that takes fewer instructions than converting each weight to a float.
//
// One shift and one mask leave a weight in each half of a word, and one dot product multiplies both
// by their digits. The zero point is taken off the exact sums, as zero * sum(digits).
#include <assert.h>

#include "core/threads.h"
#include "device/cpu/gemm/kernels/nbits_panels.h"

enum { DIGITS = 2, LONGEST_GROUP = 32 };

// Activations that share a unit. They lie in one block.
typedef struct {
  int16_t pairs[LONGEST_GROUP / 2][DIGITS][2]; // in the order in which the weights are unpacked
  int32_t negated_sums[DIGITS];
  float units[DIGITS];
} group;

typedef struct {
  const ln_nbits_matmul *matmul;
  size_t group_size, row_groups;
  group *groups;
  ln_residuals residuals[LN_MOST_GEMV_ROWS];
  uint32_t mask; // V8 would rebuild a literal vector at each use
} int16_work;

static LN_NOINLINE void write_group(const int16_work *work, const float *row, size_t first,
                                    ln_residuals *residuals, group *to) {
  const size_t size = work->group_size, half_word = 16 / work->matmul->b.bits;
  float padded[LONGEST_GROUP] = {0};
  int32_t integers[LONGEST_GROUP], sums[DIGITS] = {0};
  memcpy(padded, row + first, ln_min(size, work->matmul->b.k - first) * sizeof *row);
  to->units[0] = ln_to_fixed_point(integers, padded, first, size, 4, residuals);
  to->units[1] = to->units[0] * 0x1p16F;
  LN_SCALAR for (size_t i = 0; i < size; i++) {
    const size_t pair = (i & -(2 * half_word)) / 2 + (i & (half_word - 1)),
                 side = !!(i & half_word);
    sums[0] -= to->pairs[pair][0][side] = (int16_t)integers[i];
    sums[1] -= to->pairs[pair][1][side] = (int16_t)((integers[i] + 0x8000) >> 16);
  }
  memcpy(to->negated_sums, sums, sizeof sums);
}

LN_INLINE void multiply_row(const size_t BITS, const int16_work *work, const group *a, size_t panel,
                            f32x4 totals[VECTORS]) {
  const ln_nbits_matrix matrix = work->matmul->b, *b = &matrix;
  const size_t STEPS = 16 / BITS, pairs = work->group_size / 2;
  const u16x8 mask = (u16x8)i32x4_splat((int32_t)work->mask);
  const uint32_t *words = block_at(b, panel * b->blocks);
  const group *last = a + work->row_groups;
  f32x4 sums_so_far[VECTORS] = {0};
  for (size_t index = panel * b->blocks; a < last; index++) {
    const uint32_t *block = words,
                   *block_end = words + ln_nbits_block_items(b->block_size, BITS) * PANEL;
    for (words += PANEL; words < block_end && a < last; a++) {
      u32x4 sums[VECTORS][DIGITS];
      LN_EACH (d, DIGITS) sums[0][d] = sums[1][d] = (u32x4)i32x4_load_splat(a->negated_sums + d);
      if (b->zeros) {
        i32x4 zeros[VECTORS];
        load_integer_zeros(b, index, zeros);
        LN_EACH (i, 4) sums[i / DIGITS][i % DIGITS] *= (u32x4)zeros[i / DIGITS];
      } else {
        LN_EACH (d, DIGITS) sums[0][d] = sums[1][d] <<= BITS - 1;
      }
      const int16_t (*pair)[DIGITS][2] = a->pairs, (*end)[DIGITS][2] = pair + pairs;
      do {
        LN_EACH (step, STEPS) {
          // Never true. It keeps the compilers from interleaving the steps, which would spill.
          if (step && step % 2 == 0 && pair == end) break;
          if (step % 2 == 0) LN_OPAQUE(pair);
          LN_EACH (v, VECTORS) {
            u16x8 weights = (u16x8)load_words(words + 4 * v) >> step * BITS;
            if (step + 1 < STEPS) weights &= mask;
            LN_EACH (d, DIGITS)
              sums[v][d] +=
                  (u32x4)i32x4_dot((i16x8)weights, (i16x8)i32x4_load_splat(pair[step][d]));
          }
        }
        words += PANEL;
        pair += STEPS;
      } while (pair < end);
      LN_EACH (v, VECTORS) {
        f32x4 sum = f32x4_madd(f32x4_from_i32((i32x4)sums[v][1]), f32x4_splat(a->units[1]),
                               f32x4_from_i32((i32x4)sums[v][0]) * a->units[0]);
        sums_so_far[v] = f32x4_madd(sum, load_scales(block, v), sums_so_far[v]);
      }
    }
  }
  LN_EACH (v, VECTORS) totals[v] = sums_so_far[v];
}

static LN_NOINLINE void nbits_i16x2_1x8(const int16_work *work, size_t row, size_t panel) {
  const group *a = work->groups + row * work->row_groups;
  f32x4 totals[VECTORS];
  switch (work->matmul->b.bits) {
    case 2: multiply_row(2, work, a, panel, totals); break;
    case 4: multiply_row(4, work, a, panel, totals); break;
    default: multiply_row(8, work, a, panel, totals);
  }
  if (work->residuals[row].count)
    ln_nbits_add_residuals(&work->matmul->b, work->residuals + row, panel, totals);
  store_row(work->matmul, row, panel, totals);
}

static void multiply_panels(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const int16_work *work = context;
  for (size_t panel = begin; panel < end; panel++) {
    for (size_t row = 0; row < work->matmul->m; row++) nbits_i16x2_1x8(work, row, panel);
  }
  finish_tile(work->matmul, 0, work->matmul->m, begin, end);
}

bool ln_nbits_multiply_int16(const ln_nbits_matmul *matmul) {
  assert(matmul->m <= LN_MOST_GEMV_ROWS && !matmul->b.block_of && !matmul->b.float_zeros);
  const ln_nbits_matrix *b = &matmul->b;
  const size_t m = matmul->m, capacity = ln_residual_capacity(b->k);
  int16_work work = {.matmul = matmul,
                     .group_size = ln_min(b->block_size, LONGEST_GROUP),
                     .mask = ((1U << b->bits) - 1) * 0x10001};
  work.row_groups = ln_ceil_div(b->k, work.group_size);
  work.groups = ln_alloc(m * work.row_groups, sizeof *work.groups);
  ln_residual *items = ln_alloc(m * capacity, sizeof *items);
  bool suits = work.groups && items;
  for (size_t row = 0; suits && row < m; row++) {
    const float *a = matmul->a + row * b->k;
    work.residuals[row] = ln_residuals_for_row(items + row * capacity, a, b->k, 4);
    for (size_t i = 0; i < work.row_groups; i++)
      write_group(&work, a, i * work.group_size, work.residuals + row,
                  work.groups + row * work.row_groups + i);
    suits = work.residuals[row].count <= capacity;
  }
  if (suits) ln_parallel(ln_ceil_div(b->n, PANEL), 2 * (uint64_t)m * b->k, multiply_panels, &work);
  ln_free(items);
  ln_free(work.groups);
  return suits;
}
