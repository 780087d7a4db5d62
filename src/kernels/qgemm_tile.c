#include "kernels/qgemm_tile.h"

#include "kernels/simd.h"

enum { PANEL = LN_QGEMM_PANEL };

// Not constant, so that V8 keeps it in a register and does not rebuild it at each use.
static volatile int16_t one = 1;

// Adds the products of each column's four weights, or two if wide, with those of `a`.
LN_INLINE i32x4 dot_add(ln_dot_kind kind, i32x4 weights, i32x4 a, i32x4 sums, i16x8 ones) {
#ifdef __wasm_relaxed_simd__
  if (kind == LN_DOT_SATURATING) {
    // What the engine would do for the form below, but for making the ones each time.
    i16x8 pairs = (i16x8)wasm_i16x8_relaxed_dot_i8x16_i7x16((v128_t)weights, (v128_t)a);
    return (i32x4)((u32x4)sums + (u32x4)i32x4_dot(pairs, ones));
  }
  if (kind != LN_DOT_WIDE)
    return (i32x4)wasm_i32x4_relaxed_dot_i8x16_i7x16_add((v128_t)weights, (v128_t)a, (v128_t)sums);
#endif
  (void)kind, (void)ones;
  return (i32x4)((u32x4)sums + (u32x4)i32x4_dot((i16x8)weights, (i16x8)a));
}

ln_dot_kind ln_probe_dot(void) {
#ifdef __wasm_relaxed_simd__
  i16x8 ones = i16x8_splat(one);
  i32x4 weights = i32x4_splat(0x7f7f7f7f * one), a = i32x4_splat(-one), zero = i32x4_splat(0);
  int32_t sum = dot_add(LN_DOT_UNSIGNED, weights, a, zero, ones)[0];
  if (sum == 4 * 127 * 255) return LN_DOT_UNSIGNED;
  if (sum == 4 * -127) return LN_DOT_SIGNED;
  if (dot_add(LN_DOT_SATURATING, weights, a, zero, ones)[0] == 2 * INT16_MAX)
    return LN_DOT_SATURATING;
#endif
  return LN_DOT_WIDE;
}

typedef i32x4 tile_sums[LN_QGEMM_ROWS][2];

// One step: four bytes of each row of A, at `offset`, with one group of B.
LN_INLINE void add_group(ln_dot_kind kind, size_t rows, tile_sums sums, const uint8_t *const *a,
                         size_t offset, const int8_t *b, i16x8 ones) {
  i32x4 weights[2];
  LN_UNROLL for (size_t v = 0; v < 2; v++) {
    weights[v] =
        kind == LN_DOT_WIDE ? (i32x4)i16x8_load_i8(b + 8 * v) : (i32x4)u8x16_load(b + 16 * v);
  }
  LN_UNROLL for (size_t r = 0; r < rows; r++) {
    i32x4 x = i32x4_load_splat(a[r] + offset);
    LN_UNROLL for (size_t v = 0; v < 2; v++) sums[r][v] =
        dot_add(kind, weights[v], x, sums[r][v], ones);
  }
}

// Rows past the last repeat it, and so need no code of their own.
LN_INLINE void multiply(const ln_dot_kind KIND, const size_t ROWS, const ln_qgemm_strip *strip,
                        size_t row) {
  const size_t STEP = KIND == LN_DOT_WIDE ? 16 : 32,
               a_bytes = strip->depth * (KIND == LN_DOT_WIDE ? 2 : 1);
  const i16x8 ones = i16x8_splat(one);
  const uint8_t *a[LN_QGEMM_ROWS];
  LN_UNROLL for (size_t r = 0; r < ROWS; r++) a[r] =
      strip->a + ln_min(row + r, strip->rows - 1) * strip->a_stride;
  const int8_t *b = strip->b;
  for (size_t panel = 0; panel < strip->panels; panel++) {
    tile_sums sums = {0};
    for (size_t offset = 0; offset < a_bytes; offset += 4, b += STEP)
      add_group(KIND, ROWS, sums, a, offset, b, ones);
    if (KIND == LN_DOT_SATURATING) {
      for (uint32_t i = strip->spill_ends[panel]; i < strip->spill_ends[panel + 1]; i++) {
        add_group(KIND, ROWS, sums, a, strip->spills[i].offset, strip->spills[i].weights, ones);
      }
    }
    LN_UNROLL for (size_t r = 0; r < ROWS; r++) {
      int32_t *to =
          strip->sums + ln_min(row + r, strip->rows - 1) * strip->sums_stride + panel * PANEL;
      i32x4_store(to, sums[r][0]);
      i32x4_store(to + 4, sums[r][1]);
    }
  }
}

#define MICROKERNELS(name, kind)                                                                   \
  static void qgemm_##name##_1x8(const ln_qgemm_strip *strip, size_t row) {                        \
    multiply(kind, 1, strip, row);                                                                 \
  }                                                                                                \
  static void qgemm_##name##_4x8(const ln_qgemm_strip *strip, size_t row) {                        \
    multiply(kind, 4, strip, row);                                                                 \
  }
MICROKERNELS(wide, LN_DOT_WIDE)
#ifdef __wasm_relaxed_simd__
MICROKERNELS(dot, LN_DOT_UNSIGNED)
MICROKERNELS(saturating, LN_DOT_SATURATING)
#endif

static void (*const microkernels[][2])(const ln_qgemm_strip *strip, size_t row) = {
    [LN_DOT_WIDE] = {qgemm_wide_1x8, qgemm_wide_4x8},
#ifdef __wasm_relaxed_simd__
    [LN_DOT_UNSIGNED] = {qgemm_dot_1x8, qgemm_dot_4x8},
    [LN_DOT_SIGNED] = {qgemm_dot_1x8, qgemm_dot_4x8},
    [LN_DOT_SATURATING] = {qgemm_saturating_1x8, qgemm_saturating_4x8},
#endif
};

void ln_qgemm_tiles(const ln_qgemm_strip *strip) {
  for (size_t row = 0; row < strip->rows; row += LN_QGEMM_ROWS) {
    microkernels[strip->kind][strip->rows - row > 1](strip, row);
  }
}
