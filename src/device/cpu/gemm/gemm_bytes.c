#include "device/cpu/gemm/gemm_bytes.h"

#include "device/cpu/qgemm/byte_dot.h"

enum { COLUMNS = 4, DIGITS = 4 };

bool ln_may_factor_zero(const float *a, size_t count) {
  const f32x4 limit = f32x4_splat(0x1p90F);
  i32x4 within = i32x4_splat(-1);
  for (size_t i = 0; i < count; i += 4)
    within &= f32x4_abs(f32x4_load_part(a + i, count - i)) < limit;
  return within[0] & within[1] & within[2] & within[3];
}

// ---- In floats. Sixteen weights are four words. A mask picks one byte of each word without a
// shift, and the row of A is reordered and scaled by powers of two to match.

static void write_floats(float *prepared, const float *a, size_t k) {
  static const float scales[] = {1, 0x1p-8F, 0x1p-16F, 1};
  LN_SCALAR for (size_t i = 0; i < ln_byte_dots_row_size(k); i++)
      prepared[i / 16 * 16 + i % 4 * 4 + i % 16 / 4] = (i < k ? a[i] : 0) * scales[i % 4];
}

// Volatile, or V8 would build each mask anew in every turn of the loop.
static const volatile uint32_t byte_masks[] = {0xFF, 0xFF00, 0xFF0000};

LN_INLINE f32x4 dot_words(f32x4 sum, u32x4 words, const float *a, const i32x4 masks[3]) {
  f32x4 even = f32x4_from_i32((i32x4)words & masks[0]) * f32x4_load(a);
  even = f32x4_madd(f32x4_from_i32((i32x4)words & masks[1]), f32x4_load(a + 4), even);
  sum = f32x4_madd(f32x4_from_i32((i32x4)words & masks[2]), f32x4_load(a + 8), sum);
  return f32x4_madd(f32x4_from_i32((i32x4)(words >> 24)), f32x4_load(a + 12), sum) + even;
}

static LN_NOINLINE void dot_floats(float *c, const float *prepared, const uint8_t *b, size_t k,
                                   size_t n, uint8_t flip) {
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

// ---- In integers, where the CPU sums products of bytes in one step. The row is rounded to 30 bits
// of its largest number, and each of its four digits meets the weights as they are. With offset
// weights, a sum in floats would round at 24 bits of that number.

#ifdef LN_HAS_BYTE_DOT
// Returns the unit, or 0 if the row is better left in floats.
static float write_digits(int8_t *digits, const float *a, size_t k, float largest) {
  enum { LONGEST = 1 << 16 }; // for sums of 32 bits
  ln_dot_kind kind = ln_probe_dot();
  if ((kind != LN_DOT_UNSIGNED && kind != LN_DOT_SIGNED) || k % 16 || k > LONGEST ||
      largest < 0x1p-90F)
    return 0;
  uint32_t bits;
  memcpy(&bits, &largest, sizeof bits);
  const float unit = ((f32x4)(u32x4){bits >> 23 << 23})[0] * 0x1p-29F;
  LN_SCALAR for (size_t i = 0; i < k; i++) {
    // Each byte of this is a digit from -128 to 127.
    uint32_t word = ((uint32_t)(int32_t)rintf(a[i] / unit) + 0x80808080U) ^ 0x80808080U;
    LN_EACH (d, DIGITS) digits[i / 16 * 16 * DIGITS + d * 16 + i % 16] = (int8_t)(word >> 8 * d);
  }
  return unit;
}

static LN_NOINLINE void dot_digits(float *c, const ln_byte_row *row, const uint8_t *b, size_t k,
                                   size_t n, uint8_t flip) {
  const uint8_t lowered = ln_probe_dot() == LN_DOT_SIGNED ? 128 : 0;
  const u8x16 flips = (u8x16){0} + (uint8_t)(flip ^ lowered);
  const f32x4 base = f32x4_splat(256);
  const float unit = row->unit, offset = (float)lowered * row->sum;
  const size_t apart = ln_ceil_div(n, 2);
  for (size_t column = 0; column < apart; column++) {
    const size_t columns[] = {column, ln_min(column + apart, n - 1)};
    const int8_t *digits = (const int8_t *)row->prepared;
    i32x4 sums[2][DIGITS] = {0};
    for (size_t i = 0; i < k; i += 16, digits += 16 * DIGITS) {
      LN_EACH (j, 2) {
        const i32x4 weights = (i32x4)(u8x16_load(b + columns[j] * k + i) ^ flips);
        LN_EACH (d, DIGITS)
          sums[j][d] = i32x4_dot_bytes_add((i32x4)u8x16_load(digits + 16 * d), weights, sums[j][d]);
      }
    }
    LN_EACH (j, 2) {
      f32x4 total = f32x4_from_i32(sums[j][0]), place = base;
      LN_UNROLL for (size_t d = 1; d < DIGITS; d++, place *= base) total =
          f32x4_madd(f32x4_from_i32(sums[j][d]), place, total);
      c[columns[j]] = f32x4_sum(total) * unit + offset;
    }
  }
}
#endif

void ln_byte_dots_prepare(ln_byte_row *row, const float *a, size_t k, bool is_offset) {
  double sum = 0;
  float largest = 0;
  LN_SCALAR for (size_t i = 0; i < k; i++) {
    sum += a[i];
    if (fabsf(a[i]) > largest) largest = fabsf(a[i]);
  }
  row->sum = (float)sum;
  row->unit = 0;
#ifdef LN_HAS_BYTE_DOT
  if (is_offset) row->unit = write_digits((int8_t *)row->prepared, a, k, largest);
#else
  (void)is_offset;
#endif
  if (row->unit == 0) write_floats(row->prepared, a, k);
}

void ln_byte_dots(float *c, const ln_byte_row *row, const uint8_t *b, size_t k, size_t n,
                  uint8_t flip) {
#ifdef LN_HAS_BYTE_DOT
  if (row->unit != 0) {
    dot_digits(c, row, b, k, n, flip);
    return;
  }
#endif
  dot_floats(c, row->prepared, b, k, n, flip);
}
