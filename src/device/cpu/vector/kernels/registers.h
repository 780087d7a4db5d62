// The vector registers that the engine gives a kernel. With more than the usual, the microkernels
// take wider tiles, which give the same bits as the others.
#ifndef LN_CPU_VECTOR_REGISTERS_H
#define LN_CPU_VECTOR_REGISTERS_H

#include "device/cpu/vector/simd.h"

// Engines without relaxed SIMD join no vectors, and only their float32 GEMM gains from a wide tile.
#if defined(__wasm_relaxed_simd__) || !defined(__wasm__)
#define LN_HAS_WIDE_TILES
#endif

typedef enum {
  LN_REGISTERS_USUAL, // 16 of 128 bits, as on x86-64; or not known
  // 32, on ARM. There a load takes several instructions, above all where the engine checks bounds,
  // as on Android. So a tile loads four numbers of A at once, and uses each for two panels. Without
  // relaxed SIMD, the multiplication itself then picks the lane.
  LN_REGISTERS_MANY,
  // 16, but V8 joins pairs of vectors into 256 bits (see f32x4_store_pair). One panel then leaves
  // too few independent sums to hide a multiplication's latency.
  LN_REGISTERS_JOINED,
} ln_registers;

// `work` is about how many multiplications the answer is for. It can change to LN_REGISTERS_JOINED
// in a model's first tenth of a second, when V8's optimising compiler has reached the probe.
ln_registers ln_probe_registers(size_t work);

#endif
