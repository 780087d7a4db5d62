// Packs float16 weights, and multiplies by them. WebAssembly has no float16 conversion, so a
// weight's bits are shifted into a float32's place, which gives the weight times a constant power
// of two. The row of A, or the widened panel, is scaled to make up for that.
#include "device/cpu/gemm/kernels/gemm_f16.h"

#include <assert.h>

#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/move/kernels/copy.h"
#include "device/cpu/vector/simd.h"

enum { PANEL = LN_GEMM_PANEL, STREAMS = 4, BITS_OF_128 = 0x5800 };

// A stored weight is the sign of a float32, the low 5 bits of its exponent and the high 10 of its
// fraction. That float32 is the weight divided by this. A word holds those of columns j and j + 4.
#define UNIT 0x1p102F

bool ln_gemm_f16_can_pack(const uint16_t *weights, size_t count) {
  uint16_t too_large = 0;
  for (size_t i = 0; i < count; i++) too_large |= (weights[i] & 0x7fff) >= BITS_OF_128;
  return !too_large;
}

static LN_NOINLINE void rescale_in_place(uint16_t *stored, size_t count) {
  enum { BLOCK = 512 };
  float weights[BLOCK];
  for (size_t first = 0; first < count; first += BLOCK) {
    size_t length = ln_min(BLOCK, count - first);
    ln_convert(weights, LN_FLOAT32, stored + first, LN_FLOAT16, length);
    for (size_t i = 0; i < length; i += PANEL) {
      u32x4 pairs[2];
      LN_EACH (v, 2) {
        u32x4 bits = (u32x4)(f32x4_load(weights + i + 4 * v) * (1 / UNIT));
        pairs[v] = bits >> 31 << 15 | (bits >> 13 & 0x7fff);
      }
      u8x16_store(stored + first + i, (u8x16)(pairs[0] | pairs[1] << 16));
    }
  }
}

void ln_gemm_f16_pack(uint16_t *packed, const uint16_t *b, size_t k, size_t n, ptrdiff_t k_stride,
                      ptrdiff_t n_stride) {
  for (size_t column = 0; column < n; column += PANEL) {
    uint16_t *panel = packed + column * k;
    if (n - column < PANEL) memset(panel, 0, k * PANEL * sizeof *panel);
    ln_copy_strided(panel, (ptrdiff_t[]){PANEL, 1}, b + (ptrdiff_t)column * n_stride,
                    (ptrdiff_t[]){k_stride, n_stride}, LN_SHAPE(k, ln_min(PANEL, n - column)),
                    sizeof *b);
    rescale_in_place(panel, k * PANEL);
  }
}

// Through volatiles, or V8 would rebuild the vectors inside a loop.
static const volatile int32_t stored_bits = ~0x70001fff, low_half_up = 1 << 13;
static const volatile float unit = UNIT;

typedef struct {
  i32x4 mask, raise;
} widening;

// Gives the weights divided by UNIT.
LN_INLINE void load_weights(widening d, const uint16_t *stored, f32x4 weights[2]) {
  i32x4 words = (i32x4)u8x16_load(stored);
  weights[0] = (f32x4)(i32x4_dot((i16x8)words, (i16x8)d.raise) & d.mask);
  weights[1] = (f32x4)(words >> 3 & d.mask);
}

LN_NOINLINE void ln_gemm_f16_widen(float *to, const uint16_t *packed, size_t count) {
  assert(count % PANEL == 0);
  const widening d = {.mask = i32x4_splat(stored_bits), .raise = i32x4_splat(low_half_up)};
  const f32x4 factor = f32x4_splat(unit);
  for (size_t i = 0; i < count; i += PANEL) {
    f32x4 weights[2];
    load_weights(d, packed + i, weights);
    LN_EACH (v, 2) f32x4_store(to + i + 4 * v, weights[v] * factor);
  }
}

bool ln_gemv_f16_prepare_row(float *prepared, const float *a, size_t k) {
  int is_lost = 0;
  for (size_t i = 0; i < k; i++) is_lost |= fabsf(prepared[i] = a[i] * UNIT) == INFINITY;
  return !is_lost;
}

// The panels at these columns, which may repeat.
static LN_NOINLINE void gemv_f16_1x32(f32x4 totals[STREAMS][2], const float *a,
                                      const uint16_t *packed, size_t k,
                                      const size_t columns[STREAMS]) {
  const widening d = {.mask = i32x4_splat(stored_bits), .raise = i32x4_splat(low_half_up)};
  const uint16_t *panels[STREAMS];
  LN_EACH (p, STREAMS) panels[p] = packed + columns[p] * k;
  f32x4 sums[STREAMS][2] = {0};
  for (size_t i = 0; i < k; i++) {
    const f32x4 x = f32x4_splat(a[i]);
    LN_EACH (p, STREAMS) {
      f32x4 weights[2];
      load_weights(d, panels[p] + i * PANEL, weights);
      LN_EACH (v, 2) sums[p][v] = f32x4_madd(x, weights[v], sums[p][v]);
    }
  }
  memcpy(totals, sums, sizeof sums);
}

void ln_gemv_f16(float *c, const float *a, const uint16_t *packed, size_t k, size_t n) {
  assert(n);
  const size_t apart = ln_ceil_div(n, STREAMS * PANEL) * PANEL, last = (n - 1) / PANEL * PANEL;
  for (size_t first = 0; first < apart; first += PANEL) {
    size_t columns[STREAMS];
    f32x4 totals[STREAMS][2];
    LN_EACH (p, STREAMS) columns[p] = ln_min(first + p * apart, last);
    gemv_f16_1x32(totals, a, packed, k, columns);
    for (size_t p = 0; p < STREAMS; p++)
      memcpy(c + columns[p], totals[p], ln_min(PANEL, n - columns[p]) * sizeof *c);
  }
}
