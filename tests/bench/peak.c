// The most arithmetic that wasm can do on this machine: independent chains that stay in registers.
// Each function runs `turns` turns, and returns how many operations those were.
#include "device/cpu/vector/simd.h"

enum { CHAINS = 12 };

static volatile int32_t one = 1, sink;

#define PEAK(name, type, operations, step)                                                         \
  __attribute__((export_name(#name))) double name(int turns);                                      \
  double name(int turns) {                                                                         \
    type y = (type)f32x4_splat(0.5F * (float)one), x[CHAINS];                                      \
    LN_UNROLL for (int i = 0; i < CHAINS; i++) x[i] = (type)f32x4_splat((float)one);               \
    for (int turn = 0; turn < turns; turn++) {                                                     \
      LN_UNROLL for (int i = 0; i < CHAINS; i++) x[i] = (step);                                    \
    }                                                                                              \
    LN_UNROLL for (int i = 0; i < CHAINS; i++) sink = ((i32x4)x[i])[i % 4];                        \
    return (double)turns * CHAINS * (operations);                                                  \
  }

PEAK(float32, f32x4, 8, f32x4_madd(x[i], y, y))

// Every way to add products of bytes into 32 bits. Which is quickest depends on the CPU.
PEAK(int8_widened, i32x4, 16, y + i32x4_dot((i16x8)x[i], (i16x8)y))
#ifdef __wasm_relaxed_simd__
PEAK(int8_dot, i32x4, 32, wasm_i32x4_relaxed_dot_i8x16_i7x16_add(x[i], y, y))
PEAK(int8_pairs, i32x4, 32,
     y + i32x4_dot((i16x8)wasm_i16x8_relaxed_dot_i8x16_i7x16(x[i], y), (i16x8)y))
#endif
