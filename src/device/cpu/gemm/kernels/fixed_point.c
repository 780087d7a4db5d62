// Finds a row's outliers from its geometric mean, and rounds the rest to a power-of-two unit.
#include "device/cpu/gemm/kernels/fixed_point.h"

#include <assert.h>

#include "device/cpu/vector/simd.h"

#define FAR_FROM_OVERFLOW 0x1p90F

bool ln_may_scale_after_sum(const float *a, size_t count) {
  const f32x4 limit = f32x4_splat(FAR_FROM_OVERFLOW);
  i32x4 within = i32x4_splat(-1);
  for (size_t i = 0; i < count; i += 4)
    within &= f32x4_abs(f32x4_load_part(a + i, count - i)) < limit;
  return within[0] & within[1] & within[2] & within[3];
}

// The bits of a positive float, read as an integer, are nearly its logarithm. So the mean of the
// bits is nearly the geometric mean.
//
// The rounding error of a float32 dot product grows as the root of its length. With a limit that
// does too, the error of fixed point stays within a few times as much.
ln_residuals ln_residuals_for_row(ln_residual *items, const float *a, size_t k, size_t digits) {
  assert(k && (digits == 3 || digits == 4));
  f32x4 logarithms = f32x4_splat(0);
  i32x4 nonzero = {0};
  for (size_t i = 0; i < k; i += 4) {
    // At the end of the row the last four are taken, some of them for the second time.
    i32x4 bits = (i32x4)f32x4_abs(k < 4 ? f32x4_load_part(a, k) : f32x4_load(a + ln_min(i, k - 4)));
    logarithms += f32x4_from_i32(bits);
    nonzero -= bits != 0;
  }
  const float count = (float)ln_max((size_t)__builtin_reduce_add(nonzero), 1);
  const float mean = ((f32x4)(u32x4){(uint32_t)(f32x4_sum(logarithms) / count)})[0];
  const float limit = fabsf(mean) * sqrtf(count) * (digits == 3 ? 2.0F : 2.0F * 64);
  return (ln_residuals){.items = items,
                        .capacity = ln_residual_capacity(k),
                        .outlier_limit = limit < FAR_FROM_OVERFLOW ? limit : FAR_FROM_OVERFLOW};
}

static LN_NOINLINE void add_residuals(ln_residuals *residuals, size_t first, f32x4 values,
                                      i32x4 chosen) {
  for (size_t lane = 0; lane < 4; lane++) {
    if (chosen[lane] && residuals->count++ < residuals->capacity)
      residuals->items[residuals->count - 1] =
          (ln_residual){.index = first + lane, .value = values[lane]};
  }
}

LN_NOINLINE float ln_to_fixed_point(int32_t *integers, const float *a, size_t first, size_t count,
                                    size_t digits, ln_residuals *residuals) {
  assert(count % 4 == 0 && (digits == 3 || digits == 4));
  static const volatile float least_precision = 0x1p14F; // or V8 rebuilds the vector at each use
  const uint32_t EXPONENT = 0x7f800000;
  const f32x4 limit = f32x4_splat(residuals->outlier_limit);
  const f32x4 precision = f32x4_splat(least_precision);
  f32x4 peaks = f32x4_splat(0), totals = peaks;
  for (size_t i = 0; i < count; i += 4) {
    f32x4 size = f32x4_abs(f32x4_load(a + i));
    size = (f32x4)((i32x4)size & (size <= limit));
    peaks = f32x4_max(peaks, size);
    totals += size;
  }
  // Three signed digits reach a little less than 2^23. Four are kept below 2^30.
  f32x4 reach = f32x4_splat(f32x4_largest(peaks) * 1.005F);
  if (digits == 3) reach = f32x4_max(reach, f32x4_splat(f32x4_sum(totals) / 16));
  // Zeros get a unit of 1, as some CPUs are slow to multiply by a subnormal number.
  const f32x4 binade = reach[0] > 0 ? (f32x4)((u32x4)reach & EXPONENT) : f32x4_splat(1);
  const f32x4 unit =
      f32x4_max(binade * (digits == 3 ? 0x1p-22F : 0x1p-29F), f32x4_splat(0x1p-148F));
  for (size_t i = 0; i < count; i += 4) {
    const f32x4 x = f32x4_load(a + i), size = f32x4_abs(x);
    const i32x4 is_inlier = size <= limit;
    const f32x4 rounded = f32x4_round((f32x4)((i32x4)x & is_inlier) / unit);
    const f32x4 error = x - rounded * unit;
    const i32x4 is_residual = ~is_inlier | (f32x4_abs(error) * precision > size);
    i32x4_store(integers + i, __builtin_convertvector(rounded, i32x4));
    if (u8x16_any((u8x16)is_residual)) add_residuals(residuals, first + i, error, is_residual);
  }
  return unit[0];
}
