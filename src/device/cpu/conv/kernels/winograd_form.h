// Winograd's F(4, 3), with the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray): six inputs and
// three weights give four outputs through six products. A form applies it along one axis or two.
#ifndef LN_CPU_CONV_KERNELS_WINOGRAD_FORM_H
#define LN_CPU_CONV_KERNELS_WINOGRAD_FORM_H

#include "device/cpu/conv/kernels/winograd_guard.h"
#include "device/cpu/gemm/kernels/gemm.h"
#include "device/cpu/vector/math.h"

enum { LN_TILE_INPUTS = 6, LN_TILE_TAPS = 3, LN_TILE_OUTPUTS = 4 };

// A convolution as one GEMM for each point: [tiles, depth] times [depth, output channels].
typedef struct {
  size_t points, depth, tiles;
  size_t cycles; // that a tile's two transforms take
  // The pixels that a tile gives, which may be none.
  ln_pixel_grid (*outputs)(const ln_conv_2d *conv, size_t tile);
  // Writes a tile's row for each point, one after another. `zeros` is a pixel of padding.
  void (*transform_input)(const ln_conv_2d *conv, size_t tile, const float *zeros, float *to);
  // From one panel of the packed weights to one for each point, `stride` apart.
  void (*transform_weights)(const ln_conv_2d *conv, const float *panel, float *to, size_t stride);
  // Writes output channels [column, column + columns) of a tile. `products` has a row, `stride`
  // apart, for each point. `bias` starts at that column, or is NULL.
  void (*transform_output)(const ln_conv_2d *conv, size_t tile, const float *products,
                           size_t stride, size_t column, size_t columns, const float *bias);
  // Applies stages to those channels of as many of `count` tiles as it can at once, and says how
  // many.
  size_t (*finish)(const ln_conv_2d *conv, ln_stages stages, size_t tile, size_t count,
                   size_t column, size_t columns);
} ln_winograd_form;

// Each is false for a window that it cannot take.
bool ln_winograd_2d(const ln_conv_2d *conv, ln_winograd_form *form);
bool ln_winograd_1d(const ln_conv_2d *conv, ln_winograd_form *form);

// ---- The transforms along one axis, for four channels. Results lie `step` apart.

LN_INLINE void ln_transform_inputs(const f32x4 *d, float *to, size_t step, f32x4 twos,
                                   f32x4 fours) {
  f32x4 even = d[4] - d[2], odd = d[3] - d[1];
  f32x4 a = d[4] - fours * d[2], b = d[3] - fours * d[1];
  f32x4_store(to, f32x4_madd(fours, d[0] - d[2], even));
  f32x4_store(to + step, a + b);
  f32x4_store(to + 2 * step, a - b);
  f32x4_store(to + 3 * step, f32x4_madd(twos, odd, even));
  f32x4_store(to + 4 * step, f32x4_madd(-twos, odd, even));
  f32x4_store(to + 5 * step, f32x4_madd(-fours, odd, d[5] - d[3]));
}

LN_INLINE void ln_transform_weights(f32x4 g0, f32x4 g1, f32x4 g2, float *to, size_t step,
                                    f32x4 quarter, f32x4 sixth) {
  f32x4 ends = (g0 + g2) * -sixth, middle = g1 * sixth;
  f32x4 outer = f32x4_madd(g0, quarter, g2) * sixth, half_middle = middle * (quarter + quarter);
  f32x4_store(to, g0 * quarter);
  f32x4_store(to + step, ends - middle);
  f32x4_store(to + 2 * step, ends + middle);
  f32x4_store(to + 3 * step, outer + half_middle);
  f32x4_store(to + 4 * step, outer - half_middle);
  f32x4_store(to + 5 * step, g2);
}

LN_INLINE void ln_transform_outputs(const f32x4 *m, f32x4 *y, size_t step, f32x4 twos,
                                    f32x4 fours) {
  f32x4 near_sum = m[1] + m[2], near_difference = m[1] - m[2];
  f32x4 far_sum = m[3] + m[4], far_difference = (m[3] - m[4]) * twos;
  y[0] = m[0] + near_sum + far_sum;
  y[step] = near_difference + far_difference;
  y[2 * step] = f32x4_madd(fours, far_sum, near_sum);
  y[3 * step] = f32x4_madd(fours, far_difference, near_difference + m[5]);
}

// Stores `lanes` channels of the first `count` of a tile's four outputs, `step` apart.
LN_INLINE void ln_store_outputs(const f32x4 *y, f32x4 bias, float *to, size_t step, size_t count,
                                size_t lanes) {
  if (count == LN_TILE_OUTPUTS && lanes >= 4) {
    LN_EACH (x, LN_TILE_OUTPUTS) f32x4_store(to + x * step, y[x] + bias);
  } else {
    LN_EACH (x, LN_TILE_OUTPUTS) {
      if (x < count) f32x4_store_part(to + x * step, y[x] + bias, lanes);
    }
  }
}

#endif
