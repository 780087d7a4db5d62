// Finds out how this CPU's dot product instructions behave, by running them on inputs whose results
// WebAssembly leaves open.
#include "device/cpu/qgemm/kernels/byte_dot.h"

#ifndef __wasm__
ln_dot_kind ln_imitated_dot = LN_DOT_SATURATING; // the kind with the most paths
#endif

ln_dot_kind ln_probe_dot(void) {
#ifndef __wasm__
  if (ln_imitated_dot == LN_DOT_INT16) return LN_DOT_INT16;
#endif
#ifdef LN_HAS_BYTE_DOT
  static volatile int32_t one = 1; // so that no compiler answers in the CPU's place
  i32x4 weights = i32x4_splat(0x7f7f7f7f * one), bytes = i32x4_splat(-one);
  int32_t sum = i32x4_dot_bytes_add(weights, bytes, i32x4_splat(0))[0];
  if (sum == 4 * 127 * 255) return LN_DOT_UNSIGNED;
  if (sum == 4 * -127) return LN_DOT_SIGNED;
  if (i16x8_dot_bytes(weights, bytes)[0] == INT16_MAX) return LN_DOT_SATURATING;
#endif
  return LN_DOT_INT16;
}

// WebAssembly leaves the sign of a new NaN to the CPU. Only x86 sets it.
bool ln_is_x86(void) {
#ifdef __wasm__
  static volatile float zero = 0;
  return signbit(zero / zero);
#else
  return ln_imitated_dot != LN_DOT_SIGNED;
#endif
}
