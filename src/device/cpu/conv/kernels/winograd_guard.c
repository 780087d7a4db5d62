// Decides where Winograd's method is accurate, by comparing the exponents of the largest values.
//
// The method mixes all of a tile's inputs and all of a filter's taps, and relies on what an output
// should not see to cancel. It cancels only to within the rounding error of the largest value. So
// the method is used only for filters whose taps are of similar size, and for tiles whose windows
// are.
#include "device/cpu/conv/kernels/winograd_guard.h"

#include <assert.h>

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/vector/simd.h"

// Differences between exponents, and the highest exponent.
enum {
  WINDOW_SPREAD = 5,
  TAP_SPREAD = 8,
  CHANNEL_SPREAD = 10,
  HIGHEST = 127 + 48, // below which no sum of products overflows
};

// The exponent of the least power of two that none of four or more numbers exceeds, with float32's
// bias. It is 0 only for zeros, and 255 for NaN.
LN_INLINE uint8_t peak_exponent(const float *values, size_t count) {
  u32x4 peak = (u32x4)f32x4_load(values + count - 4) << 1;
  size_t i = 0;
  for (; i + 16 <= count; i += 16) {
    LN_EACH (j, 4)
      peak = __builtin_elementwise_max(peak, (u32x4)f32x4_load(values + i + 4 * j) << 1);
  }
  for (; i + 4 < count; i += 4)
    peak = __builtin_elementwise_max(peak, (u32x4)f32x4_load(values + i) << 1);
  peak = __builtin_elementwise_max(peak, LN_SHUFFLE(peak, peak, 2, 3, 0, 1));
  peak = __builtin_elementwise_max(peak, LN_SHUFFLE(peak, peak, 1, 0, 3, 2));
  return (uint8_t)((ln_min(peak[0], 0xff000000) + 0xffffff) >> 24);
}

static bool are_alike(size_t least, size_t most, size_t spread) {
  return !most || (least && most - least <= spread && most <= HIGHEST);
}

// ---- Weights

static bool filter_suits(const float *filter, size_t taps, size_t channels) {
  size_t least = UINT8_MAX, most = 0, count = taps * channels, zeros = 0, coarse = 0;
  for (size_t tap = 0; tap < taps; tap++) {
    size_t exponent = peak_exponent(filter + tap * channels, channels);
    least = ln_min(least, exponent);
    most = ln_max(most, exponent);
  }
  if (!most) return true;
  // A sparse filter may see only zeros in a window that has other numbers too.
  for (size_t i = 0; i < count; i++) zeros += filter[i] == 0;
  // Whole numbers and short binary fractions give exact sums, which the method's sixths would not.
  while (coarse < count && filter[coarse] * 256 == rintf(filter[coarse] * 256)) coarse++;
  return are_alike(least, most, TAP_SPREAD) && zeros < count / 4 && coarse < count;
}

bool ln_winograd_suits(const float *filters, size_t count, size_t taps, size_t channels) {
  if (taps < 3 || channels < 4) return false;
  for (size_t i = 0; i < count; i++) {
    if (!filter_suits(filters + i * taps * channels, taps, channels)) return false;
  }
  return true;
}

// ---- Inputs

typedef struct {
  const ln_conv_2d *conv;
  uint8_t *exponents;
} measure_work;

// Whether a few of a pixel's channels, at most a quarter, are far above the others that are not
// zero. Such outliers would hide from the guard how the other channels differ between windows, and
// a filter may read only those.
LN_INLINE bool has_outlier_channels(const float *pixel, size_t channels, uint8_t exponent) {
  const i32x4 near_peak =
      i32x4_splat(exponent > CHANNEL_SPREAD ? (exponent - CHANNEL_SPREAD) << 23 : 0);
  i32x4 near = {0}, zeros = {0}; // negated counts
  size_t i = 0;
  for (; i + 16 <= channels; i += 16) {
    LN_EACH (j, 4) near += (i32x4)f32x4_abs(f32x4_load(pixel + i + 4 * j)) > near_peak;
    // Most pixels are cleared well before their last channel.
    if (4 * (size_t)-__builtin_reduce_add(near) > channels) return false;
  }
  for (; i < channels; i += 4)
    near += (i32x4)f32x4_abs(f32x4_load(pixel + ln_min(i, channels - 4))) > near_peak;
  for (i = 0; i < channels; i += 4) zeros += f32x4_load(pixel + ln_min(i, channels - 4)) == 0;
  return exponent && __builtin_reduce_add(-4 * near - zeros) <= (int32_t)ln_round_up(channels, 4);
}

static void measure_pixels(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const measure_work work = *(const measure_work *)context;
  const float *input = work.conv->input;
  const size_t channels = work.conv->in_channels;
  for (size_t i = begin; i < end; i++) {
    const uint8_t exponent = peak_exponent(input + i * channels, channels);
    work.exponents[i] =
        has_outlier_channels(input + i * channels, channels, exponent) ? UINT8_MAX : exponent;
  }
}

static void raise_exponents(uint8_t *restrict to, const uint8_t *restrict from, size_t count) {
  for (size_t i = 0; i < count; i++) to[i] = to[i] < from[i] ? from[i] : to[i];
}

// Raises one row of windows to the pixels of one row of the input.
static void measure_windows(const ln_window_axis *x, const uint8_t *pixels, uint8_t *windows) {
  for (size_t tap = 0; tap < x->kernel; tap++) {
    ptrdiff_t shift = (ptrdiff_t)(tap * x->dilation) - x->pad;
    size_t window = shift < 0 ? (size_t)-shift : 0, pixel = shift < 0 ? 0 : (size_t)shift;
    if (window < x->output && pixel < x->input)
      raise_exponents(windows + window, pixels + pixel,
                      ln_min(x->output - window, x->input - pixel));
  }
}

uint8_t *ln_window_exponents(const ln_conv_2d *conv) {
  assert(conv->x.stride == 1 && conv->in_channels >= 4);
  const ln_window_axis *y = &conv->y, *x = &conv->x;
  size_t rows = conv->images * y->output, pixels = conv->images * y->input * x->input;
  uint8_t *windows = ln_alloc(rows * x->output + pixels, 1);
  if (!windows) return NULL;
  measure_work work = {.conv = conv, .exponents = windows + rows * x->output};
  ln_parallel(pixels, conv->in_channels / 2 + 8, measure_pixels, &work);
  memset(windows, 0, rows * x->output);
  for (size_t row = 0; row < rows; row++) {
    size_t top = row % y->output * y->stride - (size_t)y->pad; // wraps, if in the padding
    for (size_t tap = 0; tap < y->kernel; tap++) {
      size_t line = top + tap * y->dilation;
      if (line >= y->input) continue;
      measure_windows(x, work.exponents + (row / y->output * y->input + line) * x->input,
                      windows + row * x->output);
    }
  }
  return windows;
}

bool ln_windows_are_alike(const uint8_t *exponents, size_t width, ln_pixel_grid grid) {
  uint8_t least = UINT8_MAX, most = 0;
  for (size_t row = 0; row < grid.rows; row++) {
    for (size_t column = 0; column < grid.columns; column++) {
      uint8_t exponent = exponents[grid.first + row * width + column * grid.step];
      least = exponent < least ? exponent : least;
      most = exponent > most ? exponent : most;
    }
  }
  return are_alike(least, most, WINDOW_SPREAD);
}
