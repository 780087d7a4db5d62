// A mixed-radix Stockham FFT, which needs no bit reversal. A length with a prime factor above 31
// takes Bluestein's method, which turns the transform into a convolution whose length is a power of
// two.
#include "device/cpu/signal/kernels/fft.h"

#include <assert.h>

#include "core/memory.h"
#include "device/cpu/vector/simd.h"

enum { LARGEST_RADIX = 31 };

LN_INLINE ln_complex times(ln_complex a, ln_complex b) {
  return a * b[0] + (ln_complex){-a[1], a[0]} * b[1];
}

LN_INLINE ln_complex conjugate(ln_complex a) { return (ln_complex){a[0], -a[1]}; }

// e^(-2 pi i * part / whole)
static LN_NOINLINE ln_complex root_of_unity(uint64_t part, uint64_t whole) {
  double angle = -6.283185307179586 * ((double)part / (double)whole);
  return (ln_complex){cos(angle), sin(angle)};
}

// One pass of Stockham's method: splits `stride` interleaved transforms into `radix` times as many.
static LN_NOINLINE void split(const ln_fft *fft, const ln_complex *x, ln_complex *y, size_t radix,
                              size_t stride) {
  const size_t size = fft->size, gap = size / radix;
  const ln_complex *roots = fft->roots;
  for (size_t first = 0; first < gap; first += stride) {
    for (size_t i = first, to = first * radix; i < first + stride; i++, to++) {
      ln_complex sum = x[i];
      for (size_t at = i + gap; at < size; at += gap) sum += x[at];
      y[to] = sum;
      if (radix == 2) {
        y[to + stride] = times(x[i] - x[i + gap], roots[first]);
        continue;
      }
      for (size_t r = 1; r < radix; r++) {
        sum = x[i];
        for (size_t at = i + gap, turn = 0; at < size; at += gap) {
          turn += r * gap;
          if (turn >= size) turn -= size;
          sum += times(x[at], roots[turn]);
        }
        y[to + r * stride] = times(sum, roots[first * r]);
      }
    }
  }
}

// Uses `spare` too, and returns the one that holds the result.
static LN_NOINLINE ln_complex *transform(const ln_fft *fft, ln_complex *x, ln_complex *spare) {
  for (size_t stride = 1, radix = 2; stride < fft->size; stride *= radix) {
    while (fft->size / stride % radix) radix++;
    split(fft, x, spare, radix, stride);
    ln_complex *result = spare;
    spare = x;
    x = result;
  }
  return x;
}

size_t ln_fft_plan(ln_fft *fft, size_t length) {
  assert(length);
  size_t rest = length;
  for (size_t factor = 2; factor <= LARGEST_RADIX; factor++) {
    while (rest % factor == 0) rest /= factor;
  }
  fft->length = fft->size = length;
  if (rest == 1) return length;
  for (fft->size = 1; fft->size < ln_size_mul(length, 2);) fft->size = ln_size_mul(fft->size, 2);
  return ln_size_add(ln_size_mul(fft->size, 2), length);
}

void ln_fft_prepare(ln_fft *fft, ln_complex *tables, ln_complex *work) {
  size_t size = fft->size, length = fft->length;
  fft->roots = tables;
  for (size_t i = 0; i < size; i++) fft->roots[i] = root_of_unity(i, size);
  if (size == length) return;
  fft->filter = tables + size;
  fft->chirp = fft->filter + size;
  memset(work, 0, size * sizeof *work);
  for (size_t i = 0; i < length; i++) {
    uint64_t period = 2 * (uint64_t)length;
    fft->chirp[i] = root_of_unity((uint64_t)i * i % period, period);
    work[i] = work[(size - i) % size] = conjugate(fft->chirp[i]) / (double)size;
  }
  memcpy(fft->filter, transform(fft, work, work + size), size * sizeof *work);
}

ln_complex *ln_fft_run(const ln_fft *fft, ln_complex *work) {
  size_t size = fft->size, length = fft->length;
  if (size == length) return transform(fft, work, work + size);
  // A convolution with the chirp. Its inverse transform is the forward one between conjugates.
  for (size_t i = 0; i < length; i++) work[i] = times(work[i], fft->chirp[i]);
  memset(work + length, 0, (size - length) * sizeof *work);
  const ln_complex *x = transform(fft, work, work + size);
  for (size_t i = 0; i < size; i++) work[i] = conjugate(times(x[i], fft->filter[i]));
  x = transform(fft, work, work + size);
  for (size_t i = 0; i < length; i++) work[i] = times(conjugate(x[i]), fft->chirp[i]);
  return work;
}
