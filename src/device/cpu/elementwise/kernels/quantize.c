// Vector loops that quantise float32 to 8 or 16 bits and back. They round by adding 1.5 * 2^23,
// which leaves the nearest integer in a float's low bits. Dynamic quantisation makes one pass for
// the range and a second to quantise.
#include "device/cpu/elementwise/kernels/quantize.h"

#include <assert.h>

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/vector/simd.h"

enum {
  GROUP = 16,      // elements in one vector of bytes
  PIECE = 1 << 14, // elements in one call of a loop, so that V8 soon runs optimised code
};

// Adding 1.5 * 2^23 rounds a small float to an integer, which it leaves in the low bits.
#define ROUNDER 12582912.0F
enum { ROUNDER_BITS = 0x4b400000 };

static bool has_16_bits(const ln_quantization *quantization) {
  return quantization->high - quantization->low > UINT8_MAX;
}

static LN_NOINLINE void quantize_f32_x16(const ln_quantization *to, const float *x, uint8_t *q,
                                         size_t count, float rounder) {
  const f32x4 scale = f32x4_splat(to->scale), round = f32x4_splat(rounder);
  const f32x4 low = f32x4_splat((float)(to->low - to->zero_point));
  const f32x4 high = f32x4_splat((float)(to->high - to->zero_point));
  const i16x8 zero = i16x8_splat((int16_t)to->zero_point);
  for (const float *end = x + count; x < end; x += 8, q += 16) {
    u16x8 integers[2];
    LN_EACH (i, 2) {
      integers[i] = (u16x8)(f32x4_min(f32x4_max(low, f32x4_load(x + 4 * i) / scale), high) + round);
    }
    u8x16_store(
        q, (u8x16)(LN_SHUFFLE(integers[0], integers[1], 0, 2, 4, 6, 8, 10, 12, 14) + (u16x8)zero));
  }
}

static LN_NOINLINE void quantize_f32_x8(const ln_quantization *to, const float *x, uint8_t *q,
                                        size_t count, float rounder) {
  const f32x4 scale = f32x4_splat(to->scale), round = f32x4_splat(rounder);
  const f32x4 low = f32x4_splat((float)(to->low - to->zero_point));
  const f32x4 high = f32x4_splat((float)(to->high - to->zero_point));
  // Counting from `low` lets signed and unsigned results narrow alike.
  const i32x4 origin = i32x4_splat(ROUNDER_BITS + to->low - to->zero_point);
  const u8x16 base = (u8x16){0} + (uint8_t)to->low;
  const bool divides = to->scale != 1;
  for (const float *end = x + count; x < end; x += GROUP, q += GROUP) {
    f32x4 ratios[4];
    i32x4 integers[4];
    LN_EACH (i, 4) ratios[i] = f32x4_load(x + 4 * i);
    if (divides) {
      LN_EACH (i, 4) ratios[i] /= scale;
    }
    LN_EACH (i, 4) {
      f32x4 ratio = f32x4_min(f32x4_max(low, ratios[i]), high);
      integers[i] = (i32x4)(ratio + round) - origin;
    }
    u8x16 bytes = u8x16_narrow(i16x8_narrow(integers[0], integers[1]),
                               i16x8_narrow(integers[2], integers[3]));
    u8x16_store(q, bytes + base);
  }
}

void ln_quantize(const ln_quantization *quantization, const float *x, void *q, size_t count) {
  assert(quantization->low < quantization->high &&
         quantization->high - quantization->low <= UINT16_MAX);
  // Read through a volatile, or the compiler would rebuild the vector inside the loop.
  static const volatile float rounder = ROUNDER;
  const size_t size = 1 + has_16_bits(quantization), whole = count - count % GROUP;
  void (*quantize)(const ln_quantization *, const float *, uint8_t *, size_t, float) =
      size > 1 ? quantize_f32_x16 : quantize_f32_x8;
  uint8_t *bytes = q;
  for (size_t i = 0; i < whole; i += PIECE) {
    quantize(quantization, x + i, bytes + i * size, ln_min(PIECE, whole - i), rounder);
  }
  if (whole == count) return;
  float last[GROUP] = {0};
  uint8_t result[2 * GROUP];
  memcpy(last, x + whole, (count - whole) * sizeof *x);
  quantize(quantization, last, result, GROUP, rounder);
  memcpy(bytes + whole * size, result, (count - whole) * size);
}

static LN_NOINLINE void dequantize_x16_f32(const ln_quantization *from, const uint16_t *q, float *x,
                                           size_t count) {
  const int32_t flip = -from->low, zero = from->zero_point + flip;
  const float scale = from->scale;
  const u16x8 flips = (u16x8){0} + (uint16_t)flip;
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    u16x8 integers = (u16x8)u8x16_load(q + i) ^ flips;
    i32x4 first = __builtin_convertvector(LN_SHUFFLE(integers, integers, 0, 1, 2, 3), i32x4);
    i32x4 second = __builtin_convertvector(LN_SHUFFLE(integers, integers, 4, 5, 6, 7), i32x4);
    f32x4_store(x + i, f32x4_from_i32(first - zero) * scale);
    f32x4_store(x + i + 4, f32x4_from_i32(second - zero) * scale);
  }
#pragma clang loop vectorize(disable)
  for (; i < count; i++) x[i] = (float)((q[i] ^ flip) - zero) * scale;
}

static LN_NOINLINE void dequantize_x8_f32(const ln_quantization *from, const uint8_t *q, float *x,
                                          size_t count) {
  // Flipping the top bit makes a signed byte an unsigned one that is 128 higher.
  const int32_t flip = from->low < 0 ? 128 : 0, zero = from->zero_point + flip;
  const float scale = from->scale;
  const i16x8 flips = i16x8_splat((int16_t)flip), zeros = i16x8_splat((int16_t)zero);
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    i16x8 integers = (i16x8_load_u8(q + i) ^ flips) - zeros;
    i32x4 first = __builtin_convertvector(LN_SHUFFLE(integers, integers, 0, 1, 2, 3), i32x4);
    i32x4 second = __builtin_convertvector(LN_SHUFFLE(integers, integers, 4, 5, 6, 7), i32x4);
    f32x4_store(x + i, f32x4_from_i32(first) * scale);
    f32x4_store(x + i + 4, f32x4_from_i32(second) * scale);
  }
#pragma clang loop vectorize(disable)
  for (; i < count; i++) x[i] = (float)((q[i] ^ flip) - zero) * scale;
}

void ln_dequantize(const ln_quantization *quantization, const void *q, float *x, size_t count) {
  for (size_t i = 0; i < count; i += PIECE) {
    size_t piece = ln_min(PIECE, count - i);
    if (has_16_bits(quantization)) {
      dequantize_x16_f32(quantization, (const uint16_t *)q + i, x + i, piece);
    } else {
      dequantize_x8_f32(quantization, (const uint8_t *)q + i, x + i, piece);
    }
  }
}

void ln_look_up_bytes(const uint8_t *table, const uint8_t *x, uint8_t *y, size_t count) {
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    LN_UNROLL for (size_t j = i; j < i + 8; j++) y[j] = table[x[j]];
  }
  for (; i < count; i++) y[i] = table[x[i]];
}

typedef struct {
  float low, high;
} range;

static LN_NOINLINE void widen_range(range *seen, const float *x, size_t count) {
  f32x4 low[4], high[4];
  LN_EACH (j, 4) {
    low[j] = f32x4_splat(seen->low);
    high[j] = f32x4_splat(seen->high);
  }
  size_t i = 0;
  for (; i + GROUP <= count; i += GROUP) {
    LN_EACH (j, 4) {
      f32x4 values = f32x4_load(x + i + 4 * j);
      low[j] = f32x4_min(low[j], values);
      high[j] = f32x4_max(high[j], values);
    }
  }
  for (; i < count; i++) {
    low[0] = f32x4_min(low[0], f32x4_splat(x[i]));
    high[0] = f32x4_max(high[0], f32x4_splat(x[i]));
  }
  seen->low = -f32x4_largest(-f32x4_min(f32x4_min(low[0], low[1]), f32x4_min(low[2], low[3])));
  seen->high = f32x4_largest(f32x4_max(f32x4_max(high[0], high[1]), f32x4_max(high[2], high[3])));
}

// It is measured in slices, and quantised in groups.
typedef struct {
  const float *x;
  uint8_t *q;
  size_t count, slice;
  range *ranges; // of each piece, at its first slice
  ln_quantization quantization;
} dynamic_work;

static void measure_task(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const dynamic_work *work = context;
  size_t last = ln_min(end * work->slice, work->count);
  for (size_t i = begin * work->slice; i < last; i += PIECE) {
    widen_range(&work->ranges[begin], work->x + i, ln_min(PIECE, last - i));
  }
}

static void quantize_task(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const dynamic_work *work = context;
  size_t first = begin * GROUP, last = ln_min(end * GROUP, work->count);
  ln_quantize(&work->quantization, work->x + first, work->q + first, last - first);
}

ln_quantization ln_quantize_dynamic(const float *x, uint8_t *q, size_t count) {
  enum { MOST_SLICES = 64 };
  range ranges[MOST_SLICES], all = {.low = 0, .high = 0};
  size_t groups = ln_ceil_div(count, GROUP), slice = (groups / MOST_SLICES + 1) * GROUP;
  size_t slices = ln_ceil_div(count, slice);
  memset(ranges, 0, sizeof ranges);
  dynamic_work work = {.x = x,
                       .q = q,
                       .count = count,
                       .slice = slice,
                       .ranges = ranges,
                       .quantization = {.high = UINT8_MAX}};
  ln_parallel(slices, slice / 4, measure_task, &work);
  widen_range(&all, &ranges->low, 2 * slices);
  // All zeros would give a scale of 0, and then 0 / 0.
  float scale = all.high == all.low ? 1 : (all.high - all.low) / UINT8_MAX;
  float zero = 0 - all.low / scale;
  work.quantization.scale = scale;
  work.quantization.zero_point = zero > UINT8_MAX ? UINT8_MAX : zero > 0 ? (int32_t)rintf(zero) : 0;
  ln_parallel(groups, LN_QUANTIZE_COST, quantize_task, &work);
  return work.quantization;
}
