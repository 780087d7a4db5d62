// The float32 GEMM's microkernels. Each keeps a tile of C in registers, and at each step along k
// adds the outer product of a column of A, broadcast one element at a time, with a row of packed B.
// A name gives the tile's rows and columns, as in gemm_f32_6x8. All come from one inlined template.
#include "device/cpu/gemm/kernels/gemm_microkernels.h"

#include <assert.h>

#include "device/cpu/vector/kernels/registers.h"

enum { PANEL = LN_GEMM_PANEL, MOST_ROWS = 6, MOST_VECTORS = 8, UNROLLED_STEPS = 8 };

typedef f32x4 tile_sums[MOST_ROWS][MOST_VECTORS];

// The rows of A and the panels of B, from some step along k on.
typedef struct {
  const float *a[MOST_ROWS], *b[MOST_VECTORS / 2];
} cursor;

// Adds step `i` from the cursor. `fours` has the next four numbers of each row, or is NULL.
LN_INLINE void add_step(const size_t ROWS, const size_t VECTORS, tile_sums sums, cursor *at,
                        size_t i, const i32x4 *fours) {
  LN_EACH (p, (VECTORS + 1) / 2) LN_OPAQUE(at->b[p]); // or the offset is not made part of the loads
  f32x4 weights[MOST_VECTORS];
  LN_EACH (v, VECTORS) weights[v] = f32x4_load(&at->b[v / 2][i * PANEL + v % 2 * 4]);
  LN_EACH (r, ROWS) {
    f32x4 x = fours ? (f32x4)i32x4_splat_lane(fours[r], i) : f32x4_load_splat(at->a[r] + i);
    LN_EACH (v, VECTORS) sums[r][v] = f32x4_madd(x, weights[v], sums[r][v]);
  }
}

LN_INLINE void advance(const size_t ROWS, const size_t VECTORS, cursor *at, size_t steps) {
  LN_EACH (r, ROWS) at->a[r] += steps;
  LN_EACH (p, (VECTORS + 1) / 2) at->b[p] += steps * PANEL;
  LN_EACH (r, ROWS) LN_OPAQUE(at->a[r]);
}

// Adds the product of ROWS rows of A with VECTORS / 2 panels of B.
//
// V8 spends an instruction on each address that changes, and the CPU cannot decode those as fast as
// it multiplies, so an iteration of the loop takes several steps. Testing for the end after each
// keeps the compilers from mixing the steps, which would need more registers than there are.
LN_INLINE void accumulate(const size_t ROWS, const size_t VECTORS, tile_sums sums,
                          const float *first_row, size_t a_stride, const float *first_panel,
                          size_t k) {
  const bool IN_FOURS = ROWS == 4 && VECTORS == 4; // ARM's tile, with the registers to hold them
  const size_t STEPS = ROWS < 4 || IN_FOURS ? 1
                       : VECTORS <= 2       ? UNROLLED_STEPS
                                            : UNROLLED_STEPS / 2;
  cursor at;
  LN_EACH (r, ROWS) at.a[r] = first_row + r * a_stride;
  LN_EACH (p, (VECTORS + 1) / 2) at.b[p] = first_panel + p * PANEL * k;
  size_t left = k;
  for (; IN_FOURS && left >= 4; left -= 4) {
    i32x4 fours[MOST_ROWS];
    LN_EACH (r, ROWS) fours[r] = (i32x4)f32x4_load(at.a[r]);
    LN_EACH (i, 4) {
      if (i && left == i) break;
      add_step(ROWS, VECTORS, sums, &at, i, fours);
      LN_OPAQUE(left);
    }
    advance(ROWS, VECTORS, &at, 4);
  }
  for (;; left -= STEPS) {
    LN_EACH (i, STEPS) {
      if (left == i) return;
      add_step(ROWS, VECTORS, sums, &at, i, NULL);
    }
    advance(ROWS, VECTORS, &at, STEPS);
    LN_OPAQUE(left);
  }
}

// ROWS rows from `row` on, in tiles of VECTORS vectors from `panel` on for as long as those fit.
// A single row is bound by the latency of its additions, so the fewer rows, the more panels.
LN_INLINE void multiply(const size_t ROWS, const size_t VECTORS, const ln_gemm_strip *strip,
                        size_t row, size_t panel) {
  const size_t PANELS = (VECTORS + 1) / 2, k = strip->k;
  for (; panel + PANELS <= strip->panels; panel += PANELS) {
    const size_t column = panel * PANEL;
    tile_sums sums;
    LN_EACH (v, VECTORS) {
      LN_EACH (r, ROWS) sums[r][v] = f32x4_splat(0);
    }

    accumulate(ROWS, VECTORS, sums, strip->a + row * strip->a_stride, strip->a_stride,
               strip->b + column * k, k);

    // Last, as a separate addition would come: sums that started from a large bias would round at
    // every step.
    if (strip->bias) {
      LN_EACH (v, VECTORS) {
        f32x4 bias = f32x4_load(strip->bias + column + 4 * v);
        LN_EACH (r, ROWS) sums[r][v] += bias;
      }
    }
    if (strip->residual.data) {
      const ptrdiff_t stride = strip->residual.row_stride;
      const float *residual = strip->residual.data + (ptrdiff_t)row * stride + column;
      LN_EACH (r, ROWS) {
        LN_OPAQUE(residual);
        LN_EACH (v, VECTORS) sums[r][v] += f32x4_load(residual + 4 * v);
        residual += stride;
      }
    }
    if (strip->clamps) {
      LN_EACH (r, ROWS) {
        LN_EACH (v, VECTORS) sums[r][v] = f32x4_max(sums[r][v], f32x4_splat(strip->low));
      }
      if (strip->high < INFINITY) { // as a rectifier's is not
        LN_EACH (r, ROWS) {
          LN_EACH (v, VECTORS) sums[r][v] = f32x4_min(sums[r][v], f32x4_splat(strip->high));
        }
      }
    }
    const size_t c_stride = strip->c_stride;
    float *c = strip->c + row * c_stride + column;
    LN_EACH (r, ROWS) {
      LN_OPAQUE(c);
      LN_EACH (v, VECTORS) f32x4_store(c + 4 * v, sums[r][v]);
      c += c_stride;
    }
  }
}

typedef void microkernel(const ln_gemm_strip *strip, size_t row, size_t panel);

#define MICROKERNEL(rows, columns)                                                                 \
  static LN_NOINLINE void gemm_f32_##rows##x##columns(const ln_gemm_strip *strip, size_t row,      \
                                                      size_t panel) {                              \
    multiply(rows, (columns) / 4, strip, row, panel);                                              \
  }
MICROKERNEL(1, 8)
MICROKERNEL(1, 32)
MICROKERNEL(2, 8)
MICROKERNEL(2, 16)
MICROKERNEL(3, 8)
MICROKERNEL(4, 8)
#ifdef __wasm_relaxed_simd__
MICROKERNEL(5, 8)
MICROKERNEL(6, 8)
#endif

static LN_NOINLINE void gemm_f32_tallest_x4(const ln_gemm_strip *strip, size_t row) {
  multiply(LN_GEMM_ROWS, 1, strip, row, 0);
}

static microkernel *const one_panel[LN_GEMM_ROWS] = {
    gemm_f32_1x8, gemm_f32_2x8, gemm_f32_3x8, gemm_f32_4x8,
#ifdef __wasm_relaxed_simd__
    gemm_f32_5x8, gemm_f32_6x8,
#endif
};
static microkernel *const four_over_rows_panels[2] = {gemm_f32_1x32, gemm_f32_2x16};

MICROKERNEL(4, 16)
#ifdef LN_HAS_WIDE_TILES
MICROKERNEL(5, 16)
#endif

// Covers as many rows as it can with tiles of five and of four, and returns how many that is. Four
// suit ARM better, and five suit joined vectors.
static size_t multiply_in_wide_tiles(const ln_gemm_strip *strip) {
  if (strip->rows < 4 || strip->panels < 2) return 0;
  const ln_registers registers = ln_probe_registers(strip->rows * strip->panels * PANEL * strip->k);
  if (registers == LN_REGISTERS_USUAL) return 0;
  size_t row = 0;
  for (size_t left = strip->rows, rows; left >= 4 && left != 6; left -= rows, row += rows) {
    microkernel *tile = gemm_f32_4x16;
    rows = 4;
#ifdef LN_HAS_WIDE_TILES
    if (left % 4 || (left > 16 && registers == LN_REGISTERS_JOINED)) {
      tile = gemm_f32_5x16;
      rows = 5;
    }
#endif
    tile(strip, row, 0);
    // Of an odd number of panels, that has left the last.
    for (size_t done = 0, some; strip->panels % 2 && done < rows; done += some) {
      some = ln_min(rows - done, LN_GEMM_ROWS);
      one_panel[some - 1](strip, row + done, strip->panels - 1);
    }
  }
  return row;
}

void ln_gemm_tiles(const ln_gemm_strip *strip) {
  assert(strip->rows && strip->panels);
  assert(!strip->residual.data || strip->residual.step == 1);
  for (size_t row = multiply_in_wide_tiles(strip), rows; row < strip->rows; row += rows) {
    size_t left = strip->rows - row, panel = 0;
    // Two tiles of medium height are quicker than a full one and one of a row or two.
    rows = left >= LN_GEMM_ROWS + 3 || left == LN_GEMM_ROWS ? LN_GEMM_ROWS
           : left > LN_GEMM_ROWS                            ? (left + 1) / 2
                                                            : left;
    if (strip->is_half && rows == LN_GEMM_ROWS) {
      gemm_f32_tallest_x4(strip, row);
      continue;
    }
    if (rows <= 2) {
      four_over_rows_panels[rows - 1](strip, row, 0);
      panel = strip->panels - strip->panels % (4 / rows);
    }
    one_panel[rows - 1](strip, row, panel);
  }
}
