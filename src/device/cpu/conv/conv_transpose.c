// The CPU's transposed convolution, by GEMM and col2im. One GEMM gives every input pixel's
// contribution through every tap. Each piece of the output then adds up the contributions that land
// on it, so no two threads write to one place. Windows that do not overlap need no sums, and go to
// kernels/disjoint_transpose.c instead.
#include <string.h>

#include "core/threads.h"
#include "device/cpu/conv/kernels/conv.h"
#include "device/cpu/gemm/kernels/gemm.h"
#include "device/cpu/gemm/kernels/gemm_64bit.h"

// Weights [C, M / groups, ...] in channels-last order are a matrix [C, taps * M / groups].
ln_tensor *ln_pack_transposed_filters(ln_call *call, ln_tensor *weights, size_t groups) {
  size_t k = weights->shape.dims[0] / groups,
         n = ln_shape_product(&weights->shape, 1, weights->shape.rank);
  ln_tensor *matrix = ln_as_type(call, weights, LN_FLOAT32);
  if (!matrix || !(matrix = ln_as_channels_last(call, matrix))) return NULL;
  size_t group_size = ln_gemm_packed_size(k, n);
  ln_tensor *packed =
      ln_tensor_new_packed(weights, ln_size_mul(ln_size_mul(group_size, groups), sizeof(float)));
  for (size_t group = 0; packed && k && group < groups; group++) {
    ln_gemm_pack((float *)packed->data + group * group_size,
                 (const float *)matrix->data + group * k * n, k, n, (ptrdiff_t)n, 1);
  }
  return packed;
}

typedef struct {
  const ln_window *window;
  ln_tensor *weights;
  size_t groups, group_channels, taps;
  const ln_tensor *contributions; // [input pixels, groups, taps, group_channels]
  ln_tensor *result;
  const ln_tensor *bias;
  ln_stages stages;
  size_t segment, segments; // pixels in a task, and tasks in a line
} scatter_work;

static bool multiply(ln_call *call, const scatter_work *work, const ln_tensor *input) {
  ln_tensor *weights = work->weights;
  size_t channels = input->shape.dims[1], k = channels / work->groups,
         n = work->taps * work->group_channels;
  size_t pixels = work->contributions->shape.dims[0];
  if (input->type == LN_FLOAT64) {
    weights = ln_as_channels_last(call, weights);
  } else if (weights->layout != LN_PACKED) {
    weights = ln_hold(call, ln_pack_transposed_filters(call, weights, work->groups));
  }
  for (size_t group = 0; weights && group < work->groups; group++) {
    if (input->type == LN_FLOAT64) {
      ln_gemm_64bit_run(&(ln_gemm_64bit){.type = LN_FLOAT64,
                                         .m = pixels,
                                         .n = n,
                                         .k = k,
                                         .a = (const double *)input->data + group * k,
                                         .b = (const double *)weights->data + group * k * n,
                                         .a_stride = (ptrdiff_t)channels,
                                         .b_row_stride = (ptrdiff_t)n,
                                         .b_column_stride = 1,
                                         .c = (double *)work->contributions->data + group * n,
                                         .c_stride = work->groups * n});
    } else if (!ln_gemm_run(
                   &(ln_gemm){.m = pixels,
                              .n = n,
                              .k = k,
                              .a = (const float *)input->data + group * k,
                              .a_stride = channels,
                              .b = (const float *)weights->data + group * ln_gemm_packed_size(k, n),
                              .c = (float *)work->contributions->data + group * n,
                              .c_stride = work->groups * n})) {
      return false;
    }
  }
  return weights;
}

// The line of the input that reaches this line of the output through this tap, or -1.
static ptrdiff_t source_line(const ln_window *window, size_t output_line, size_t line_tap) {
  size_t line = 0, lines = 1;
  for (size_t d = window->rank - 1; d--;) {
    const ln_window_axis *axis = &window->axes[d];
    ptrdiff_t at = (ptrdiff_t)(output_line % axis->output) + axis->pad -
                   (ptrdiff_t)(line_tap % axis->kernel * axis->dilation);
    if (at < 0 || (size_t)at % axis->stride || (size_t)at / axis->stride >= axis->input) return -1;
    line += (size_t)at / axis->stride * lines;
    lines *= axis->input;
    output_line /= axis->output;
    line_tap /= axis->kernel;
  }
  return (ptrdiff_t)(line + output_line * lines);
}

// Adds `rows` runs of `columns` contributions to the result. Positions and strides count elements.
static void add_runs(const scatter_work *work, size_t to, size_t to_stride, size_t from,
                     size_t rows, size_t columns) {
  size_t from_stride = work->contributions->shape.dims[1];
  if (work->result->type == LN_FLOAT32) {
    ln_stage add = {.kind = LN_STAGE_ADD,
                    .operand = {.data = (const float *)work->contributions->data + from,
                                .row_stride = (ptrdiff_t)from_stride,
                                .step = 1}};
    ln_stages_apply((ln_stages){&add, 1}, &(ln_tile){.data = (float *)work->result->data + to,
                                                     .row_stride = to_stride,
                                                     .rows = rows,
                                                     .columns = columns});
    return;
  }
  for (size_t i = 0; i < rows * columns; i++) {
    ((double *)work->result->data)[to + i / columns * to_stride + i % columns] +=
        ((const double *)work->contributions->data)[from + i / columns * from_stride + i % columns];
  }
}

static void add_line(const scatter_work *work, size_t line, size_t line_tap, size_t output_line,
                     size_t first, size_t end) {
  const ln_window_axis *x = &work->window->axes[work->window->rank - 1];
  size_t width = work->group_channels, channels = work->groups * width;
  for (size_t tap = 0; tap < x->kernel; tap++) {
    // Input i lands on output i * stride - shift.
    ptrdiff_t shift = x->pad - (ptrdiff_t)(tap * x->dilation), low = (ptrdiff_t)first + shift,
              high = (ptrdiff_t)end + shift;
    size_t from = low > 0 ? ln_ceil_div((size_t)low, x->stride) : 0;
    size_t to = high > 0 ? ln_min(ln_ceil_div((size_t)high, x->stride), x->input) : 0;
    for (size_t group = 0; from < to && group < work->groups; group++) {
      size_t pixel = output_line * x->output + from * x->stride - (size_t)shift;
      size_t source = ((line * x->input + from) * work->groups + group) * work->taps +
                      line_tap * x->kernel + tap;
      add_runs(work, pixel * channels + group * width, to - from > 1 ? x->stride * channels : 0,
               source * width, to - from, width);
    }
  }
}

static void gather_segments(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const scatter_work *work = context;
  const ln_window_axis *x = &work->window->axes[work->window->rank - 1];
  size_t channels = work->groups * work->group_channels, size = ln_type_size(work->result->type);
  for (size_t task = begin; task < end; task++) {
    size_t output_line = task / work->segments, first = task % work->segments * work->segment;
    size_t pixels = ln_min(work->segment, x->output - first),
           pixel = output_line * x->output + first;
    void *data =
        memset((char *)work->result->data + pixel * channels * size, 0, pixels * channels * size);
    for (size_t tap = 0; tap < work->taps / x->kernel; tap++) {
      ptrdiff_t line = source_line(work->window, output_line, tap);
      if (line >= 0) add_line(work, (size_t)line, tap, output_line, first, first + pixels);
    }
    if (work->result->type == LN_FLOAT32) {
      ln_stages_apply(work->stages, &(ln_tile){.data = data,
                                               .row_stride = channels,
                                               .rows = pixels,
                                               .columns = channels,
                                               .row = pixel});
    } else {
      for (size_t i = 0; work->bias && i < pixels * channels; i++)
        ((double *)data)[i] += ((const double *)work->bias->data)[i % channels];
    }
  }
}

static bool multiply_and_gather(ln_call *call, scatter_work *work, const ln_tensor *input) {
  enum { SEGMENT_ELEMENTS = 4096 };
  const ln_shape *shape = &work->result->shape;
  size_t pixels = shape->dims[0] * ln_shape_product(&input->shape, 2, shape->rank);
  size_t channels = shape->dims[1], width = shape->dims[shape->rank - 1];
  if (!input->count) work->taps = 0; // empty weights may claim any number, and none adds anything
  work->contributions =
      ln_temporary(call, input->type, LN_SHAPE(pixels, ln_size_mul(work->taps, channels)));
  if (!work->contributions || (work->taps && !multiply(call, work, input))) return false;
  ln_name_kernel(call, "gemm and gather");
  work->segment = ln_min(ln_ceil_div(SEGMENT_ELEMENTS, channels), width);
  work->segments = ln_ceil_div(width, work->segment);
  ln_parallel(work->result->count / channels / width * work->segments, 2 * work->segment * channels,
              gather_segments, work);
  return true;
}

static bool covers_once(const ln_window *window) {
  for (size_t i = 0; i < window->rank; i++) {
    const ln_window_axis *axis = &window->axes[i];
    if (axis->kernel != axis->stride || axis->dilation > 1 || axis->pad ||
        axis->output != axis->input * axis->kernel)
      return false;
  }
  return window->rank <= 2;
}

bool ln_cpu_conv_transpose(ln_call *call, const ln_conv_transpose_job *job) {
  const ln_tensor *input = ln_as_channels_last(call, job->input);
  if (!input) return false;
  if (job->weights->layout == LN_PACKED && job->groups == 1 && covers_once(job->window)) {
    ln_name_kernel(call, "enlarge");
    ln_conv_2d plane = ln_conv_plane(job->window, input, job->weights, job->result, job->chain);
    return ln_disjoint_transpose_run(&plane);
  }
  const ln_shape *weights = &job->weights->shape;
  scatter_work scatter = {.window = job->window,
                          .weights = job->weights,
                          .groups = job->groups,
                          .group_channels = weights->dims[1],
                          .taps = ln_shape_product(weights, 2, weights->rank),
                          .result = job->result,
                          .bias = job->bias,
                          .stages = {job->chain->stages, job->chain->bound}};
  return multiply_and_gather(call, &scatter, input);
}
