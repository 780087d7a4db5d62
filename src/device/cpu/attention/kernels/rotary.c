// Rotary position embedding of one head, four pairs at a time. Each pair is multiplied, as a
// complex number, by cosine + i * sine.
#include "device/cpu/attention/kernels/rotary.h"

#include "device/cpu/vector/simd.h"

void ln_apply_rotary(float *x, const float *cosines, const float *sines, size_t pairs,
                     bool interleaved) {
  size_t i = 0, step = interleaved ? 2 : 1;
  for (; i + 4 <= pairs; i += 4) {
    float *first = x + i * step, *second = first + (interleaved ? 4 : pairs);
    f32x4 a = f32x4_load(first), b = f32x4_load(second);
    f32x4 real = interleaved ? LN_SHUFFLE(a, b, 0, 2, 4, 6) : a;
    f32x4 imaginary = interleaved ? LN_SHUFFLE(a, b, 1, 3, 5, 7) : b;
    f32x4 cosine = f32x4_load(cosines + i), sine = f32x4_load(sines + i);
    a = real * cosine - imaginary * sine;
    b = real * sine + imaginary * cosine;
    f32x4_store(first, interleaved ? LN_SHUFFLE(a, b, 0, 4, 1, 5) : a);
    f32x4_store(second, interleaved ? LN_SHUFFLE(a, b, 2, 6, 3, 7) : b);
  }
  LN_SCALAR for (; i < pairs; i++) {
    float *first = x + i * step, *second = first + (interleaved ? 1 : pairs);
    float real = *first, imaginary = *second;
    *first = real * cosines[i] - imaginary * sines[i];
    *second = real * sines[i] + imaginary * cosines[i];
  }
}
