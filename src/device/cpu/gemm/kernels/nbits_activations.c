// Converts rows of activations for the kernels of nbits_int8.c, in chunks of 32. A chunk is either
// quantised symmetrically to 8 bits, by its largest magnitude, or converted to 24-bit fixed point
// and split into three 8-bit digits.
#include "device/cpu/gemm/kernels/nbits_activations.h"

#include "core/threads.h"

static LN_NOINLINE void quantize_chunks(const float *a, size_t count, bool sums_16_bits,
                                        chunk *to) {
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
      i32x4 integers[4];
      LN_EACH (i, 4) {
        f32x4 ratio = f32x4_load(a + 16 * half + 4 * i) / scale;
        integers[i] = (i32x4)(f32x4_min(f32x4_max(low, ratio), high) + round) - (i32x4)round;
      }
      i16x8 first = i16x8_narrow(integers[0], integers[1]),
            second = i16x8_narrow(integers[2], integers[3]);
      store_in_step_order(first, second, to->steps[half * STEPS / 2]);
      sums += first + second;
    }
    // The halves of a word, which are what the two sums of a pair take.
    i32x4 quarters = i32x4_add_pairs(sums);
    quarters += LN_SHUFFLE(quarters, quarters, 1, 0, 3, 2);
    int32_t front = quarters[0], back = quarters[2];
    to->scale = (scale[0] + f32x4_sum(poison)) / GAIN;
    to->sum = (float)((front + back) * GAIN);
    to->start = sums_16_bits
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
      store_in_step_order(i16x8_narrow(digits[0], digits[1]), i16x8_narrow(digits[2], digits[3]),
                          to[d].steps[half * STEPS / 2]);
    }
  }
  int32_t sum = __builtin_reduce_add(sums);
  to->sum = (float)sum;
  to[0].start = (uint32_t)sum * (uint32_t)-MIDDLE_WEIGHT;
  to[1].start = (uint32_t)sum;
}

// `a` holds `count` chunks of a row, from chunk `first` on.
static void write_chunks(const int8_work *work, size_t row, const float *a, size_t first,
                         size_t count) {
  chunk *to = first_chunk(work, row) + first * TILE_ROWS;
  if (!HAS_DIGITS || !work->residuals) {
    quantize_chunks(a, count, work->sums_16_bits, to);
    return;
  }
  for (size_t i = 0; i < count; i++)
    split_chunk(a + i * CHUNK, (first + i) * CHUNK, work->residuals + row, to + i * TILE_ROWS);
}

static void quantize_rows(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const int8_work *work = context;
  size_t k = work->matmul->b.k, whole = k / CHUNK;
  for (size_t row = begin; row < end; row++) {
    const float *a = work->matmul->a + row * k;
    write_chunks(work, row, a, 0, whole);
    if (k % CHUNK == 0) continue;
    float last[CHUNK] = {0};
    memcpy(last, a + whole * CHUNK, k % CHUNK * sizeof *a);
    write_chunks(work, row, last, whole, 1);
  }
}

void ln_nbits_quantize_rows(const int8_work *work) {
  ln_parallel(work->matmul->m, 2 * (uint64_t)work->matmul->b.k, quantize_rows, work);
}
