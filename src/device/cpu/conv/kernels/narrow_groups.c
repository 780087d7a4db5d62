// A grouped convolution with at most four filters in a group, run on the depthwise kernel.
//
// Each row of the image is spread into one row for each of a group's input channels. In such a row,
// every filter finds that channel of its own group at its own place. To the depthwise kernel, those
// are just more rows of the image under more rows of the filter.
#include <assert.h>

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/conv/kernels/conv.h"
#include "device/cpu/vector/simd.h"

enum { BAND_FLOATS = 64 * 1024 };

typedef struct {
  const ln_conv_2d *conv;
  size_t channels, filters; // of a group
  size_t line;              // the floats that a row of the image is spread into
  size_t band, bands;       // rows of the output in a task, and tasks in an image
} narrow_work;

// Writes up to a vector past the end.
static LN_NOINLINE void spread(const narrow_work *work, const float *from, float *to) {
  const size_t channels = work->channels, filters = work->filters;
  const float *end = from + work->conv->x.input * work->conv->in_channels;
  for (size_t channel = 0; channel < channels; channel++) {
    for (const float *group = from; group < end; group += channels, to += filters)
      f32x4_store(to, f32x4_splat(group[channel]));
  }
}

static size_t rows_under(const ln_window_axis *y, size_t outputs) {
  return (outputs - 1) * y->stride + y->kernel;
}

static void convolve_bands(const void *context, size_t begin, size_t end, void *scratch) {
  const narrow_work *work = context;
  const ln_conv_2d *conv = work->conv;
  const ln_window_axis *y = &conv->y;
  for (size_t task = begin; task < end; task++) {
    size_t image = task / work->bands, first = task % work->bands * work->band;
    size_t outputs = ln_min(work->band, y->output - first), rows = rows_under(y, outputs);
    for (size_t i = 0; i < rows; i++) {
      size_t row = first * y->stride + i * y->dilation - (size_t)y->pad; // wraps, if in the padding
      float *to = (float *)scratch + i * work->line;
      if (row < y->input) {
        spread(work, conv->input + (image * y->input + row) * conv->x.input * conv->in_channels,
               to);
      } else {
        memset(to, 0, work->line * sizeof *to);
      }
    }
    ln_stage shifted_stages[LN_MAX_STAGES];
    size_t pixel = (image * y->output + first) * conv->x.output, channels = work->channels;
    ln_depthwise_serial(&(ln_conv_2d){
        .images = 1,
        .in_channels = conv->out_channels,
        .out_channels = conv->out_channels,
        .y = {.input = rows * channels,
              .output = outputs,
              .kernel = y->kernel * channels,
              .stride = y->stride * channels,
              .dilation = 1},
        .x = conv->x,
        .input = scratch,
        .weights = conv->weights,
        .output = conv->output + pixel * conv->out_channels,
        .epilogue = ln_stages_at(conv->epilogue, pixel, 0, shifted_stages),
    });
  }
}

bool ln_narrow_groups_run(const ln_conv_2d *conv, size_t groups) {
  assert(conv->out_channels >= 4 && conv->out_channels / groups <= LN_MOST_NARROW_FILTERS);
  assert(conv->in_channels % groups == 0 && conv->out_channels % groups == 0);
  const ln_window_axis *y = &conv->y;
  narrow_work work = {
      .conv = conv, .channels = conv->in_channels / groups, .filters = conv->out_channels / groups};
  work.line = ln_size_mul(conv->x.input * conv->in_channels, work.filters);
  // Neighbouring windows share their rows only without dilation.
  size_t fitting = y->dilation > 1 ? 1 : BAND_FLOATS / ln_max(work.line, 1) / y->stride;
  work.band = ln_min(ln_max(fitting, 1), y->output);
  work.bands = ln_ceil_div(y->output, work.band);
  uint64_t cost =
      (uint64_t)work.band * conv->x.output * conv->out_channels / 4 *
      (work.channels * y->kernel * conv->x.kernel / 2 + 2 + ln_stages_cost(conv->epilogue));
  size_t floats = ln_size_add(ln_size_mul(rows_under(y, work.band), work.line), 4);
  return ln_parallel_with_scratch(conv->images * work.bands, cost, convolve_bands, &work,
                                  ln_size_mul(floats, sizeof(float)));
}
