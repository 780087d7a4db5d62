#include "device/cpu/gemm/nbits_chunks.h"

#include <float.h>

#include "core/threads.h"

static LN_NOINLINE void round_chunks(const float *a, size_t count, bool in_halves, chunk *to) {
  static const volatile float limit = INT8_MAX, rounder = 0x1.8p23F;
  const f32x4 high = f32x4_splat(limit), low = -high, round = f32x4_splat(rounder);
  for (; count--; a += CHUNK, to += TILE_ROWS) {
    f32x4 largest = f32x4_splat(0), poison = largest;
    LN_EACH (i, CHUNK / 4) {
      f32x4 x = f32x4_load(a + 4 * i);
      largest = f32x4_max(largest, f32x4_abs(x));
      poison = f32x4_madd(x, f32x4_splat(0), poison); // so that NaN is not rounded away
    }
    f32x4 scale = f32x4_splat(f32x4_largest(largest)) / high;
    i16x8 sums = {0};
    for (size_t half = 0; half < 2; half++) {
      i32x4 levels[4];
      LN_EACH (i, 4) {
        f32x4 ratio = f32x4_load(a + 16 * half + 4 * i) / scale;
        levels[i] = (i32x4)(f32x4_min(f32x4_max(low, ratio), high) + round) - (i32x4)round;
      }
      i16x8 first = i16x8_narrow(levels[0], levels[1]), second = i16x8_narrow(levels[2], levels[3]);
      arrange(first, second, to->steps[half * STEPS / 2]);
      sums += first + second;
    }
    // The halves of a word, which are what the two sums of a pair take.
    i32x4 quarters = i32x4_add_pairs(sums);
    quarters += LN_SHUFFLE(quarters, quarters, 1, 0, 3, 2);
    int32_t front = quarters[0], back = quarters[2];
    to->scale = (scale[0] + f32x4_sum(poison)) / GAIN;
    to->sum = (float)((front + back) * GAIN);
    to->start = in_halves
                    ? (uint16_t)(-LARGEST_WEIGHT * front) | (uint32_t)(-LARGEST_WEIGHT * back) << 16
                    : (uint32_t)(-LARGEST_WEIGHT * GAIN * (front + back));
  }
}

// The scale is a power of two, so that numbers of few bits stay exact. All of them are finite.
static LN_NOINLINE void split_chunks(const float *a, size_t count, chunk *to) {
  const uint32_t DIGIT_SIGNS = 0x808080, EXPONENT = 0x7f800000;
  for (; count--; a += CHUNK, to += TILE_ROWS) {
    f32x4 sizes = f32x4_splat(0);
    for (size_t i = 0; i < CHUNK; i += 4) sizes = f32x4_max(sizes, f32x4_abs(f32x4_load(a + i)));
    // Three signed digits reach a little less than 2^23.
    const float largest = f32x4_largest(sizes) * 1.005F;
    const f32x4 scale =
        (f32x4)((u32x4)f32x4_max(f32x4_splat(largest), f32x4_splat(FLT_MIN)) & EXPONENT) * 0x1p-22F;
    i32x4 sums = {0};
    for (size_t half = 0; half < 2; half++) {
      u32x4 words[4];
      LN_EACH (i, 4) {
        i32x4 levels =
            __builtin_convertvector(f32x4_round(f32x4_load(a + 16 * half + 4 * i) / scale), i32x4);
        sums += levels;
        words[i] = ((u32x4)levels + DIGIT_SIGNS) ^ DIGIT_SIGNS;
      }
      for (size_t d = 0; d < DIGITS; d++) {
        i32x4 digits[4];
        LN_EACH (i, 4) digits[i] = (i32x4)(words[i] >> 8 * d & 0xff);
        arrange(i16x8_narrow(digits[0], digits[1]), i16x8_narrow(digits[2], digits[3]),
                to[d].steps[half * STEPS / 2]);
      }
    }
    int32_t sum = __builtin_reduce_add(sums);
    to->scale = largest > 0 ? scale[0] : 0; // some CPUs are slow to multiply by a subnormal number
    to->sum = (float)sum;
    to->start = (uint32_t)sum * (uint32_t)-MIDDLE_WEIGHT;
  }
}

static void write_chunks(const bytes_job *job, const float *a, size_t count, chunk *to) {
  if (HAS_DIGITS && job->in_digits) {
    split_chunks(a, count, to);
  } else {
    round_chunks(a, count, job->in_halves, to);
  }
}

static void round_rows(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const bytes_job *job = context;
  size_t k = job->product->b.k, whole = k / CHUNK;
  for (size_t row = begin; row < end; row++) {
    const float *a = job->product->a + row * k;
    write_chunks(job, a, whole, first_chunk(job, row));
    if (k % CHUNK == 0) continue;
    float last[CHUNK] = {0};
    memcpy(last, a + whole * CHUNK, k % CHUNK * sizeof *a);
    write_chunks(job, last, 1, first_chunk(job, row) + whole * TILE_ROWS);
  }
}

void ln_nbits_round_rows(const bytes_job *job) {
  ln_parallel(job->product->m, 2 * (uint64_t)job->product->b.k, round_rows, job);
}
