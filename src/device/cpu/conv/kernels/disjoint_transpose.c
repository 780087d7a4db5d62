// A transposed convolution whose stride equals its filter size, so that its windows do not overlap.
// Each input pixel then becomes a block of output pixels of its own, and nothing is summed across
// pixels. A GEMM over a few pixels at a time writes its results straight to their places, or into a
// small buffer if the channels do not fill whole panels.
#include <assert.h>

#include "core/threads.h"
#include "device/cpu/conv/kernels/conv.h"
#include "device/cpu/gemm/kernels/gemm_microkernels.h"
#include "device/cpu/move/kernels/copy.h"

enum { SEGMENT_ELEMENTS = 4096, FEWEST_PIXELS = 8 * LN_GEMM_ROWS };

typedef struct {
  const ln_conv_2d *conv;
  size_t n;                 // results for one pixel, in whole panels
  size_t segment, segments; // input pixels in a task, and tasks in a row
} transpose_work;

// With whole panels for each tap, its results go straight to their places.
static void multiply_in_place(const ln_conv_2d *conv, const float *input, size_t count,
                              size_t row_tap, float *to, ln_stages *stages) {
  size_t k = conv->in_channels, channels = conv->out_channels;
  ln_gemm_strip strip = {.rows = count,
                         .panels = channels / LN_GEMM_PANEL,
                         .k = k,
                         .a = input,
                         .a_stride = k,
                         .c_stride = conv->x.kernel * channels,
                         .bias = ln_stages_take_row(stages, LN_STAGE_ADD)};
  strip.clamps = ln_stages_take_clamp(stages, &strip.low, &strip.high);
  for (size_t tap = 0; tap < conv->x.kernel; tap++) {
    strip.b = conv->weights + (row_tap * conv->x.kernel + tap) * channels * k;
    strip.c = to + tap * channels;
    ln_gemm_tiles(&strip);
  }
}

static void convolve_segments(const void *context, size_t begin, size_t end, void *scratch) {
  const transpose_work *work = context;
  const ln_conv_2d *conv = work->conv;
  size_t k = conv->in_channels, channels = conv->out_channels, run = conv->x.kernel * channels;
  float *products = scratch; // of a segment, unless they need no copying
  for (size_t task = begin; task < end; task++) {
    size_t row = task / work->segments, first = task % work->segments * work->segment;
    size_t count = ln_min(work->segment, conv->x.input - first);
    const float *input = conv->input + (row * conv->x.input + first) * k;
    if (products) {
      ln_gemm_tiles(&(ln_gemm_strip){.rows = count,
                                     .panels = work->n / LN_GEMM_PANEL,
                                     .k = k,
                                     .a = input,
                                     .b = conv->weights,
                                     .c = products,
                                     .a_stride = k,
                                     .c_stride = work->n,
                                     .is_half = conv->y.kernel * run <= LN_GEMM_PANEL / 2});
    }
    for (size_t tap = 0; tap < conv->y.kernel; tap++) {
      size_t pixel = (row * conv->y.kernel + tap) * conv->x.output + first * conv->x.kernel;
      float *to = conv->output + pixel * channels;
      ln_stages rest = conv->epilogue;
      if (products) {
        ln_copy_runs(to, (ptrdiff_t)(run * sizeof *to), products + tap * run,
                     (ptrdiff_t)(work->n * sizeof *to), count, run * sizeof *to);
      } else {
        multiply_in_place(conv, input, count, tap, to, &rest);
      }
      ln_stages_apply(rest, &(ln_tile){.data = to,
                                       .row_stride = channels,
                                       .rows = count * conv->x.kernel,
                                       .columns = channels,
                                       .row = pixel});
    }
  }
}

bool ln_disjoint_transpose_run(const ln_conv_2d *conv) {
  assert(conv->x.output == conv->x.input * conv->x.kernel);
  assert(conv->y.output == conv->y.input * conv->y.kernel);
  transpose_work work = {
      .conv = conv,
      .n = ln_round_up(conv->y.kernel * conv->x.kernel * conv->out_channels, LN_GEMM_PANEL)};
  size_t pixels = ln_round_up(ln_max(SEGMENT_ELEMENTS / work.n, FEWEST_PIXELS), LN_GEMM_ROWS);
  work.segment = ln_min(pixels, conv->x.input);
  work.segments = ln_ceil_div(conv->x.input, work.segment);
  uint64_t cost = (uint64_t)work.segment * work.n *
                  (conv->in_channels + 2 * ln_stages_cost(conv->epilogue)) / 8;
  return ln_parallel_with_scratch(
      conv->images * conv->y.input * work.segments, cost, convolve_segments, &work,
      conv->out_channels % LN_GEMM_PANEL ? ln_size_mul(work.n, work.segment * sizeof(float)) : 0);
}
