// Tells the CPUs and engines apart by the NaNs that they make, which WebAssembly leaves open.
#include "device/cpu/vector/kernels/registers.h"

#include "device/cpu/qgemm/kernels/byte_dot.h"

#ifdef __wasm_relaxed_simd__

// Written out, or the compiler would choose the order of the operands.
LN_INLINE f32x4 add_in_order(f32x4 first, f32x4 second) {
  f32x4 sum;
  __asm__("local.get %1\n local.get %2\n f32x4.add\n local.set %0"
          : "=r"(sum)
          : "r"(first), "r"(second));
  return sum;
}

typedef struct {
  f32x4 nans[4], joined[2], apart[3];
  float other_nan;
} nan_sums;

// Of two NaNs, an addition on x86-64 gives the first. To join two additions, V8 puts their operands
// in the same order. So two that take their NaNs in opposite orders come out alike if they are
// joined, as those stored side by side can be. The two that are stored apart are a control.
static LN_NOINLINE void add_nans(nan_sums *sums, size_t turns) {
  for (; turns; turns--) {
    __asm__ volatile("" : "+r"(sums) : : "memory");
    const f32x4 other = f32x4_splat(sums->other_nan), *nans = sums->nans;
    f32x4_store_pair(sums->joined, add_in_order(nans[0], other), add_in_order(other, nans[1]));
    sums->apart[0] = add_in_order(nans[2], other);
    sums->apart[2] = add_in_order(other, nans[3]);
  }
}

static bool joins_vectors(size_t turns) {
  nan_sums sums = {.other_nan = __builtin_nanf("1")};
  LN_EACH (i, 4) sums.nans[i] = f32x4_splat(NAN);
  add_nans(&sums, turns);
  return ((i32x4)sums.joined[0])[0] == ((i32x4)sums.joined[1])[0] &&
         ((i32x4)sums.apart[0])[0] != ((i32x4)sums.apart[2])[0];
}

// V8 optimises a function once it has run for a while. So the probe gets a hundredth of the time of
// the first products. After those, only large ones ask it again. Threads that race here at worst
// repeat some turns.
ln_registers ln_probe_registers(size_t work) {
  enum { WARM_UP_TURNS = 250000, WORK_PER_TURN = 8192, LARGE = 1 << 20 };
  static volatile size_t turns_taken;
  static volatile ln_registers found;
  const bool is_warm = turns_taken >= WARM_UP_TURNS;
  if (found != LN_REGISTERS_USUAL || (is_warm && work < LARGE)) return found;
  const size_t turns = is_warm ? 1 : work / WORK_PER_TURN + 1;
  if (!is_warm) turns_taken += turns;
  if (!ln_is_x86()) {
    found = LN_REGISTERS_MANY;
  } else if (joins_vectors(turns)) {
    found = LN_REGISTERS_JOINED;
  }
  return found;
}

#else

// The native build imitates each kind along with a kind of dot product, for the sanitizers.
ln_registers ln_probe_registers(size_t work) {
  (void)work;
#ifndef __wasm__
  if (ln_imitated_dot == LN_DOT_UNSIGNED) return LN_REGISTERS_JOINED;
#endif
  return ln_is_x86() ? LN_REGISTERS_USUAL : LN_REGISTERS_MANY;
}

#endif
