// Computes x^y as exp(y * log(x)) in float64 vectors. Zeros, infinities, NaN and fractional powers
// of negative numbers are left to the C library.
#include "device/cpu/elementwise/kernels/power.h"

#include "core/memory.h"
#include "device/cpu/vector/math64.h"

enum { BLOCK = 128 };

LN_INLINE f32x4 load_lanes(ln_row row, size_t at, size_t end) {
  const float *numbers = row.data;
  return row.step ? f32x4_load_part(numbers + at, end - at) : f32x4_splat(*numbers);
}

LN_INLINE i32x4 is_whole(f32x4 x) { return f32x4_round(x) == x; }

// Each of the three loops is short enough for the CPU to overlap its iterations.
static LN_NOINLINE void raise_block(float *out, ln_row bases, ln_row exponents, size_t first,
                                    size_t end) {
  f64x2 pairs[BLOCK / 2], *next = pairs;
  for (size_t at = first; at < end; at += 4) {
    f32x4 size = f32x4_abs(load_lanes(bases, at, end)), y = load_lanes(exponents, at, end);
    *next++ = f64x2_from_low(y) * f64x2_log(f64x2_from_low(size));
    *next++ = f64x2_from_high(y) * f64x2_log(f64x2_from_high(size));
  }
  for (f64x2 *pair = pairs; pair < next; pair++) *pair = f64x2_exp(*pair);
  next = pairs;
  for (size_t at = first; at < end; at += 4, next += 2) {
    f32x4 x = load_lanes(bases, at, end), y = load_lanes(exponents, at, end);
    f32x4 power = f32x4_from_pairs(next[0], next[1]);
    f32x4_store_part(out + at, f32x4_select((x < 0) & ~is_whole(y * 0.5F), -power, power),
                     end - at);

    // Zeros, infinities, NaN and roots of negative numbers are left to the C library.
    i32x4 valid = ((x > 0) | ((x < 0) & is_whole(y))) & (f32x4_abs(x) + f32x4_abs(y) < INFINITY);
    if (!u8x16_any((u8x16)~valid)) continue;
    for (size_t lane = 0; lane < ln_min(4, end - at); lane++) {
      if (!valid[lane]) out[at + lane] = powf(x[lane], y[lane]);
    }
  }
}

void ln_power_f32(float *out, ln_row bases, ln_row exponents, size_t count) {
  for (size_t first = 0; first < count; first += BLOCK)
    raise_block(out, bases, exponents, first, ln_min(first + BLOCK, count));
}
