#include "kernels/gemm_tile.h"

#include "kernels/simd.h"

enum { PANEL = LN_GEMM_PANEL, MOST_VECTORS = 8 };

// ROWS rows from `row` on, in tiles of PANELS panels from `panel` on for as long as those fit.
// A single row is bound by the latency of its additions, so the fewer rows, the more panels.
LN_INLINE void multiply(const size_t ROWS, const size_t PANELS, const ln_gemm_strip *strip,
                        size_t row, size_t panel) {
  const size_t VECTORS = 2 * PANELS, k = strip->k;
  const float *a[LN_GEMM_ROWS];
  LN_UNROLL for (size_t r = 0; r < ROWS; r++) a[r] = strip->a + (row + r) * strip->a_stride;

  for (; panel + PANELS <= strip->panels; panel += PANELS) {
    const size_t column = panel * PANEL;
    f32x4 sums[LN_GEMM_ROWS][MOST_VECTORS];
    LN_UNROLL for (size_t v = 0; v < VECTORS; v++) {
      f32x4 bias = strip->bias ? f32x4_load(strip->bias + column + 4 * v) : f32x4_splat(0);
      LN_UNROLL for (size_t r = 0; r < ROWS; r++) sums[r][v] = bias;
    }

    const float *b = strip->b + column * k;
    for (size_t i = 0; i < k; i++, b += PANEL) {
      f32x4 weights[MOST_VECTORS];
      LN_UNROLL for (size_t v = 0; v < VECTORS; v++) weights[v] =
          f32x4_load(b + v / 2 * PANEL * k + v % 2 * 4);
      LN_UNROLL for (size_t r = 0; r < ROWS; r++) {
        f32x4 x = f32x4_splat(a[r][i]);
        LN_UNROLL for (size_t v = 0; v < VECTORS; v++) sums[r][v] =
            f32x4_madd(x, weights[v], sums[r][v]);
      }
    }

    if (strip->residual.data) {
      LN_UNROLL for (size_t r = 0; r < ROWS; r++) {
        const float *residual =
            strip->residual.data + (ptrdiff_t)(row + r) * strip->residual.row_stride + column;
        LN_UNROLL for (size_t v = 0; v < VECTORS; v++) sums[r][v] += f32x4_load(residual + 4 * v);
      }
    }
    const size_t c_stride = strip->c_stride;
    float *c = strip->c + row * c_stride + column;
    if (strip->clamps) {
      const f32x4 low = f32x4_splat(strip->low), high = f32x4_splat(strip->high);
      LN_UNROLL for (size_t r = 0; r < ROWS; r++) {
        LN_UNROLL for (size_t v = 0; v < VECTORS; v++)
            f32x4_store(c + r * c_stride + 4 * v, f32x4_clamp(sums[r][v], low, high));
      }
    } else {
      LN_UNROLL for (size_t r = 0; r < ROWS; r++) {
        LN_UNROLL for (size_t v = 0; v < VECTORS; v++)
            f32x4_store(c + r * c_stride + 4 * v, sums[r][v]);
      }
    }
  }
}

typedef void microkernel(const ln_gemm_strip *strip, size_t row, size_t panel);

#define MICROKERNEL(rows, columns)                                                                 \
  static void gemm_f32_##rows##x##columns(const ln_gemm_strip *strip, size_t row, size_t panel) {  \
    multiply(rows, (columns) / PANEL, strip, row, panel);                                          \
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

static microkernel *const one_panel[LN_GEMM_ROWS] = {
    gemm_f32_1x8, gemm_f32_2x8, gemm_f32_3x8, gemm_f32_4x8,
#ifdef __wasm_relaxed_simd__
    gemm_f32_5x8, gemm_f32_6x8,
#endif
};
static microkernel *const four_over_rows_panels[2] = {gemm_f32_1x32, gemm_f32_2x16};

void ln_gemm_tiles(const ln_gemm_strip *strip) {
  for (size_t row = 0, rows; row < strip->rows; row += rows) {
    size_t left = strip->rows - row, panel = 0;
    // Two middling tiles are quicker than a full one and a sliver.
    rows = left >= LN_GEMM_ROWS + 3 || left == LN_GEMM_ROWS ? LN_GEMM_ROWS
           : left > LN_GEMM_ROWS                            ? (left + 1) / 2
                                                            : left;
    if (rows <= 2) {
      four_over_rows_panels[rows - 1](strip, row, 0);
      panel = strip->panels - strip->panels % (4 / rows);
    }
    one_panel[rows - 1](strip, row, panel);
  }
}
