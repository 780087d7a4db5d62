// Runs an 8-bit depthwise convolution on the float32 kernel. A band of rows at a time is converted
// to float32, convolved and converted back, while it is in cache.
#include "device/cpu/conv/kernels/quantized_depthwise.h"

#include <assert.h>

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/move/kernels/convert.h"

enum { BAND_ELEMENTS = 48 * 1024, BANDS_PER_THREAD = 2 };

typedef struct {
  const ln_quantized_depthwise *whole;
  size_t rows, bands;  // of the output in a band, and bands in an image
  size_t input_floats; // at the start of the scratch, before a band's output
} band_work;

// How many rows of the input lie under so many of the output, padding included.
static int64_t reach(const ln_window_axis *y, size_t rows) {
  return (int64_t)(rows - 1) * (int64_t)y->stride +
         (int64_t)(y->kernel - 1) * (int64_t)y->dilation + 1;
}

static ln_stages stages_from(const ln_quantized_depthwise *whole, size_t pixel,
                             ln_stage *shifted_stages) {
  size_t own = whole->bias_parts;
  for (size_t i = 0; i < own; i++) {
    shifted_stages[i] =
        (ln_stage){.kind = LN_STAGE_ADD,
                   .operand = {.data = whole->bias + i * whole->conv.in_channels, .step = 1}};
  }
  return (ln_stages){shifted_stages,
                     own +
                         ln_stages_at(whole->conv.epilogue, pixel, 0, shifted_stages + own).count};
}

static void convolve_bands(const void *context, size_t begin, size_t end, void *scratch) {
  const band_work *work = context;
  const ln_quantized_depthwise *whole = work->whole;
  const ln_window_axis *y = &whole->conv.y;
  float *floats = scratch;
  ln_conv_2d band = whole->conv;
  band.images = 1;
  band.input = floats;
  size_t line = band.x.input * band.in_channels;
  for (size_t task = begin; task < end; task++) {
    size_t image = task / work->bands, row = task % work->bands * work->rows;
    band.y.output = ln_min(work->rows, y->output - row);
    int64_t top = (int64_t)row * (int64_t)y->stride - y->pad;
    size_t first = ln_clamp_size(top, y->input);
    band.y.input = ln_clamp_size(top + reach(y, band.y.output), y->input) - first;
    band.y.pad = (ptrdiff_t)((int64_t)first - top);
    ln_dequantize(&whole->from, whole->input + (image * y->input + first) * line, floats,
                  band.y.input * line);

    ln_stage shifted_stages[LN_MAX_STAGES + 2];
    size_t pixel = (image * y->output + row) * band.x.output,
           count = band.y.output * band.x.output * band.in_channels;
    void *to = (char *)whole->output + pixel * band.in_channels * ln_type_size(whole->type);
    band.epilogue = stages_from(whole, pixel, shifted_stages);
    band.output = whole->type == LN_FLOAT32 ? to : floats + work->input_floats;
    ln_depthwise_serial(&band);
    if (whole->type == LN_INT32) {
      ln_convert(to, LN_INT32, band.output, LN_FLOAT32, count);
    } else if (whole->type != LN_FLOAT32) {
      ln_quantize(&whole->to, band.output, to, count);
    }
  }
}

bool ln_quantized_depthwise_run(const ln_quantized_depthwise *depthwise) {
  assert(depthwise->conv.y.kernel * depthwise->conv.x.kernel <= LN_MOST_EXACT_TAPS);
  assert(depthwise->bias_parts <= 2);
  const ln_conv_2d *conv = &depthwise->conv;
  const ln_window_axis *y = &conv->y;
  size_t line = conv->x.input * conv->in_channels, output_line = conv->x.output * conv->in_channels;
  uint64_t row_cost = (uint64_t)output_line * (y->kernel * conv->x.kernel / 2 + 6) / 4;
  size_t threads = ln_threads_for(row_cost * y->output * conv->images);
  size_t rows = BAND_ELEMENTS / ln_size_add(ln_size_mul(line, y->stride), output_line);
  // Neighbouring bands convert the rows between them twice, so none is thinner than the filter.
  rows = ln_max(rows, ln_clamp_size(reach(y, 1), y->input) / y->stride + 1);
  band_work work = {
      .whole = depthwise,
      .rows = ln_min(rows, ln_ceil_div(y->output, threads > 1 ? threads * BANDS_PER_THREAD : 1))};
  work.bands = ln_ceil_div(y->output, work.rows);
  work.input_floats = ln_clamp_size(reach(y, work.rows), y->input) * line;
  size_t floats = ln_size_add(work.input_floats, work.rows * output_line);
  return ln_parallel_with_scratch(conv->images * work.bands, row_cost * work.rows, convolve_bands,
                                  &work, ln_size_mul(floats, sizeof(float)));
}
