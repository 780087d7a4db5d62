// The 8-bit GEMM's microkernels. At each step, one broadcasts four bytes of each row of A and takes
// their dot product with four weights of each of eight columns. A name gives the kind of dot
// product and the tile, as in qgemm_dot_4x8. All come from the same inlined templates.
#include "device/cpu/qgemm/kernels/qgemm_microkernels.h"

#include <assert.h>

#include "device/cpu/vector/kernels/registers.h"

enum { PANEL = LN_QGEMM_PANEL, STEP_BYTES = 4 * LN_QGEMM_ROWS };

// Not constant, so that V8 keeps it in a register and does not rebuild it at each use.
static volatile int16_t one = 1;

// Adds the products of each column's four weights, or two in 16 bits, with those of `a`.
LN_INLINE i32x4 dot_add(ln_dot_kind kind, i32x4 weights, i32x4 a, i32x4 sums, i16x8 ones) {
#ifdef LN_HAS_BYTE_DOT
  if (kind == LN_DOT_SATURATING) {
    // What the engine would do for the form below, but for making the ones each time.
    i16x8 pairs = i16x8_dot_bytes(weights, a);
    return (i32x4)((u32x4)sums + (u32x4)i32x4_dot(pairs, ones));
  }
  if (kind != LN_DOT_INT16) return i32x4_dot_bytes_add(weights, a, sums);
#endif
  (void)kind, (void)ones;
  return (i32x4)((u32x4)sums + (u32x4)i32x4_dot((i16x8)weights, (i16x8)a));
}

typedef i32x4 tile_sums[LN_QGEMM_ROWS][2];

// One step: four bytes of each row of A with one group of B.
LN_INLINE void add_group(ln_dot_kind kind, size_t rows, tile_sums sums, const uint8_t *a,
                         const int8_t *b, i16x8 ones) {
  i32x4 weights[2];
  LN_EACH (v, 2) {
    weights[v] =
        kind == LN_DOT_INT16 ? (i32x4)i16x8_load_i8(b + 8 * v) : (i32x4)u8x16_load(b + 16 * v);
  }
  LN_EACH (r, rows) {
    i32x4 x = i32x4_load_splat(a + 4 * r);
    LN_EACH (v, 2) sums[r][v] = dot_add(kind, weights[v], x, sums[r][v], ones);
  }
}

// A whole panel, in 16 bits for the length of each run.
LN_INLINE void add_runs(tile_sums sums, const uint8_t *a, size_t depth, const int8_t *b,
                        const ln_qgemm_run_start *run, i16x8 ones) {
#ifdef LN_HAS_BYTE_DOT
  LN_EACH (i, 2 * LN_QGEMM_ROWS) sums[i / 2][i % 2] = (i32x4)u8x16_load(run->lanes + i % 2 * 16);
  for (const int8_t *last = b + depth * PANEL, *first = b; b < last;) {
    run++;
    u16x8 lanes[LN_QGEMM_ROWS][2];
    LN_EACH (i, 2 * LN_QGEMM_ROWS) lanes[i / 2][i % 2] = (u16x8)u8x16_load(run->lanes + i % 2 * 16);
    const int8_t *end = first + run->end;
    do {
      const i32x4 left = (i32x4)u8x16_load(b), right = (i32x4)u8x16_load(b + 16);
      LN_EACH (r, LN_QGEMM_ROWS) {
        i32x4 x = i32x4_load_splat(a + 4 * r);
        lanes[r][0] += (u16x8)i16x8_dot_bytes(left, x);
        lanes[r][1] += (u16x8)i16x8_dot_bytes(right, x);
      }
      b += LN_QGEMM_GROUP_BYTES;
      a += STEP_BYTES;
    } while (b < end);
    LN_EACH (i, 2 * LN_QGEMM_ROWS) {
      sums[i / 2][i % 2] =
          (i32x4)((u32x4)sums[i / 2][i % 2] + (u32x4)i32x4_dot((i16x8)lanes[i / 2][i % 2], ones));
    }
  }
#else
  (void)sums, (void)a, (void)depth, (void)b, (void)run, (void)ones;
#endif
}

LN_INLINE void complete(const size_t ROWS, tile_sums sums, const uint32_t *row_sums,
                        const ln_qgemm_columns *columns, bool to_float) {
  LN_EACH (r, ROWS) {
    const u32x4 row_sum = (u32x4)i32x4_load_splat(row_sums + r);
    LN_EACH (v, 2)
      sums[r][v] = (i32x4)((u32x4)sums[r][v] + (columns->terms[v] + row_sum * columns->shifts[v]));
  }
  if (!to_float) return;
  LN_EACH (v, 2) {
    LN_EACH (r, ROWS)
      sums[r][v] = (i32x4)(f32x4_from_i32(sums[r][v]) * columns->scales[v] + columns->biases[v]);
  }
}

LN_INLINE void finish_panel(const ln_dot_kind KIND, const size_t ROWS, const ln_qgemm_strip *strip,
                            size_t row, size_t panel, tile_sums sums, float *const c[],
                            i16x8 ones) {
  if (KIND == LN_DOT_SATURATING) {
    const uint8_t *a = strip->a + row * strip->a_stride;
    for (uint32_t i = strip->excess_ends[panel]; i < strip->excess_ends[panel + 1]; i++) {
      add_group(KIND, ROWS, sums, a + strip->excess[i].row * LN_QGEMM_ROWS,
                strip->excess[i].weights, ones);
    }
  }
  complete(ROWS, sums, strip->row_sums + row, strip->columns + panel, strip->to_float);
  LN_EACH (r, ROWS) {
    LN_EACH (v, 2) f32x4_store(c[r] + panel * PANEL + 4 * v, (f32x4)sums[r][v]);
  }
}

LN_INLINE void multiply_tile(const ln_dot_kind KIND, const bool IN_RUNS,
                             const ln_qgemm_strip *strip, size_t row) {
  const size_t B_STEP = KIND == LN_DOT_INT16 ? 16 : 32, depth = strip->depth;
  const i16x8 ones = i16x8_splat(one);
  const uint8_t *a = strip->a + row * strip->a_stride;
  const int8_t *b = strip->b;
  float *c[LN_QGEMM_ROWS];
  LN_EACH (r, LN_QGEMM_ROWS) c[r] = strip->c + ln_min(row + r, strip->rows - 1) * strip->c_stride;
  for (size_t panel = 0; panel < strip->panels; panel++) {
    tile_sums sums = {0};
    if (IN_RUNS) {
      add_runs(sums, a, depth, b, strip->runs + panel * ln_qgemm_most_runs(depth), ones);
      b += depth * PANEL;
    } else {
      const int8_t *end = b + depth * PANEL;
      for (const uint8_t *step = a; b < end; step += STEP_BYTES, b += B_STEP)
        add_group(KIND, LN_QGEMM_ROWS, sums, step, b, ones);
    }
    finish_panel(KIND, LN_QGEMM_ROWS, strip, row, panel, sums, c, ones);
  }
}

// One row is bound by reading B. Memory serves a few long streams faster than one, so it takes
// panels that lie far apart.
LN_INLINE void multiply_row(const ln_dot_kind KIND, const ln_qgemm_strip *strip, size_t row) {
  enum { STREAMS = LN_QGEMM_ROWS };
  const size_t B_STEP = KIND == LN_DOT_INT16 ? 16 : 32, size = strip->depth * PANEL;
  const size_t panels = strip->panels, apart = ln_ceil_div(panels, STREAMS);
  const i16x8 ones = i16x8_splat(one);
  float *const c = strip->c + row * strip->c_stride;
  for (size_t first = 0; first < apart; first++) {
    const uint8_t *a = strip->a + row * strip->a_stride;
    const int8_t *b[STREAMS];
    LN_EACH (p, STREAMS) b[p] = strip->b + ln_min(first + p * apart, panels - 1) * size;
    tile_sums sums = {0}, kept;
    for (size_t at = 0; at < size; at += B_STEP, a += STEP_BYTES) {
      LN_EACH (p, STREAMS) add_group(KIND, 1, sums + p, a, b[p] + at, ones);
    }
    memcpy(kept, sums, sizeof sums);
    for (size_t p = 0; first + p * apart < panels; p++)
      finish_panel(KIND, 1, strip, row, first + p * apart, kept + p, &c, ones);
  }
}

#define MICROKERNELS(name, kind)                                                                   \
  static void qgemm_##name##_1x32(const ln_qgemm_strip *strip, size_t row) {                       \
    multiply_row(kind, strip, row);                                                                \
  }                                                                                                \
  static void qgemm_##name##_4x8(const ln_qgemm_strip *strip, size_t row) {                        \
    multiply_tile(kind, false, strip, row);                                                        \
  }
MICROKERNELS(int16, LN_DOT_INT16)
#ifdef LN_HAS_BYTE_DOT
MICROKERNELS(dot, LN_DOT_UNSIGNED)
MICROKERNELS(saturating, LN_DOT_SATURATING)

// Two panels at once, which share the loads of A. Of an odd number, the last is computed twice.
static LN_NOINLINE void qgemm_dot_4x16(const ln_qgemm_strip *strip, size_t row) {
  const size_t size = strip->depth * PANEL, panels = strip->panels;
  const i16x8 ones = i16x8_splat(one);
  float *c[LN_QGEMM_ROWS];
  LN_EACH (r, LN_QGEMM_ROWS) c[r] = strip->c + ln_min(row + r, strip->rows - 1) * strip->c_stride;
  for (size_t first = 0; first < panels; first += 2) {
    const size_t pair[] = {first, ln_min(first + 1, panels - 1)};
    const uint8_t *a = strip->a + row * strip->a_stride;
    const int8_t *b[] = {strip->b + pair[0] * size, strip->b + pair[1] * size};
    tile_sums sums[2] = {0};
    for (const int8_t *end = b[0] + size; b[0] < end; a += STEP_BYTES) {
      const i32x4 rows = (i32x4)u8x16_load(a);
      i32x4 weights[2][2];
      LN_EACH (p, 2) {
        LN_OPAQUE(b[p]);
        LN_EACH (v, 2) weights[p][v] = (i32x4)u8x16_load(b[p] + 16 * v);
        b[p] += LN_QGEMM_GROUP_BYTES;
      }
      LN_EACH (r, LN_QGEMM_ROWS) {
        const i32x4 x = i32x4_splat_lane(rows, r);
        LN_EACH (i, 4) {
          i32x4 *sum = &sums[i / 2][r][i % 2];
          *sum = i32x4_dot_bytes_add(weights[i / 2][i % 2], x, *sum);
        }
      }
    }
    LN_EACH (p, 2)
      finish_panel(LN_DOT_SIGNED, LN_QGEMM_ROWS, strip, row, pair[p], sums[p], c, ones);
  }
}

static LN_NOINLINE void qgemm_runs_4x8(const ln_qgemm_strip *strip, size_t row) {
  multiply_tile(LN_DOT_SATURATING, true, strip, row);
}
#endif

static void (*const microkernels[][2])(const ln_qgemm_strip *strip, size_t row) = {
    [LN_DOT_INT16] = {qgemm_int16_1x32, qgemm_int16_4x8},
#ifdef LN_HAS_BYTE_DOT
    [LN_DOT_UNSIGNED] = {qgemm_dot_1x32, qgemm_dot_4x8},
    [LN_DOT_SIGNED] = {qgemm_dot_1x32, qgemm_dot_4x8},
    [LN_DOT_SATURATING] = {qgemm_saturating_1x32, qgemm_saturating_4x8},
#endif
};

void ln_qgemm_tiles(const ln_qgemm_strip *strip) {
  assert(strip->depth % 4 == 0);
  assert(!strip->runs || strip->kind == LN_DOT_SATURATING);
  for (size_t row = 0; row < strip->rows; row += LN_QGEMM_ROWS) {
#ifdef LN_HAS_BYTE_DOT
    if (strip->runs) {
      qgemm_runs_4x8(strip, row);
      continue;
    }
    if (strip->rows - row > 1 && strip->kind != LN_DOT_SATURATING && strip->kind != LN_DOT_INT16 &&
        ln_probe_registers(strip->panels * PANEL * strip->depth) != LN_REGISTERS_USUAL) {
      qgemm_dot_4x16(strip, row);
      continue;
    }
#endif
    microkernels[strip->kind][strip->rows - row > 1](strip, row);
  }
}
