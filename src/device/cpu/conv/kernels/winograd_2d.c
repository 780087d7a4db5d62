// Winograd's F(4x4, 3x3): a 6x6 tile of the input gives 4x4 pixels of the output, with a quarter of
// the multiplications. Each transform is the 1D one of winograd_form.h, applied along one axis and
// then along the other.
#include "device/cpu/conv/kernels/winograd_form.h"

enum { SIDE = LN_TILE_INPUTS, POINTS = SIDE * SIDE, OUT = LN_TILE_OUTPUTS };

// Each pass of a transform goes along this many numbers of six points. The caches fetch six streams
// ahead of their use, but not all thirty-six.
enum { STRETCH = 64 };

typedef struct {
  size_t image, y, x; // of the tile's first output pixel
} position;

static position locate(const ln_conv_2d *conv, size_t tile) {
  size_t across = ln_ceil_div(conv->x.output, OUT), down = ln_ceil_div(conv->y.output, OUT);
  return (position){
      .image = tile / across / down, .y = tile / across % down * OUT, .x = tile % across * OUT};
}

static size_t pixel_number(const ln_conv_2d *conv, position at) {
  return (at.image * conv->y.output + at.y) * conv->x.output + at.x;
}

static ln_pixel_grid outputs(const ln_conv_2d *conv, size_t tile) {
  position at = locate(conv, tile);
  return (ln_pixel_grid){.first = pixel_number(conv, at),
                         .rows = ln_min(OUT, conv->y.output - at.y),
                         .columns = ln_min(OUT, conv->x.output - at.x),
                         .step = 1};
}

static void transform_input(const ln_conv_2d *conv, size_t tile, const float *zeros, float *to) {
  const size_t channels = conv->in_channels;
  position at = locate(conv, tile);
  const float *pixels[POINTS];
  for (size_t i = 0; i < SIDE; i++) {
    size_t y = at.y + i - (size_t)conv->y.pad,
           line = (at.image * conv->y.input + y) * conv->x.input;
    LN_EACH (j, SIDE) {
      size_t x = at.x + j - (size_t)conv->x.pad;
      bool inside = y < conv->y.input && x < conv->x.input;
      pixels[i * SIDE + j] = inside ? conv->input + (line + x) * channels : zeros;
    }
  }

  const f32x4 twos = ln_k.two, fours = twos + twos;
  for (size_t next = 0; next < channels; next += STRETCH) {
    // The last vector overlaps the one before.
    const size_t last = ln_min(next + STRETCH, channels) - 4;
    f32x4 half[STRETCH / 4][POINTS], line[SIDE];
    for (size_t y = 0; y < SIDE; y++) {
      const float *row[SIDE];
      LN_EACH (x, SIDE) row[x] = pixels[y * SIDE + x];
      f32x4 *part = half[0] + y;
      for (size_t i = next; i < last + 4; i += 4, part += POINTS) {
        LN_EACH (x, SIDE) line[x] = f32x4_load(row[x] + ln_min(i, last));
        ln_transform_inputs(line, (float *)part, (size_t)SIDE * 4, twos, fours);
      }
    }
    for (size_t x = 0; x < SIDE; x++) {
      const f32x4 *part = half[0] + x * SIDE;
      for (size_t i = next; i < last + 4; i += 4, part += POINTS)
        ln_transform_inputs(part, to + x * channels + ln_min(i, last), SIDE * channels, twos,
                            fours);
    }
  }
}

static void transform_weights(const ln_conv_2d *conv, const float *panel, float *to,
                              size_t stride) {
  enum { TAPS = LN_TILE_TAPS, HALF = SIDE * TAPS };
  const f32x4 quarter = ln_k.half * ln_k.half, sixth = ln_k.sixth;
  const size_t tap = conv->in_channels * LN_GEMM_PANEL;
  for (size_t next = 0; next < tap; next += STRETCH) {
    const size_t end = ln_min(next + STRETCH, tap);
    f32x4 half[STRETCH / 4][HALF];
    for (size_t y = 0; y < TAPS; y++) {
      f32x4 *part = half[0] + y;
      for (size_t i = next; i < end; i += 4, part += HALF) {
        const float *g = panel + TAPS * y * tap + i;
        ln_transform_weights(f32x4_load(g), f32x4_load(g + tap), f32x4_load(g + 2 * tap),
                             (float *)part, (size_t)TAPS * 4, quarter, sixth);
      }
    }
    for (size_t x = 0; x < SIDE; x++) {
      const f32x4 *part = half[0] + x * TAPS;
      for (size_t i = next; i < end; i += 4, part += HALF) {
        ln_transform_weights(part[0], part[1], part[2], to + x * stride + i, SIDE * stride, quarter,
                             sixth);
      }
    }
  }
}

static void transform_output(const ln_conv_2d *conv, size_t tile, const float *products,
                             size_t stride, size_t column, size_t columns, const float *bias) {
  enum { HALF = OUT * SIDE };
  const ln_pixel_grid grid = outputs(conv, tile);
  const size_t pixel = conv->out_channels, row = conv->x.output * pixel;
  float *to = conv->output + grid.first * pixel + column;
  const f32x4 twos = ln_k.two, fours = twos + twos;
  for (size_t next = 0; next < columns; next += STRETCH) {
    const size_t end = ln_min(next + STRETCH, columns);
    f32x4 half[STRETCH / 4][HALF], line[SIDE], results[OUT];
    for (size_t x = 0; x < SIDE; x++) {
      f32x4 *part = half[0] + x;
      for (size_t i = next; i < end; i += 4, part += HALF) {
        LN_EACH (y, SIDE) line[y] = f32x4_load(products + (y * SIDE + x) * stride + i);
        ln_transform_outputs(line, part, SIDE, twos, fours);
      }
    }
    for (size_t y = 0; y < grid.rows; y++) {
      const f32x4 *part = half[0] + y * SIDE;
      for (size_t i = next; i < end; i += 4, part += HALF) {
        f32x4 offset = bias ? f32x4_load_part(bias + i, end - i) : f32x4_splat(0);
        ln_transform_outputs(part, results, 1, twos, fours);
        ln_store_outputs(results, offset, to + y * row + i, pixel, grid.columns, end - i);
      }
    }
  }
}

static size_t finish(const ln_conv_2d *conv, ln_stages stages, size_t tile, size_t count,
                     size_t column, size_t columns) {
  position at = locate(conv, tile);
  size_t pixels = ln_min(count * OUT, conv->x.output - at.x);
  for (size_t end = ln_min(at.y + OUT, conv->y.output); at.y < end; at.y++) {
    size_t pixel = pixel_number(conv, at);
    ln_stages_apply(stages, &(ln_tile){.data = conv->output + pixel * conv->out_channels + column,
                                       .row_stride = conv->out_channels,
                                       .rows = pixels,
                                       .columns = columns,
                                       .row = pixel,
                                       .column = column});
  }
  return ln_ceil_div(pixels, OUT);
}

static bool is_plain(const ln_window_axis *axis) {
  return axis->kernel == LN_TILE_TAPS && axis->stride == 1 && axis->dilation == 1;
}

bool ln_winograd_2d(const ln_conv_2d *conv, ln_winograd_form *form) {
  *form = (ln_winograd_form){
      .points = POINTS,
      .depth = conv->in_channels,
      .tiles = conv->images * ln_ceil_div(conv->y.output, OUT) * ln_ceil_div(conv->x.output, OUT),
      .cycles = 25 * conv->in_channels + 20 * conv->out_channels,
      .outputs = outputs,
      .transform_input = transform_input,
      .transform_weights = transform_weights,
      .transform_output = transform_output,
      .finish = finish,
  };
  return is_plain(&conv->y) && is_plain(&conv->x);
}
