// What the kernels for n-bit weights share: reading a panel's words, scales and zero points, and
// writing its results.
#ifndef LN_CPU_GEMM_KERNELS_NBITS_PANELS_H
#define LN_CPU_GEMM_KERNELS_NBITS_PANELS_H

#include "device/cpu/gemm/kernels/fixed_point.h"
#include "device/cpu/gemm/kernels/nbits.h"
#include "device/cpu/vector/simd.h"

enum { PANEL = LN_GEMM_PANEL, VECTORS = PANEL / 4 };

LN_INLINE u32x4 load_words(const uint32_t *from) { return (u32x4)u8x16_load(from); }

static inline const uint32_t *block_at(const ln_nbits_matrix *b, size_t index) {
  return b->items + index * ln_nbits_block_items(b->block_size, b->bits) * PANEL;
}

LN_INLINE f32x4 load_scales(const uint32_t *block, size_t vector) {
  return (f32x4)load_words(block + 4 * vector);
}

// The zero points of one block of one panel, if the matrix has `zeros`.
LN_INLINE void load_integer_zeros(const ln_nbits_matrix *b, size_t index, i32x4 zeros[VECTORS]) {
  const u16x8 both = (u16x8)i16x8_load_u8(b->zeros + index * PANEL);
  zeros[0] = (i32x4) __builtin_convertvector(LN_SHUFFLE(both, both, 0, 1, 2, 3), u32x4);
  zeros[1] = (i32x4) __builtin_convertvector(LN_SHUFFLE(both, both, 4, 5, 6, 7), u32x4);
}

// The negated zero points of one block of one panel.
LN_INLINE void load_offsets(const ln_nbits_matrix *b, size_t index, f32x4 offsets[VECTORS]) {
  if (b->zeros) {
    i16x8 both = -i16x8_load_u8(b->zeros + index * PANEL);
    offsets[0] = f32x4_from_i32(__builtin_convertvector(LN_SHUFFLE(both, both, 0, 1, 2, 3), i32x4));
    offsets[1] = f32x4_from_i32(__builtin_convertvector(LN_SHUFFLE(both, both, 4, 5, 6, 7), i32x4));
  } else if (b->float_zeros) {
    LN_EACH (v, VECTORS) offsets[v] = -f32x4_load(b->float_zeros + index * PANEL + 4 * v);
  } else {
    static const float defaults[] = {[2] = -2, [4] = -8, [8] = -128};
    offsets[0] = offsets[1] = f32x4_splat(defaults[b->bits]);
  }
}

// The zero points of one block of one panel, if the matrix has its own, as the nearest integers in
// the weights' range. Those that are floats leave fractions. No weight is nearer to its zero point
// than the fraction, so subtracting the fraction's product separately costs no accuracy.
LN_INLINE void load_whole_zeros(const ln_nbits_matrix *b, size_t index, i32x4 zeros[VECTORS],
                                f32x4 fractions[VECTORS]) {
  if (b->zeros) {
    load_integer_zeros(b, index, zeros);
    LN_EACH (v, VECTORS) fractions[v] = f32x4_splat(0);
    return;
  }
  const f32x4 highest = f32x4_splat((float)((1 << b->bits) - 1));
  LN_EACH (v, VECTORS) {
    const f32x4 zero = f32x4_load(b->float_zeros + index * PANEL + 4 * v);
    const f32x4 whole = f32x4_min(f32x4_max(f32x4_splat(0), f32x4_round(zero)), highest);
    zeros[v] = __builtin_convertvector(whole, i32x4);
    fractions[v] = zero - whole;
  }
}

static inline void store_row(const ln_nbits_matmul *matmul, size_t row, size_t panel,
                             const f32x4 sums[VECTORS]) {
  size_t n = matmul->b.n, column = panel * PANEL;
  if (column + PANEL <= n) {
    f32x4_store_pair(matmul->c + row * n + column, sums[0], sums[1]);
    return;
  }
  for (size_t v = 0; v < VECTORS && column < n; v++, column += 4) {
    f32x4_store_part(matmul->c + row * n + column, sums[v], n - column);
  }
}

// Applies the epilogue to rows [first, last) of panels [begin, end).
static inline void finish_tile(const ln_nbits_matmul *matmul, size_t first, size_t last,
                               size_t begin, size_t end) {
  size_t n = matmul->b.n, column = begin * PANEL;
  ln_stages_apply(matmul->epilogue, &(ln_tile){matmul->c + first * n + column, n, last - first,
                                               ln_min(end * PANEL, n) - column, first, column});
}

// Adds the product of a row's residuals with one panel to its totals.
void ln_nbits_add_residuals(const ln_nbits_matrix *matrix, const ln_residuals *residuals,
                            size_t panel, f32x4 totals[VECTORS]);

// For at most LN_MOST_GEMV_ROWS rows, and blocks that lie in order and have no float zero points.
// Returns false for lack of memory, or with no error set if a row has too many residuals.
bool ln_nbits_multiply_int16(const ln_nbits_matmul *matmul);

#endif
