// The 128-bit vectors that every kernel uses. Arithmetic, comparisons and shuffles are the
// compiler's vector extensions. What those cannot express is a function here, which is a
// WebAssembly SIMD instruction or, in the native test build, a loop over the lanes.
#ifndef LN_CPU_SIMD_H
#define LN_CPU_SIMD_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __wasm_simd128__
#include <wasm_simd128.h>
#endif

typedef float f32x4 __attribute__((vector_size(16)));
typedef double f64x2 __attribute__((vector_size(16)));
typedef uint64_t u64x2 __attribute__((vector_size(16)));
typedef int32_t i32x4 __attribute__((vector_size(16)));
typedef uint32_t u32x4 __attribute__((vector_size(16)));
typedef int16_t i16x8 __attribute__((vector_size(16)));
typedef uint16_t u16x8 __attribute__((vector_size(16)));
typedef int8_t i8x16 __attribute__((vector_size(16)));
typedef uint8_t u8x16 __attribute__((vector_size(16)));

#define LN_INLINE static inline __attribute__((always_inline))
// V8 optimises a function only between calls of it, so hot loops live in functions of their own.
#define LN_NOINLINE __attribute__((noinline))
#define LN_UNROLL _Pragma("clang loop unroll(full)")
// A loop that is written out in full.
#define LN_EACH(index, count) LN_UNROLL for (size_t index = 0; index < (count); index++)
// The same in steps of two, for vectors that are stored with f32x4_store_pair.
#define LN_EACH_PAIR(index, count) LN_UNROLL for (size_t index = 0; index < (count); index += 2)
// Keeps the compiler from growing a loop that serves only leftovers or rare cases.
#define LN_SCALAR _Pragma("clang loop vectorize(disable)")
// Hides where a pointer or a count came from, so that the compiler addresses memory as written.
#define LN_OPAQUE(variable) __asm__("" : "+r"(variable))
#define LN_SHUFFLE __builtin_shufflevector

// ---- Loads and stores; none needs alignment

LN_INLINE u8x16 u8x16_load(const void *from) {
  u8x16 value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}
LN_INLINE void u8x16_store(void *to, u8x16 value) { __builtin_memcpy(to, &value, sizeof value); }
LN_INLINE f32x4 f32x4_load(const float *from) { return (f32x4)u8x16_load(from); }
LN_INLINE void f32x4_store(float *to, f32x4 value) { u8x16_store(to, (u8x16)value); }
LN_INLINE i32x4 i32x4_load(const int32_t *from) { return (i32x4)u8x16_load(from); }
LN_INLINE void i32x4_store(int32_t *to, i32x4 value) { u8x16_store(to, (u8x16)value); }
LN_INLINE i16x8 i16x8_load(const int16_t *from) { return (i16x8)u8x16_load(from); }
LN_INLINE void i16x8_store(int16_t *to, i16x8 value) { u8x16_store(to, (u8x16)value); }

// V8 can join two vectors into one of 256 bits. It starts from two stores that share an address
// register and have no load between them, and follows their values back to loads of the same kind.
LN_INLINE void f32x4_store_pair(void *to, f32x4 low, f32x4 high) {
#ifdef __wasm_relaxed_simd__
  __asm__("" : "+r"(to), "+r"(low), "+r"(high));
#endif
  f32x4_store(to, low);
  f32x4_store((float *)to + 4, high);
}
LN_INLINE void f32x4_load_pair(const void *from, f32x4 pair[2]) {
  LN_OPAQUE(from);
  LN_EACH (v, 2) pair[v] = f32x4_load((const float *)from + 4 * v);
}

// Reads a byte of each cache line, since WebAssembly has no prefetch instruction.
LN_INLINE void ln_prefetch(const void *from, size_t bytes) {
  enum { CACHE_LINE = 64 };
  for (size_t at = 0; at < bytes; at += CACHE_LINE) (void)((const volatile char *)from)[at];
}

LN_INLINE f32x4 f32x4_splat(float x) { return (f32x4){x, x, x, x}; }
LN_INLINE f64x2 f64x2_splat(double x) { return (f64x2){x, x}; }
LN_INLINE i32x4 i32x4_splat(int32_t x) { return (i32x4){x, x, x, x}; }
LN_INLINE i16x8 i16x8_splat(int16_t x) { return (i16x8){x, x, x, x, x, x, x, x}; }

// Four bytes, repeated. Safari's engine, which is the one without relaxed SIMD, takes three
// instructions for that if the address has a constant offset. So there the offset is added first.
LN_INLINE i32x4 i32x4_load_splat(const void *from) {
#ifndef __wasm_relaxed_simd__
  LN_OPAQUE(from);
#endif
  int32_t value;
  __builtin_memcpy(&value, from, sizeof value);
  return i32x4_splat(value);
}

LN_INLINE f32x4 f32x4_load_splat(const float *from) { return (f32x4)i32x4_load_splat(from); }

// One of four lanes, repeated. Hiding the vector keeps the compiler from loading that lane alone.
LN_INLINE i32x4 i32x4_splat_lane(i32x4 x, size_t lane) {
#ifdef __wasm_simd128__
  LN_OPAQUE(x);
#endif
  return i32x4_splat(x[lane]);
}

// The first `count` lanes, 1 or more. The other lanes repeat the first.
LN_INLINE f32x4 f32x4_load_part(const float *from, size_t count) {
  if (count >= 4) return f32x4_load(from);
  f32x4 value = f32x4_splat(from[0]);
  if (count > 1) value[1] = from[1];
  if (count > 2) value[2] = from[2];
  return value;
}

LN_INLINE void f32x4_store_part(float *to, f32x4 value, size_t count) {
  if (count >= 4) {
    f32x4_store(to, value);
    return;
  }
  to[0] = value[0];
  if (count > 1) to[1] = value[1];
  if (count > 2) to[2] = value[2];
}

// ---- What differs between wasm and plain C

#ifdef __wasm_simd128__
#define LN_LANEWISE(type, lanes, wasm, lane) return (type)(wasm)
#else
#define LN_LANEWISE(type, lanes, wasm, lane)                                                       \
  type result;                                                                                     \
  for (int i = 0; i < (lanes); i++) result[i] = (lane);                                            \
  return result

LN_INLINE int32_t ln_saturate(double x, int32_t low, int32_t high) {
  return x != x ? 0 : x < low ? low : x > high ? high : (int32_t)x;
}
#endif

// a * b + c, rounded once or twice.
LN_INLINE f32x4 f32x4_madd(f32x4 a, f32x4 b, f32x4 c) {
#ifdef __wasm_relaxed_simd__
  return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
#else
  return a * b + c;
#endif
}

LN_INLINE f64x2 f64x2_madd(f64x2 a, f64x2 b, f64x2 c) {
#ifdef __wasm_relaxed_simd__
  return __builtin_wasm_relaxed_madd_f64x2(a, b, c);
#else
  return a * b + c;
#endif
}

// One instruction on x86-64. If either is NaN the result is `a`, so put the data first.
LN_INLINE f32x4 f32x4_min(f32x4 a, f32x4 b) {
  LN_LANEWISE(f32x4, 4, wasm_f32x4_pmin((v128_t)a, (v128_t)b), b[i] < a[i] ? b[i] : a[i]);
}
LN_INLINE f32x4 f32x4_max(f32x4 a, f32x4 b) {
  LN_LANEWISE(f32x4, 4, wasm_f32x4_pmax((v128_t)a, (v128_t)b), a[i] < b[i] ? b[i] : a[i]);
}
LN_INLINE f64x2 f64x2_min(f64x2 a, f64x2 b) {
  LN_LANEWISE(f64x2, 2, wasm_f64x2_pmin((v128_t)a, (v128_t)b), b[i] < a[i] ? b[i] : a[i]);
}
LN_INLINE f64x2 f64x2_max(f64x2 a, f64x2 b) {
  LN_LANEWISE(f64x2, 2, wasm_f64x2_pmax((v128_t)a, (v128_t)b), a[i] < b[i] ? b[i] : a[i]);
}
LN_INLINE f32x4 f32x4_abs(f32x4 a) {
  LN_LANEWISE(f32x4, 4, wasm_f32x4_abs((v128_t)a), fabsf(a[i]));
}
LN_INLINE i8x16 i8x16_abs(i8x16 a) {
  LN_LANEWISE(i8x16, 16, wasm_i8x16_abs((v128_t)a), (int8_t)(a[i] < 0 ? -a[i] : a[i]));
}
LN_INLINE bool u8x16_any(u8x16 a) {
#ifdef __wasm_simd128__
  return wasm_v128_any_true((v128_t)a);
#else
  u32x4 words = (u32x4)a;
  return (words[0] | words[1] | words[2] | words[3]) != 0;
#endif
}
LN_INLINE f32x4 f32x4_sqrt(f32x4 a) {
  LN_LANEWISE(f32x4, 4, wasm_f32x4_sqrt((v128_t)a), sqrtf(a[i]));
}
// To the nearest integer, ties to even.
LN_INLINE f32x4 f32x4_round(f32x4 a) {
  LN_LANEWISE(f32x4, 4, wasm_f32x4_nearest((v128_t)a), rintf(a[i]));
}

// Lanes 0 and 1.
LN_INLINE f64x2 f64x2_from_low(f32x4 a) {
  LN_LANEWISE(f64x2, 2, wasm_f64x2_promote_low_f32x4((v128_t)a), a[i]);
}
// In lanes 0 and 1.
LN_INLINE f32x4 f32x4_from_pair(f64x2 a) {
  LN_LANEWISE(f32x4, 4, wasm_f32x4_demote_f64x2_zero((v128_t)a), i < 2 ? (float)a[i] : 0);
}

// Eight bytes, widened.
LN_INLINE i16x8 i16x8_load_i8(const int8_t *from) {
  LN_LANEWISE(i16x8, 8, wasm_i16x8_load8x8(from), from[i]);
}
LN_INLINE i16x8 i16x8_load_u8(const uint8_t *from) {
  LN_LANEWISE(i16x8, 8, wasm_u16x8_load8x8(from), from[i]);
}

// Sums of the products of neighbouring pairs.
LN_INLINE i32x4 i32x4_dot(i16x8 a, i16x8 b) {
  LN_LANEWISE(i32x4, 4, wasm_i32x4_dot_i16x8((v128_t)a, (v128_t)b),
              (int32_t)((int64_t)a[2 * i] * b[2 * i] + (int64_t)a[2 * i + 1] * b[2 * i + 1]));
}

LN_INLINE i32x4 i32x4_add_pairs(i16x8 a) {
  LN_LANEWISE(i32x4, 4, wasm_i32x4_extadd_pairwise_i16x8((v128_t)a), a[2 * i] + a[2 * i + 1]);
}

// The lanes of `a`, then those of `b`, each saturated.
LN_INLINE i16x8 i16x8_narrow(i32x4 a, i32x4 b) {
  LN_LANEWISE(i16x8, 8, wasm_i16x8_narrow_i32x4((v128_t)a, (v128_t)b),
              (int16_t)ln_saturate(i < 4 ? a[i] : b[i - 4], INT16_MIN, INT16_MAX));
}
LN_INLINE u8x16 u8x16_narrow(i16x8 a, i16x8 b) {
  LN_LANEWISE(u8x16, 16, wasm_u8x16_narrow_i16x8((v128_t)a, (v128_t)b),
              (uint8_t)ln_saturate(i < 8 ? a[i] : b[i - 8], 0, UINT8_MAX));
}

// ---- Built from the above

LN_INLINE f32x4 f32x4_from_i32(i32x4 a) {
#ifdef __wasm_simd128__
  // The compiler converts what it knows is positive as unsigned: eight instructions on x86-64.
  LN_OPAQUE(a);
#endif
  return __builtin_convertvector(a, f32x4);
}
LN_INLINE f64x2 f64x2_from_high(f32x4 a) { return f64x2_from_low(LN_SHUFFLE(a, a, 2, 3, 2, 3)); }
LN_INLINE f32x4 f32x4_from_pairs(f64x2 low, f64x2 high) {
  return LN_SHUFFLE(f32x4_from_pair(low), f32x4_from_pair(high), 0, 1, 4, 5);
}
LN_INLINE f32x4 f32x4_clamp(f32x4 x, f32x4 low, f32x4 high) {
  return f32x4_min(f32x4_max(x, low), high);
}
// `a` where the mask, a comparison's result, is set.
LN_INLINE f32x4 f32x4_select(i32x4 mask, f32x4 a, f32x4 b) {
  return (f32x4)(((i32x4)a & mask) | ((i32x4)b & ~mask));
}

LN_INLINE float f32x4_sum(f32x4 a) {
  a += LN_SHUFFLE(a, a, 2, 3, 0, 1);
  return a[0] + a[1];
}
LN_INLINE float f32x4_largest(f32x4 a) {
  a = f32x4_max(a, LN_SHUFFLE(a, a, 2, 3, 0, 1));
  return f32x4_max(a, LN_SHUFFLE(a, a, 1, 0, 3, 2))[0];
}

LN_INLINE void f32x4_transpose(f32x4 rows[4]) {
  f32x4 low01 = LN_SHUFFLE(rows[0], rows[1], 0, 4, 1, 5);
  f32x4 high01 = LN_SHUFFLE(rows[0], rows[1], 2, 6, 3, 7);
  f32x4 low23 = LN_SHUFFLE(rows[2], rows[3], 0, 4, 1, 5);
  f32x4 high23 = LN_SHUFFLE(rows[2], rows[3], 2, 6, 3, 7);
  rows[0] = LN_SHUFFLE(low01, low23, 0, 1, 4, 5);
  rows[1] = LN_SHUFFLE(low01, low23, 2, 3, 6, 7);
  rows[2] = LN_SHUFFLE(high01, high23, 0, 1, 4, 5);
  rows[3] = LN_SHUFFLE(high01, high23, 2, 3, 6, 7);
}

#endif
