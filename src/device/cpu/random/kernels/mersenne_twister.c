// The Mersenne Twister, which refills its whole state at a time in loops that the compiler
// vectorises. Two words make each uniform float64, and Marsaglia's polar method makes normal ones.
#include "device/cpu/random/kernels/mersenne_twister.h"

#include "core/memory.h"
#include "device/cpu/vector/simd.h"

enum { WORDS = LN_TWISTER_WORDS, MIDDLE = 397 };

void ln_twister_seed(ln_twister *twister, uint32_t seed) {
  for (uint32_t i = 0; i < WORDS; i++) {
    twister->words[i] = seed;
    seed = 1812433253 * (seed ^ seed >> 30) + i + 1;
  }
  twister->left = 0;
}

static LN_NOINLINE void twist_run(uint32_t *words, const uint32_t *restrict partners,
                                  size_t count) {
  for (size_t i = 0; i < count; i++) {
    uint32_t x = (words[i] & 0x80000000) | (words[i + 1] & 0x7FFFFFFF);
    words[i] = partners[i] ^ x >> 1 ^ (-(x & 1) & 0x9908B0DF);
  }
}

LN_INLINE u32x4 temper(u32x4 x) {
  x ^= x >> 11;
  x ^= x << 7 & 0x9D2C5680;
  x ^= x << 15 & 0xEFC60000;
  return x ^ x >> 18;
}

static LN_NOINLINE void refill(ln_twister *twister) {
  // In runs that do not overlap their partners, which lie MIDDLE words further around.
  enum { RUN = WORDS - MIDDLE };
  uint32_t *words = twister->words;
  twist_run(words, words + MIDDLE, RUN);
  words[WORDS] = words[0];
  for (size_t i = RUN; i < WORDS; i += RUN)
    twist_run(words + i, words + i - RUN, ln_min(RUN, WORDS - i));

  for (size_t i = 0; i < WORDS; i += 4) {
    u32x4 x = temper((u32x4)u8x16_load(words + i));
    i32x4 highs = (i32x4)(LN_SHUFFLE(x, x, 0, 2, 0, 2) >> 5);
    i32x4 lows = (i32x4)(LN_SHUFFLE(x, x, 1, 3, 1, 3) >> 6);
    f64x2 high = __builtin_convertvector(LN_SHUFFLE(highs, highs, 0, 1), f64x2);
    f64x2 low = __builtin_convertvector(LN_SHUFFLE(lows, lows, 0, 1), f64x2);
    u8x16_store(twister->numbers + i / 2, (u8x16)((high * 0x1p26 + low) * 0x1p-53));
  }
  twister->left = WORDS / 2;
}

void ln_random_uniform(ln_twister *twister, double *values, size_t count) {
  for (size_t taken; count; count -= taken, values += taken, twister->left -= taken) {
    if (!twister->left) refill(twister);
    taken = ln_min(count, twister->left);
    memcpy(values, twister->numbers + WORDS / 2 - twister->left, taken * sizeof *values);
  }
}

// Marsaglia's polar method: points are drawn until enough lie inside the unit circle.
void ln_random_normal(ln_twister *twister, double *values, size_t count) {
  count += count % 2;
  for (size_t kept = 0; kept < count;) {
    ln_random_uniform(twister, values + kept, count - kept);
    for (size_t i = kept; i < count; i += 2) {
      double y = 2 * values[i] - 1, x = 2 * values[i + 1] - 1, square = x * x + y * y;
      values[kept] = x;
      values[kept + 1] = y;
      kept += (size_t)2 * ((square < 1) & (square != 0));
    }
  }
  LN_SCALAR for (size_t i = 0; i < count; i += 2) {
    double square = values[i] * values[i] + values[i + 1] * values[i + 1];
    double scale = sqrt(-2 * log(square) / square);
    values[i] *= scale;
    values[i + 1] *= scale;
  }
}
