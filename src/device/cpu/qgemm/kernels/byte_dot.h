// Dot products of int8 weights with bytes. Relaxed SIMD leaves open what they do with a byte above
// 127. Each engine and CPU does one of three things, which a probe tells apart.
#ifndef LN_CPU_QGEMM_KERNELS_BYTE_DOT_H
#define LN_CPU_QGEMM_KERNELS_BYTE_DOT_H

#include "device/cpu/vector/simd.h"

typedef enum {
  LN_DOT_INT16,      // there is no such product, so the bytes are widened to 16 bits
  LN_DOT_UNSIGNED,   // reads them as uint8 (x86-64 with AVX-VNNI)
  LN_DOT_SIGNED,     // reads them as int8 (ARM)
  LN_DOT_SATURATING, // reads them as uint8, but saturates each sum of two products to 16 bits
} ln_dot_kind;

ln_dot_kind ln_probe_dot(void);

// There i32x4_dot is one instruction. On ARM it is three.
bool ln_is_x86(void);

#if defined(__wasm_relaxed_simd__) || !defined(__wasm__)
#define LN_HAS_BYTE_DOT

#ifndef __wasm__
// The native build imitates whichever kind its tests set, as one machine has only one.
extern ln_dot_kind ln_imitated_dot;

LN_INLINE int32_t ln_pair_dot(i32x4 weights, i32x4 bytes, int pair) {
  int32_t sum = 0;
  for (int i = 2 * pair; i < 2 * pair + 2; i++) {
    sum += ((i8x16)weights)[i] *
           (ln_imitated_dot == LN_DOT_SIGNED ? ((i8x16)bytes)[i] : ((u8x16)bytes)[i]);
  }
  return ln_imitated_dot == LN_DOT_SATURATING ? ln_saturate(sum, INT16_MIN, INT16_MAX) : sum;
}
#endif

// Sums of two neighbouring products.
LN_INLINE i16x8 i16x8_dot_bytes(i32x4 weights, i32x4 bytes) {
  LN_LANEWISE(i16x8, 8, wasm_i16x8_relaxed_dot_i8x16_i7x16((v128_t)weights, (v128_t)bytes),
              (int16_t)ln_pair_dot(weights, bytes, i));
}

// `sums` plus the sums of four.
LN_INLINE i32x4 i32x4_dot_bytes_add(i32x4 weights, i32x4 bytes, i32x4 sums) {
  LN_LANEWISE(i32x4, 4,
              wasm_i32x4_relaxed_dot_i8x16_i7x16_add((v128_t)weights, (v128_t)bytes, (v128_t)sums),
              (int32_t)((int64_t)sums[i] + ln_pair_dot(weights, bytes, 2 * i) +
                        ln_pair_dot(weights, bytes, 2 * i + 1)));
}
#endif

#endif
