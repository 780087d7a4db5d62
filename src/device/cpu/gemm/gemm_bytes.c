// Sixteen weights are four words. A mask picks one byte of each word without a shift, and the row
// of A is reordered and scaled by powers of two to match.
#include "device/cpu/gemm/gemm_bytes.h"

#include "device/cpu/vector/simd.h"

enum { COLUMNS = 4 };

bool ln_may_factor_zero(const float *a, size_t count) {
  const f32x4 limit = f32x4_splat(0x1p90F);
  i32x4 within = i32x4_splat(-1);
  for (size_t i = 0; i < count; i += 4)
    within &= f32x4_abs(f32x4_load_part(a + i, count - i)) < limit;
  return within[0] & within[1] & within[2] & within[3];
}

float ln_byte_dots_prepare(float *prepared, const float *a, size_t k) {
  static const float scales[] = {1, 0x1p-8F, 0x1p-16F, 1};
  double sum = 0;
  LN_SCALAR for (size_t i = 0; i < ln_byte_dots_row_size(k); i++) {
    float x = i < k ? a[i] : 0;
    prepared[i / 16 * 16 + i % 4 * 4 + i % 16 / 4] = x * scales[i % 4];
    sum += x;
  }
  return (float)sum;
}

// Volatile, or V8 would build each mask anew in every turn of the loop.
static const volatile uint32_t byte_masks[] = {0xFF, 0xFF00, 0xFF0000};

LN_INLINE f32x4 dot_words(f32x4 sum, u32x4 words, const float *a, const i32x4 masks[3]) {
  f32x4 even = f32x4_from_i32((i32x4)words & masks[0]) * f32x4_load(a);
  even = f32x4_madd(f32x4_from_i32((i32x4)words & masks[1]), f32x4_load(a + 4), even);
  sum = f32x4_madd(f32x4_from_i32((i32x4)words & masks[2]), f32x4_load(a + 8), sum);
  return f32x4_madd(f32x4_from_i32((i32x4)(words >> 24)), f32x4_load(a + 12), sum) + even;
}

LN_NOINLINE void ln_byte_dots(float *c, const float *prepared, const uint8_t *b, size_t k, size_t n,
                              uint8_t flip) {
  const u32x4 flips = (u32x4)i32x4_splat((int32_t)(flip * 0x01010101U));
  i32x4 masks[3];
  LN_EACH (i, 3) masks[i] = i32x4_splat((int32_t)byte_masks[i]);
  // Neighbouring rows read side by side would look like no stream to the prefetcher.
  const size_t apart = ln_ceil_div(n, COLUMNS);
  for (size_t column = 0; column < apart; column++) {
    const uint8_t *rows[COLUMNS];
    f32x4 sums[COLUMNS];
    LN_EACH (j, COLUMNS) {
      rows[j] = b + ln_min(column + j * apart, n - 1) * k;
      sums[j] = f32x4_splat(0);
    }
    size_t i = 0;
    for (; i + 16 <= k; i += 16) {
      LN_EACH (j, COLUMNS) {
        sums[j] = dot_words(sums[j], (u32x4)u8x16_load(rows[j] + i) ^ flips, prepared + i, masks);
      }
    }
    if (i < k) {
      LN_EACH (j, COLUMNS) {
        uint8_t last[16] = {0};
        memcpy(last, rows[j] + i, k - i);
        sums[j] = dot_words(sums[j], (u32x4)u8x16_load(last) ^ flips, prepared + i, masks);
      }
    }
    f32x4_transpose(sums);
    f32x4 totals = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    LN_EACH (j, COLUMNS) c[ln_min(column + j * apart, n - 1)] = totals[j];
  }
}
