// ConvTranspose: one product gives every pixel's contribution through every tap, and each piece of
// the output then adds up those that land on it. Windows that do not overlap go to a kernel
// instead.
#include <string.h>

#include "core/threads.h"
#include "device/cpu/gemm/gemm.h"
#include "device/cpu/gemm/gemm_wide.h"
#include "ops/linear/convolution.h"

enum { DYNAMIC_PADS = 1 }; // the variant whose pads are an input

typedef struct {
  ln_conv_params conv;
  const ln_tensor *output_padding, *output_shape;
} transpose_params;

static bool configure(ln_config *config, void *memory) {
  transpose_params *params = memory;
  params->output_padding = ln_attr_ints(config, "output_padding");
  params->output_shape = ln_attr_ints(config, "output_shape");
  if (params->output_padding && !params->output_padding->count) params->output_padding = NULL;
  if (params->output_shape && !params->output_shape->count) params->output_shape = NULL;
  return ln_conv_configure(config, &params->conv);
}

enum { LONGEST_AXIS = INT32_MAX / 2 };

static bool refuse_long_axis(void) {
  return ln_fail(LN_LIMIT, "an output axis is over the limit of %d", LONGEST_AXIS);
}

static bool resolve_axis(ln_window_axis *axis, size_t index, size_t rank,
                         const transpose_params *params) {
  ln_auto_pad auto_pad = params->conv.window.auto_pad;
  const ln_tensor *given = params->output_shape;
  int64_t extra = params->output_padding ? ln_int_at(params->output_padding, index) : 0;
  if (extra < 0 || extra > INT32_MAX)
    return ln_reject("output_padding holds %lld", (long long)extra);
  int64_t reach = ((int64_t)axis->input - 1) * (int64_t)axis->stride,
          span = ((int64_t)axis->kernel - 1) * (int64_t)axis->dilation + 1;
  if (reach + span > LONGEST_AXIS) return refuse_long_axis();
  int64_t whole = reach + span + extra, output = whole - axis->pad - axis->pad_end;
  if (given || auto_pad == LN_PAD_SAME_UPPER || auto_pad == LN_PAD_SAME_LOWER) {
    // Some exporters put the batch and the channels into output_shape too.
    output = given ? ln_int_at(given, given->count - rank + index)
                   : (int64_t)axis->input * (int64_t)axis->stride;
    int64_t total = output >= 0 && whole > output ? whole - output : 0;
    axis->pad = (ptrdiff_t)(auto_pad == LN_PAD_SAME_UPPER ? total / 2 : total - total / 2);
  }
  if (output < 0) return ln_reject("an output axis would have size %lld", (long long)output);
  if (output > LONGEST_AXIS - axis->pad) return refuse_long_axis();
  axis->output = (size_t)output;
  return true;
}

// Weights [C, M / groups, ...] in channels-last order are a matrix [C, taps * M / groups].
static ln_tensor *pack_weights(ln_call *call, ln_tensor *weights, size_t groups) {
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

static bool pack(ln_call *call) {
  size_t groups = ((const ln_conv_params *)call->params)->groups;
  if (!ln_conv_weights_fit(call->in[1], groups) || call->in[1]->type == LN_FLOAT64) return true;
  return ln_output_take(call, 1, pack_weights(call, call->in[1], groups));
}

typedef struct {
  ln_window window;
  size_t groups, group_channels, taps;
  const ln_tensor *contributions; // [input pixels, groups, taps, group_channels]
  ln_tensor *result;
  const ln_tensor *bias;
  ln_stages stages;
  size_t segment, segments; // pixels in a task, and tasks in a line
} scatter_job;

static bool multiply(ln_call *call, const scatter_job *job, const ln_tensor *input) {
  ln_tensor *weights = call->in[1];
  size_t channels = input->shape.dims[1], k = channels / job->groups,
         n = job->taps * job->group_channels;
  size_t pixels = job->contributions->shape.dims[0];
  if (input->type == LN_FLOAT64) {
    weights = ln_as_channels_last(call, weights);
  } else if (weights->layout != LN_PACKED) {
    weights = ln_hold(call, pack_weights(call, weights, job->groups));
  }
  for (size_t group = 0; weights && group < job->groups; group++) {
    if (input->type == LN_FLOAT64) {
      ln_wide_gemm_run(&(ln_wide_gemm){
          LN_FLOAT64, pixels, n, k, (const double *)input->data + group * k,
          (const double *)weights->data + group * k * n, (ptrdiff_t)channels, (ptrdiff_t)n, 1,
          (double *)job->contributions->data + group * n, job->groups * n});
    } else if (!ln_gemm_run(
                   &(ln_gemm){pixels, n, k, (const float *)input->data + group * k, channels, NULL,
                              (const float *)weights->data + group * ln_gemm_packed_size(k, n),
                              (float *)job->contributions->data + group * n, job->groups * n})) {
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
static void add_runs(const scatter_job *job, size_t to, size_t to_stride, size_t from, size_t rows,
                     size_t columns) {
  size_t from_stride = job->contributions->shape.dims[1];
  if (job->result->type == LN_FLOAT32) {
    ln_stage add = {LN_STAGE_ADD, .operand = {(const float *)job->contributions->data + from,
                                              (ptrdiff_t)from_stride, 1}};
    ln_stages_apply((ln_stages){&add, 1},
                    &(ln_tile){(float *)job->result->data + to, to_stride, rows, columns});
    return;
  }
  for (size_t i = 0; i < rows * columns; i++) {
    ((double *)job->result->data)[to + i / columns * to_stride + i % columns] +=
        ln_float_at(job->contributions, from + i / columns * from_stride + i % columns);
  }
}

static void add_line(const scatter_job *job, size_t line, size_t line_tap, size_t output_line,
                     size_t first, size_t end) {
  const ln_window_axis *x = &job->window.axes[job->window.rank - 1];
  size_t width = job->group_channels, channels = job->groups * width;
  for (size_t tap = 0; tap < x->kernel; tap++) {
    // Input i lands on output i * stride - shift.
    ptrdiff_t shift = x->pad - (ptrdiff_t)(tap * x->dilation), low = (ptrdiff_t)first + shift,
              high = (ptrdiff_t)end + shift;
    size_t from = low > 0 ? ln_ceil_div((size_t)low, x->stride) : 0;
    size_t to = high > 0 ? ln_min(ln_ceil_div((size_t)high, x->stride), x->input) : 0;
    for (size_t group = 0; from < to && group < job->groups; group++) {
      size_t pixel = output_line * x->output + from * x->stride - (size_t)shift;
      size_t source =
          ((line * x->input + from) * job->groups + group) * job->taps + line_tap * x->kernel + tap;
      add_runs(job, pixel * channels + group * width, to - from > 1 ? x->stride * channels : 0,
               source * width, to - from, width);
    }
  }
}

static void gather_segments(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const scatter_job *job = context;
  const ln_window_axis *x = &job->window.axes[job->window.rank - 1];
  size_t channels = job->groups * job->group_channels, size = ln_type_size(job->result->type);
  for (size_t task = begin; task < end; task++) {
    size_t output_line = task / job->segments, first = task % job->segments * job->segment;
    size_t pixels = ln_min(job->segment, x->output - first),
           pixel = output_line * x->output + first;
    void *data =
        memset((char *)job->result->data + pixel * channels * size, 0, pixels * channels * size);
    for (size_t tap = 0; tap < job->taps / x->kernel; tap++) {
      ptrdiff_t line = source_line(&job->window, output_line, tap);
      if (line >= 0) add_line(job, (size_t)line, tap, output_line, first, first + pixels);
    }
    if (job->result->type == LN_FLOAT32) {
      ln_stages_apply(job->stages, &(ln_tile){data, channels, pixels, channels, pixel});
    } else {
      for (size_t i = 0; job->bias && i < pixels * channels; i++)
        ((double *)data)[i] += ln_float_at(job->bias, i % channels);
    }
  }
}

static bool plan(const ln_call *call, scatter_job *job) {
  const transpose_params *params = call->params;
  const ln_shape *input = &call->in[0]->shape, *weights = &call->in[1]->shape;
  ln_window_attributes window = params->conv.window;
  const ln_tensor *pads = call->variant == DYNAMIC_PADS ? call->in[2] : NULL;
  for (size_t i = 0; pads && i < pads->count; i++) {
    int64_t pad = ln_int_at(pads, i);
    if (pad < 0 || pad > INT32_MAX) return ln_reject("Pads holds %lld", (long long)pad);
    window.pads = pads;
  }
  if (!ln_window_read(&job->window, &window, input, weights)) return false;
  size_t rank = job->window.rank;
  job->groups = params->conv.groups;
  if (input->dims[1] != weights->dims[0] || input->dims[1] % job->groups) {
    return ln_reject("the input %s does not fit the weights %s in %zu groups", LN_SHOW(input),
                     LN_SHOW(weights), job->groups);
  }
  job->group_channels = weights->dims[1];
  job->taps = ln_shape_product(weights, 2, weights->rank);
  job->bias = call->in[call->variant == DYNAMIC_PADS ? 3 : 2];
  const ln_tensor *given = params->output_shape;
  if (!ln_expect_count(params->output_padding, "output_padding", rank) ||
      !ln_expect_count(given, "output_shape",
                       given && given->count == rank + 2 ? rank + 2 : rank) ||
      !ln_expect_count(job->bias, "the bias", ln_size_mul(job->groups, job->group_channels))) {
    return false;
  }
  for (size_t i = 0; i < rank; i++) {
    if (!resolve_axis(&job->window.axes[i], i, rank, params)) return false;
  }
  return !call->epilogue || ln_expect_type(call->in[0], "the input", LN_TYPE(FLOAT32));
}

static bool multiply_and_gather(ln_call *call, scatter_job *job, const ln_tensor *input) {
  enum { SEGMENT_ELEMENTS = 4096 };
  const ln_shape *shape = &job->result->shape;
  size_t pixels = shape->dims[0] * ln_shape_product(&input->shape, 2, shape->rank);
  size_t channels = shape->dims[1], width = shape->dims[shape->rank - 1];
  if (!input->count) job->taps = 0; // empty weights may claim any number, and none adds anything
  job->contributions =
      ln_temporary(call, input->type, LN_SHAPE(pixels, ln_size_mul(job->taps, channels)));
  if (!job->contributions || (job->taps && !multiply(call, job, input))) return false;
  call->kernel = "gemm and gather";
  job->segment = ln_min(ln_ceil_div(SEGMENT_ELEMENTS, channels), width);
  job->segments = ln_ceil_div(width, job->segment);
  ln_parallel(job->result->count / channels / width * job->segments, 2 * job->segment * channels,
              gather_segments, job);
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

static bool conv_transpose(ln_call *call) {
  scatter_job job;
  if (!plan(call, &job)) return false;
  ln_tensor *input = call->in[0];
  size_t order[LN_MAX_RANK], channels = ln_size_mul(job.groups, job.group_channels);
  ln_channels_last_order(input->shape.rank, order);
  ln_shape shape = ln_window_output_shape(&job.window, input->shape.dims[0], channels);
  job.result = ln_hold(call, ln_tensor_new_ordered(input->type, &shape, order));
  ln_chain chain;
  chain.count = chain.bound = 0;
  if (job.bias) ln_chain_add_bias(&chain, call->in[2]);
  if (!job.result || !ln_epilogue_bind(call, &chain, job.result, order)) return false;

  if (!job.result->count) return ln_epilogue_complete(call, &chain, job.result);
  if (!(input = ln_as_ordered(call, input, order))) return false;

  job.stages = (ln_stages){chain.stages, chain.bound};
  if (call->in[1]->layout == LN_PACKED && job.groups == 1 && covers_once(&job.window)) {
    call->kernel = "enlarge";
    ln_conv_2d plane = ln_conv_plane(&job.window, input, call->in[1], job.result, &chain);
    if (!ln_disjoint_transpose_run(&plane)) return false;
  } else if (!multiply_and_gather(call, &job, input)) {
    return false;
  }
  return ln_epilogue_complete(call, &chain, job.result);
}

LN_FAMILY(conv_transpose,
          LN_OP(ConvTranspose, 1, LN_LATEST, "TT|T", conv_transpose, .types = LN_FLOATS,
                .flags = LN_WIDEN_HALVES | LN_TAKES_EPILOGUE, .strided = LN_FIRST_INPUT,
                .pack = pack, LN_PARAMS(transpose_params, configure), .id = LN_ID_CONV_TRANSPOSE),
          LN_OP(ConvTransposeWithDynamicPads, 1, LN_LATEST, "TT|lT", conv_transpose,
                .domain = LN_MICROSOFT, .variant = DYNAMIC_PADS, .types = LN_FLOATS,
                .flags = LN_WIDEN_HALVES, .strided = LN_FIRST_INPUT, .pack = pack,
                LN_PARAMS(transpose_params, configure)));
