// Comparisons, minimum and maximum, boolean logic and selection, a vector at a time. One loop
// serves every kind of comparison: it finds which outcome holds, and picks the answer for that
// outcome with masks.
#include "device/cpu/elementwise/kernels/compare.h"

#include <assert.h>

#include "device/cpu/vector/simd.h"

// Reads a row a vector at a time. A repeated element comes from a splat that the caller holds.
typedef struct {
  const uint8_t *next;
  size_t advance;
} cursor;

LN_INLINE cursor cursor_of(ln_row row, const void *splat) {
  return (cursor){.next = row.step ? row.data : splat, .advance = row.step * 16};
}

LN_INLINE u8x16 take(cursor *from) {
  u8x16 value = u8x16_load(from->next);
  from->next += from->advance;
  return value;
}

LN_INLINE float float_at(ln_row row, size_t i) { return ((const float *)row.data)[i * row.step]; }
LN_INLINE uint8_t byte_at(ln_row row, size_t i) {
  return ((const uint8_t *)row.data)[i * row.step];
}
LN_INLINE i32x4 mask_of(unsigned bits) { return i32x4_splat(-(bits != 0)); }

LN_INLINE void store_flags(uint8_t *to, i32x4 flags) {
  i16x8 halves = i16x8_narrow(flags, flags);
  int32_t bytes = ((i32x4)u8x16_narrow(halves, halves))[0];
  __builtin_memcpy(to, &bytes, 4);
}

void ln_compare_f32(uint8_t *out, ln_row a, ln_row b, size_t count, unsigned outcomes) {
  const i32x4 less = i32x4_splat((outcomes & LN_LESS) != 0);
  const i32x4 equal = i32x4_splat((outcomes & LN_EQUAL) != 0);
  const i32x4 greater = i32x4_splat((outcomes & LN_GREATER) != 0);
  const i32x4 unordered = i32x4_splat((outcomes & LN_UNORDERED) != 0);
  const i32x4 a_splat = i32x4_load_splat(a.data), b_splat = i32x4_load_splat(b.data);
  cursor as = cursor_of(a, &a_splat), bs = cursor_of(b, &b_splat);
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    f32x4 x = (f32x4)take(&as), y = (f32x4)take(&bs);
    i32x4 at_most = x <= y, at_least = x >= y;
    i32x4 holds = (at_most & ((at_least & equal) | (~at_least & less))) |
                  (~at_most & ((at_least & greater) | (~at_least & unordered)));
    store_flags(out + i, holds);
  }
  LN_SCALAR for (; i < count; i++) {
    float x = float_at(a, i), y = float_at(b, i);
    out[i] = outcomes >> LN_OUTCOME_BIT(x, y) & 1;
  }
}

LN_INLINE int64_t integer_at(ln_row row, size_t i, size_t size) {
  return size == 4 ? ((const int32_t *)row.data)[i * row.step]
                   : ((const int64_t *)row.data)[i * row.step];
}

typedef int64_t i64x2 __attribute__((vector_size(16)));

// Attention masks are often made by comparing int64. Returns how many elements it has done.
LN_INLINE size_t equal_x64(uint8_t *out, ln_row a, ln_row b, size_t count) {
  const i64x2 a_splat = (i64x2){0} + integer_at(a, 0, 8),
              b_splat = (i64x2){0} + integer_at(b, 0, 8);
  cursor as = cursor_of(a, &a_splat), bs = cursor_of(b, &b_splat);
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    i32x4 same[2];
    LN_EACH (v, 2) same[v] = (i32x4)((i64x2)take(&as) == (i64x2)take(&bs));
    store_flags(out + i, LN_SHUFFLE(same[0], same[1], 0, 2, 4, 6) & 1);
  }
  return i;
}

void ln_compare_integers(uint8_t *out, ln_row a, ln_row b, size_t count, unsigned outcomes,
                         size_t size) {
  assert(size == 4 || size == 8);
  size_t i = size == 8 && outcomes == LN_EQUAL ? equal_x64(out, a, b, count) : 0;
  LN_SCALAR for (; i < count; i++) {
    int64_t x = integer_at(a, i, size), y = integer_at(b, i, size);
    out[i] = outcomes >> LN_OUTCOME_BIT(x, y) & 1;
  }
}

void ln_match_bits(uint8_t *out, ln_row a, size_t count, int32_t mask, int32_t bits) {
  const int32_t *words = a.data;
  size_t i = 0;
  for (; a.step && i + 4 <= count; i += 4)
    store_flags(out + i, ((i32x4_load(words + i) & mask) == bits) & 1);
  LN_SCALAR for (; i < count; i++) out[i] = (words[i * a.step] & mask) == bits;
}

void ln_extreme_f32(float *out, ln_row a, ln_row b, size_t count, unsigned outcome) {
  assert(outcome == LN_LESS || outcome == LN_GREATER);
  // The lesser of two numbers is the greater of their negations, negated.
  const i32x4 flip = mask_of(outcome == LN_LESS) & INT32_MIN;
  const i32x4 a_splat = i32x4_load_splat(a.data), b_splat = i32x4_load_splat(b.data);
  cursor as = cursor_of(a, &a_splat), bs = cursor_of(b, &b_splat);
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    f32x4 x = (f32x4)((i32x4)take(&as) ^ flip), y = (f32x4)((i32x4)take(&bs) ^ flip);
    f32x4_store(out + i, (f32x4)(((i32x4)f32x4_max(x, y) | (y != y)) ^ flip));
  }
  LN_SCALAR for (; i < count; i++) {
    float x = float_at(a, i), y = float_at(b, i);
    out[i] = y != y || (outcome == LN_LESS ? y < x : y > x) ? y : x;
  }
}

void ln_logic(uint8_t *out, ln_row a, ln_row b, size_t count, unsigned truth) {
  const u8x16 zero = {0}, a_splat = zero + byte_at(a, 0), b_splat = zero + byte_at(b, 0);
  const u8x16 none = zero + (uint8_t)(truth & 1), one = zero + (uint8_t)(truth >> 1 & 1);
  const u8x16 both = zero + (uint8_t)(truth >> 2 & 1);
  cursor as = cursor_of(a, &a_splat), bs = cursor_of(b, &b_splat);
  size_t i = 0;
  for (; i + 16 <= count; i += 16) {
    u8x16 x = take(&as), y = take(&bs);
    u8x16_store(out + i, (none & ~(x | y)) | (one & (x ^ y)) | (both & x & y));
  }
  LN_SCALAR for (; i < count; i++) out[i] = truth >> (byte_at(a, i) + byte_at(b, i)) & 1;
}

// Returns how many elements it has done.
LN_INLINE size_t select_x32(float *out, ln_row condition, ln_row a, ln_row b, size_t count) {
  const i32x4 a_splat = i32x4_load_splat(a.data), b_splat = i32x4_load_splat(b.data);
  const i32x4 own_flag = {1, 1 << 8, 1 << 16, 1 << 24};
  const uint32_t repeated = byte_at(condition, 0) * 0x01010101U;
  const uint8_t *flags = condition.step ? condition.data : (const void *)&repeated;
  cursor as = cursor_of(a, &a_splat), bs = cursor_of(b, &b_splat);
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    i32x4 unset = (i32x4_load_splat(flags + i * condition.step) & own_flag) == 0;
    f32x4_store(out + i, f32x4_select(unset, (f32x4)take(&bs), (f32x4)take(&as)));
  }
  return i;
}

void ln_select(void *out, ln_row condition, ln_row a, ln_row b, size_t count, size_t size) {
  assert(size <= 16 && __builtin_popcountl(size) == 1);
  size_t i = size == 4 ? select_x32(out, condition, a, b, count) : 0;
  LN_SCALAR for (; i < count; i++) {
    ln_row chosen = byte_at(condition, i) ? a : b;
    const char *from = (const char *)chosen.data + i * chosen.step * size;
    char *to = (char *)out + i * size;
    switch (size) {
      case 1: *to = *from; break;
      case 2: __builtin_memmove(to, from, 2); break;
      case 4: __builtin_memmove(to, from, 4); break;
      case 8: __builtin_memmove(to, from, 8); break;
      default: __builtin_memmove(to, from, 16);
    }
  }
}
