// Winograd's F(4, 3) along the rows alone, for the long or dilated filters of speech models and for
// any other with a stride of 1. A filter is split into groups of three taps, and each group adds
// the input's channels to the depth of the GEMMs.
//
// With a dilation of d, a tile's pixels lie d apart, so d tiles interleave to cover a stretch of
// the row.
#include "device/cpu/conv/kernels/winograd_form.h"

enum { POINTS = LN_TILE_INPUTS, TAPS = LN_TILE_TAPS, OUT = LN_TILE_OUTPUTS };

static size_t tiles_in_row(const ln_window_axis *x) {
  return ln_ceil_div(x->output, OUT * x->dilation) * x->dilation;
}

static size_t depth_of(const ln_conv_2d *conv) {
  return conv->y.kernel * ln_ceil_div(conv->x.kernel, TAPS) * conv->in_channels;
}

// Of a tile's first output pixel, which may lie past the row's end. Rows count over the images.
typedef struct {
  size_t row, x;
} position;

static position locate(const ln_conv_2d *conv, size_t tile) {
  size_t across = tiles_in_row(&conv->x), at = tile % across, phase = at % conv->x.dilation;
  return (position){.row = tile / across, .x = (at - phase) * OUT + phase};
}

static ln_pixel_grid outputs(const ln_conv_2d *conv, size_t tile) {
  const ln_window_axis *x = &conv->x;
  position at = locate(conv, tile);
  if (at.x >= x->output) return (ln_pixel_grid){0};
  return (ln_pixel_grid){.first = at.row * x->output + at.x,
                         .rows = 1,
                         .columns = ln_min(ln_ceil_div(x->output - at.x, x->dilation), OUT),
                         .step = x->dilation};
}

static void transform_input(const ln_conv_2d *conv, size_t tile, const float *zeros, float *to) {
  const ln_window_axis *y = &conv->y, *x = &conv->x;
  const size_t channels = conv->in_channels, depth = depth_of(conv);
  const f32x4 twos = ln_k.two, fours = twos + twos;
  position at = locate(conv, tile);
  for (size_t row_tap = 0; row_tap < y->kernel; row_tap++) {
    // Both places wrap, if in the padding.
    size_t row = at.row % y->output * y->stride + row_tap * y->dilation - (size_t)y->pad;
    size_t line = (at.row / y->output * y->input + row) * x->input;
    for (size_t tap = 0; tap < x->kernel; tap += TAPS, to += channels) {
      const float *pixels[POINTS];
      LN_EACH (i, POINTS) {
        size_t column = at.x + (tap + i) * x->dilation - (size_t)x->pad;
        // No window of the tile reaches past its last tap.
        bool inside = row < y->input && column < x->input && tap + i < x->kernel + OUT - 1;
        pixels[i] = inside ? conv->input + (line + column) * channels : zeros;
      }
      for (size_t next = 0; next < channels; next += 4) {
        size_t channel = ln_min(next, channels - 4);
        f32x4 inputs[POINTS];
        LN_EACH (i, POINTS) inputs[i] = f32x4_load(pixels[i] + channel);
        ln_transform_inputs(inputs, to + channel, depth, twos, fours);
      }
    }
  }
}

static void transform_weights(const ln_conv_2d *conv, const float *panel, float *to,
                              size_t stride) {
  const f32x4 quarter = ln_k.half * ln_k.half, sixth = ln_k.sixth, zero = f32x4_splat(0);
  const size_t size = conv->in_channels * LN_GEMM_PANEL, kernel = conv->x.kernel;
  for (size_t row_tap = 0; row_tap < conv->y.kernel; row_tap++) {
    for (size_t tap = 0; tap < kernel; tap += TAPS, to += size) {
      const float *g = panel + (row_tap * kernel + tap) * size;
      for (size_t i = 0; i < size; i += 4) {
        ln_transform_weights(f32x4_load(g + i), tap + 1 < kernel ? f32x4_load(g + size + i) : zero,
                             tap + 2 < kernel ? f32x4_load(g + 2 * size + i) : zero, to + i, stride,
                             quarter, sixth);
      }
    }
  }
}

static void transform_output(const ln_conv_2d *conv, size_t tile, const float *products,
                             size_t stride, size_t column, size_t columns, const float *bias) {
  const ln_pixel_grid grid = outputs(conv, tile);
  if (!grid.rows) return;
  float *to = conv->output + grid.first * conv->out_channels + column;
  const size_t step = grid.step * conv->out_channels;
  const f32x4 twos = ln_k.two, fours = twos + twos;
  for (size_t channel = 0; channel < columns; channel += 4) {
    f32x4 sums[POINTS], results[OUT];
    LN_EACH (i, POINTS) sums[i] = f32x4_load(products + i * stride + channel);
    ln_transform_outputs(sums, results, 1, twos, fours);
    size_t lanes = columns - channel;
    f32x4 offset = bias ? f32x4_load_part(bias + channel, lanes) : f32x4_splat(0);
    ln_store_outputs(results, offset, to + channel, step, grid.columns, lanes);
  }
}

static size_t finish(const ln_conv_2d *conv, ln_stages stages, size_t tile, size_t count,
                     size_t column, size_t columns) {
  position at = locate(conv, tile);
  size_t step = conv->x.dilation, phase = at.x % step, across = tiles_in_row(&conv->x);
  // Whole stretches are one run of pixels, and part of a stretch is four.
  bool whole = !phase && count >= step;
  count =
      whole ? ln_min(count - count % step, across - tile % across) : ln_min(count, step - phase);
  for (size_t i = 0; i < (whole ? 1 : OUT) && at.x < conv->x.output; i++, at.x += step) {
    size_t pixel = at.row * conv->x.output + at.x;
    size_t pixels = ln_min(whole ? count * OUT : count, conv->x.output - at.x);
    ln_stages_apply(stages, &(ln_tile){.data = conv->output + pixel * conv->out_channels + column,
                                       .row_stride = conv->out_channels,
                                       .rows = pixels,
                                       .columns = columns,
                                       .row = pixel,
                                       .column = column});
  }
  return count;
}

bool ln_winograd_1d(const ln_conv_2d *conv, ln_winograd_form *form) {
  const ln_window_axis *x = &conv->x;
  if (x->kernel < TAPS || x->stride > 1 || x->dilation > x->output / OUT) return false;
  *form = (ln_winograd_form){
      .points = POINTS,
      .depth = depth_of(conv),
      .tiles = conv->images * conv->y.output * tiles_in_row(x),
      .cycles = 3 * depth_of(conv) + 3 * conv->out_channels + 100,
      .outputs = outputs,
      .transform_input = transform_input,
      .transform_weights = transform_weights,
      .transform_output = transform_output,
      .finish = finish,
  };
  return true;
}
