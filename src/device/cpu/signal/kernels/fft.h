// The discrete Fourier transform of any length, in float64 and O(n log n) time.
#ifndef LN_CPU_SIGNAL_KERNELS_FFT_H
#define LN_CPU_SIGNAL_KERNELS_FFT_H

#include <stddef.h>

// The real part, then the imaginary one.
typedef double ln_complex __attribute__((vector_size(16)));

typedef struct {
  size_t length;
  // `length` itself, or, if that has a large prime factor, a power of two for Bluestein's method.
  size_t size;
  ln_complex *roots, *chirp, *filter;
} ln_fft;

// For a length of 1 or more. Returns how many numbers ln_fft_prepare needs for its tables.
size_t ln_fft_plan(ln_fft *fft, size_t length);
// `work` is 2 * size numbers, here and below.
void ln_fft_prepare(ln_fft *fft, ln_complex *tables, ln_complex *work);
// Transforms the first `length` numbers of `work`, and returns where in it the result is.
ln_complex *ln_fft_run(const ln_fft *fft, ln_complex *work);

#endif
