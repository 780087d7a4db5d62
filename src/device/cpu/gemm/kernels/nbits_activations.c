#include "device/cpu/gemm/kernels/nbits_activations.h"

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

static LN_NOINLINE void split_chunk(const float *a, size_t first, ln_residuals *residuals,
                                    chunk *to) {
  int32_t integers[CHUNK];
  to->scale = ln_to_fixed_point(integers, a, first, CHUNK, DIGITS, residuals);
  i32x4 sums = {0};
  for (size_t half = 0; half < 2; half++) {
    u32x4 words[4];
    LN_EACH (i, 4) {
      i32x4 values = i32x4_load(integers + 16 * half + 4 * i);
      sums += values;
      words[i] = LN_SIGNED_DIGITS((u32x4)values);
    }
    for (size_t d = 0; d < DIGITS; d++) {
      i32x4 digits[4];
      LN_EACH (i, 4) digits[i] = (i32x4)(words[i] >> 8 * d & 0xff);
      arrange(i16x8_narrow(digits[0], digits[1]), i16x8_narrow(digits[2], digits[3]),
              to[d].steps[half * STEPS / 2]);
    }
  }
  int32_t sum = __builtin_reduce_add(sums);
  to->sum = (float)sum;
  to[0].start = (uint32_t)sum * (uint32_t)-MIDDLE_WEIGHT;
  to[1].start = (uint32_t)sum;
}

// `a` holds `count` chunks of a row, from chunk `first` on.
static void write_chunks(const bytes_job *job, size_t row, const float *a, size_t first,
                         size_t count) {
  chunk *to = first_chunk(job, row) + first * TILE_ROWS;
  if (!HAS_DIGITS || !job->residuals) {
    round_chunks(a, count, job->in_halves, to);
    return;
  }
  for (size_t i = 0; i < count; i++)
    split_chunk(a + i * CHUNK, (first + i) * CHUNK, job->residuals + row, to + i * TILE_ROWS);
}

static void round_rows(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const bytes_job *job = context;
  size_t k = job->product->b.k, whole = k / CHUNK;
  for (size_t row = begin; row < end; row++) {
    const float *a = job->product->a + row * k;
    write_chunks(job, row, a, 0, whole);
    if (k % CHUNK == 0) continue;
    float last[CHUNK] = {0};
    memcpy(last, a + whole * CHUNK, k % CHUNK * sizeof *a);
    write_chunks(job, row, last, whole, 1);
  }
}

void ln_nbits_round_rows(const bytes_job *job) {
  ln_parallel(job->product->m, 2 * (uint64_t)job->product->b.k, round_rows, job);
}
