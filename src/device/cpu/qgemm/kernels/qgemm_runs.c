// Finds runs of weights whose products can be accumulated in 16 bits without overflow. Under
// LN_DOT_SATURATING, half of the multiplications do nothing but widen sums from 16 to 32 bits, and
// a run needs only one widening.
//
// With 128 taken from each activation, a lane's sum over a run is at most 128 times the sum of its
// weights' magnitudes. That fits 16 bits while the latter is at most 255. Starting the lane at -128
// times the sum of its weights has the same effect as that subtraction, however it wraps on the
// way.
#include "device/cpu/qgemm/kernels/qgemm_microkernels.h"

#ifdef LN_HAS_BYTE_DOT

enum { GROUP_BYTES = LN_QGEMM_GROUP_BYTES };

static volatile int32_t byte_ones = 0x01010101;

LN_NOINLINE void ln_qgemm_find_runs(ln_qgemm_run_start *run, const int8_t *panel, size_t depth,
                                    size_t longest) {
  const i32x4 ones = i32x4_splat(byte_ones);
  const i16x8 word_ones = (i16x8)((u16x8)ones >> 8);
  ln_qgemm_run_start *totals = run++;
  u32x4 column_sums[2] = {0};
  for (size_t offset = 0; offset < depth; run++) {
    i16x8 sums[2] = {0}, sizes[2] = {0};
    for (size_t end = ln_min(depth, offset + 4 * longest); offset < end;
         offset += 4, panel += GROUP_BYTES) {
      i32x4 weights[2];
      LN_EACH (v, 2) {
        weights[v] = (i32x4)u8x16_load(panel + 16 * v);
        sizes[v] += i16x8_dot_bytes(ones, (i32x4)i8x16_abs((i8x16)weights[v]));
      }
      if (u8x16_any((u8x16)((sizes[0] | sizes[1]) >> 8))) break;
      LN_EACH (v, 2) sums[v] += i16x8_dot_bytes(weights[v], ones);
    }
    LN_EACH (v, 2) {
      u8x16_store(run->lanes + 16 * v, (u8x16)((u16x8)-sums[v] << 7));
      column_sums[v] += (u32x4)i32x4_dot(sums[v], word_ones);
    }
    run->end = (uint32_t)(offset * LN_QGEMM_PANEL);
  }
  LN_EACH (v, 2) u8x16_store(totals->lanes + 16 * v, (u8x16)(column_sums[v] << 7));
}

#else

void ln_qgemm_find_runs(ln_qgemm_run_start *run, const int8_t *panel, size_t depth,
                        size_t longest) {
  (void)run, (void)panel, (void)depth, (void)longest;
}

#endif
