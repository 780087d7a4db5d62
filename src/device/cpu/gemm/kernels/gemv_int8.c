// Three kernels for one float32 row times 8-bit weights: by 8-bit dot products where the CPU sums
// those in 32 bits, by 16-bit ones on other x86 CPUs, and otherwise in float32. For the first two,
// the row is converted to 30-bit fixed point and split into digits; see fixed_point.h. A kernel's
// name gives the type and number of those digits, and its tile.
#include "device/cpu/gemm/kernels/gemv_int8.h"

#include <assert.h>

#include "device/cpu/qgemm/kernels/byte_dot.h"

enum { COLUMNS = 4, DIGITS = 4 };

// The zero point of a column, once its bytes are flipped.
LN_INLINE float zero_point(const ln_int8_matrix *b, size_t column) {
  return b->zeros[column * b->zero_step] + (float)b->flip;
}

// ---- In floats. Under the exponent of 2^23, a byte reads as 2^23 plus itself. One exact
// subtraction then removes both that and the zero point.

// Volatile, or V8 would build each vector anew in every iteration of the loop.
static const volatile int16_t exponent_of_bias = 0x4b00, zero_bits = 0;

typedef struct {
  u8x16 flips, zeros;
  i16x8 exponents;
} widening;

LN_INLINE f32x4 dot_sixteen(f32x4 sum, u8x16 bytes, const float *a, widening with, f32x4 centre) {
  bytes ^= with.flips;
  const i16x8 widened[] = {
      (i16x8)LN_SHUFFLE(bytes, with.zeros, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
      (i16x8)LN_SHUFFLE(bytes, with.zeros, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15,
                        31)};
  LN_EACH (h, 2) {
    f32x4 low = (f32x4)LN_SHUFFLE(widened[h], with.exponents, 0, 8, 1, 9, 2, 10, 3, 11) - centre;
    f32x4 high = (f32x4)LN_SHUFFLE(widened[h], with.exponents, 4, 12, 5, 13, 6, 14, 7, 15) - centre;
    sum = f32x4_madd(low, f32x4_load(a + 8 * h), sum);
    sum = f32x4_madd(high, f32x4_load(a + 8 * h + 4), sum);
  }
  return sum;
}

static LN_NOINLINE void gemv_int8_f32_1x4(float *c, const float *prepared,
                                          const ln_int8_matrix *b) {
  const size_t k = b->k, n = b->n;
  widening with = {.flips = (u8x16){0} + b->flip,
                   .zeros = (u8x16)i16x8_splat(zero_bits),
                   .exponents = i16x8_splat(exponent_of_bias)};
#ifdef __wasm_simd128__
  // The compiler would otherwise choose shuffles that no CPU has as one instruction.
  LN_OPAQUE(with.zeros);
  LN_OPAQUE(with.exponents);
#endif
  // Neighbouring rows read side by side would look like no stream to the prefetcher.
  const size_t apart = ln_ceil_div(n, COLUMNS);
  for (size_t column = 0; column < apart; column++) {
    const uint8_t *rows[COLUMNS];
    f32x4 sums[COLUMNS], centres[COLUMNS];
    LN_EACH (j, COLUMNS) {
      const size_t own = ln_min(column + j * apart, n - 1);
      rows[j] = b->bytes + own * k;
      sums[j] = f32x4_splat(0);
      centres[j] = f32x4_splat(zero_point(b, own) + 0x1p23F);
    }
    size_t i = 0;
    for (; i + 16 <= k; i += 16) {
      LN_EACH (j, COLUMNS)
        sums[j] = dot_sixteen(sums[j], u8x16_load(rows[j] + i), prepared + i, with, centres[j]);
    }
    if (i < k) {
      LN_EACH (j, COLUMNS) {
        uint8_t last[16] = {0};
        memcpy(last, rows[j] + i, k - i);
        sums[j] = dot_sixteen(sums[j], u8x16_load(last), prepared + i, with, centres[j]);
      }
    }
    f32x4_transpose(sums);
    f32x4 totals = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    LN_EACH (j, COLUMNS) c[ln_min(column + j * apart, n - 1)] = totals[j];
  }
}

// ---- In 16-bit integers. The row is in fixed point, and each of its two digits is multiplied by
// the weights less their zero point.

static void write_int16_digits(int32_t *integers, size_t k) {
  for (int32_t *group = integers; group < integers + k; group += 8) {
    const i32x4 values[] = {i32x4_load(group), i32x4_load(group + 4)};
    const i16x8 low = LN_SHUFFLE((i16x8)values[0], (i16x8)values[1], 0, 2, 4, 6, 8, 10, 12, 14);
    i32x4_store(group, (i32x4)low);
    i32x4_store(group + 4,
                (i32x4)i16x8_narrow((values[0] + 0x8000) >> 16, (values[1] + 0x8000) >> 16));
  }
}

static LN_NOINLINE void gemv_int8_i16x2_1x2(float *c, const ln_gemv_row *row,
                                            const ln_int8_matrix *b) {
  enum { LONGEST_RUN = 1024 }; // over which no lane's sum passes 32 bits
  const size_t k = b->k, n = b->n, apart = ln_ceil_div(n, 2);
  const int16_t *digits = (const int16_t *)row->prepared;
  const i16x8 flips = i16x8_splat(b->flip);
  for (size_t column = 0; column < apart; column++) {
    const size_t columns[] = {column, ln_min(column + apart, n - 1)};
    const uint8_t *weights[2];
    i16x8 zeros[2];
    f32x4 totals[2] = {0};
    LN_EACH (j, 2) {
      weights[j] = b->bytes + columns[j] * k;
      zeros[j] = i16x8_splat((int16_t)zero_point(b, columns[j]));
    }
    for (size_t i = 0; i < k;) {
      i32x4 sums[2][2] = {0};
      for (const size_t end = ln_min(k, i + LONGEST_RUN); i < end; i += 16) {
        LN_EACH (h, 2) {
          LN_EACH (j, 2) {
            const i16x8 centred = (i16x8_load_u8(weights[j] + i + 8 * h) ^ flips) - zeros[j];
            LN_EACH (d, 2)
              sums[j][d] += i32x4_dot(centred, i16x8_load(digits + 2 * i + 16 * h + 8 * d));
          }
        }
      }
      LN_EACH (j, 2) totals[j] += f32x4_from_i32(sums[j][1]) * 0x1p16F + f32x4_from_i32(sums[j][0]);
    }
    LN_EACH (j, 2) c[columns[j]] = f32x4_sum(totals[j]) * row->unit;
  }
}

// ---- In bytes, where the CPU sums products of bytes in one step. The row is in fixed point,
// and each of its four digits is multiplied by the weights as they are.

#ifdef LN_HAS_BYTE_DOT
static void write_int8_digits(ln_gemv_row *row, int32_t *integers, size_t k) {
  memset(row->digit_sums, 0, sizeof row->digit_sums);
  for (int32_t *group = integers; group < integers + k; group += 16) {
    int8_t digits[DIGITS][16];
    LN_SCALAR for (size_t i = 0; i < 16; i++) {
      const uint32_t word = LN_SIGNED_DIGITS((uint32_t)group[i]);
      LN_EACH (d, DIGITS) row->digit_sums[d] += digits[d][i] = (int8_t)(word >> 8 * d);
    }
    memcpy(group, digits, sizeof digits);
  }
}

static LN_NOINLINE void gemv_int8_i8x4_1x2(float *c, const ln_gemv_row *row,
                                           const ln_int8_matrix *b) {
  const size_t k = b->k, n = b->n;
  const uint8_t *bytes = b->bytes, lowered = ln_probe_dot() == LN_DOT_SIGNED ? 128 : 0;
  const u8x16 flips = (u8x16){0} + (uint8_t)(b->flip ^ lowered);
  const f32x4 places = (f32x4){1, 0x1p8F, 0x1p16F, 0x1p24F} * row->unit;
  const u32x4 digit_sums = (u32x4)i32x4_load(row->digit_sums);
  const size_t apart = ln_ceil_div(n, 2);
  for (size_t column = 0; column < apart; column++) {
    const size_t columns[] = {column, ln_min(column + apart, n - 1)};
    const int8_t *digits = (const int8_t *)row->prepared;
    i32x4 sums[2][DIGITS] = {0};
    for (size_t i = 0; i < k; i += 16, digits += (size_t)16 * DIGITS) {
      LN_EACH (j, 2) {
        const i32x4 weights = (i32x4)(u8x16_load(bytes + columns[j] * k + i) ^ flips);
        LN_EACH (d, DIGITS)
          sums[j][d] = i32x4_dot_bytes_add((i32x4)u8x16_load(digits + 16 * d), weights, sums[j][d]);
      }
    }
    LN_EACH (j, 2) {
      // The zero point is taken off in integers, where nothing is lost if a weight cancels it.
      f32x4 lanes[DIGITS];
      LN_EACH (d, DIGITS) lanes[d] = (f32x4)sums[j][d];
      f32x4_transpose(lanes);
      u32x4 totals = digit_sums * (uint32_t)(lowered - (int32_t)zero_point(b, columns[j]));
      LN_EACH (d, DIGITS) totals += (u32x4)lanes[d];
      c[columns[j]] = f32x4_sum(f32x4_from_i32((i32x4)totals) * places);
    }
  }
}
#endif

static LN_NOINLINE void add_residuals(float *c, const ln_residuals *residuals,
                                      const ln_int8_matrix *b) {
  for (size_t column = 0; column < b->n; column++) {
    const uint8_t *weights = b->bytes + column * b->k;
    float sum = 0;
    LN_SCALAR for (size_t i = 0; i < residuals->count; i++) {
      const ln_residual *r = &residuals->items[i];
      sum += ((float)(weights[r->index] ^ b->flip) - zero_point(b, column)) * r->value;
    }
    c[column] += sum;
  }
}

static ln_gemv_row_form fastest_form(size_t k) {
  enum { LONGEST_IN_INT8 = 1 << 16 }; // for sums of 32 bits
  const ln_dot_kind kind = ln_probe_dot();
  if (k % 16) return LN_ROW_OF_FLOATS;
  if ((kind == LN_DOT_UNSIGNED || kind == LN_DOT_SIGNED) && k <= LONGEST_IN_INT8)
    return LN_ROW_OF_INT8_DIGITS;
  return ln_is_x86() ? LN_ROW_OF_INT16_DIGITS : LN_ROW_OF_FLOATS;
}

void ln_gemv_int8_prepare_row(ln_gemv_row *row, const float *a, size_t k, ln_residual *residuals) {
  int32_t *integers = (int32_t *)row->prepared;
  row->form = fastest_form(k);
  if (row->form != LN_ROW_OF_FLOATS) {
    row->residuals = ln_residuals_for_row(residuals, a, k, DIGITS);
    row->unit = ln_to_fixed_point(integers, a, 0, k, DIGITS, &row->residuals);
    if (row->residuals.count > row->residuals.capacity) row->form = LN_ROW_OF_FLOATS;
  }
  if (row->form == LN_ROW_OF_INT16_DIGITS) write_int16_digits(integers, k);
#ifdef LN_HAS_BYTE_DOT
  if (row->form == LN_ROW_OF_INT8_DIGITS) write_int8_digits(row, integers, k);
#endif
  if (row->form != LN_ROW_OF_FLOATS) return;
  memcpy(row->prepared, a, k * sizeof *a);
  memset(row->prepared + k, 0, (ln_gemv_int8_row_size(k) - k) * sizeof *a);
}

void ln_gemv_int8(float *c, const ln_gemv_row *row, const ln_int8_matrix *b) {
  assert(b->n && b->zero_step <= 1);
  assert(row->form == LN_ROW_OF_FLOATS || b->k % 16 == 0);
  if (row->form == LN_ROW_OF_FLOATS) {
    gemv_int8_f32_1x4(c, row->prepared, b);
    return;
  }
  if (row->form == LN_ROW_OF_INT16_DIGITS) gemv_int8_i16x2_1x2(c, row, b);
#ifdef LN_HAS_BYTE_DOT
  if (row->form == LN_ROW_OF_INT8_DIGITS) gemv_int8_i8x4_1x2(c, row, b);
#endif
  if (row->residuals.count) add_residuals(c, &row->residuals, b);
}
