// The CPU's pooling job. Maximum, average and Lp pooling are separable, so each axis is described
// as a filter and applied by separable.h. A global average takes the kernel for channel means. The
// indices of maxima are found afterwards, by searching each window for its result.
#include <math.h>

#include "device/cpu/image/sampler.h"
#include "device/cpu/image/separable.h"
#include "device/cpu/reduce/kernels/moments.h"
#include "device/jobs/conv.h"

// The taps of the window that starts at `start` which lie in [0, end).
static ln_span clip_window(const ln_window_axis *axis, ptrdiff_t start, ptrdiff_t end) {
  size_t skipped = start < 0 ? ln_ceil_div((size_t)-start, axis->dilation) : 0;
  size_t reached = start < end ? ln_ceil_div((size_t)(end - start), axis->dilation) : 0;
  reached = ln_min(reached, axis->kernel);
  if (reached <= skipped) return (ln_span){.first = 0, .count = 0};
  return (ln_span){.first = (uint32_t)(start + (ptrdiff_t)(skipped * axis->dilation)),
                   .count = (uint32_t)(reached - skipped)};
}

// Lists the inputs of each window along one axis, and what its sum is divided by.
static bool plan_axis(ln_call *call, const ln_pool_job *job, const ln_window_axis *axis,
                      ln_filter_axis *plan) {
  ln_span *spans = ln_scratch(call, axis->output, sizeof *spans);
  double *divisors = ln_scratch(call, axis->output, sizeof *divisors);
  if (!spans || !divisors) return false;
  for (size_t o = 0; o < axis->output; o++) {
    ptrdiff_t start = (ptrdiff_t)(o * axis->stride), input = (ptrdiff_t)axis->input;
    ln_span counted = spans[o] = clip_window(axis, start - axis->pad, input);
    // With ceil_mode a window may reach past the padding. PyTorch leaves that part out. It has no
    // dilated averages, and for those ONNX's test cases count the whole window.
    if (job->counts_padding) {
      counted = axis->dilation > 1 ? (ln_span){.first = 0, .count = (uint32_t)axis->kernel}
                                   : clip_window(axis, start, axis->pad + input + axis->pad_end);
    }
    uint32_t divisor = job->kind == LN_POOL_MEAN && counted.count ? counted.count : 1;
    if (job->kind == LN_POOL_MEAN && job->x->type == LN_FLOAT32) {
      ((float *)divisors)[o] = (float)divisor;
    } else {
      divisors[o] = divisor;
    }
  }
  *plan = (ln_filter_axis){.input = axis->input,
                           .output = axis->output,
                           .step = axis->dilation,
                           .spans = spans,
                           .weights = divisors,
                           .width = 1};
  return true;
}

// A float64 copy of |x| to the given power.
static ln_tensor *magnitude_power(ln_call *call, ln_tensor *x, double power) {
  if (!x || !(x = ln_as_type(call, x, LN_FLOAT64))) return NULL;
  ln_tensor *y = ln_temporary(call, LN_FLOAT64, &x->shape);
  for (size_t i = 0; y && i < y->count; i++) {
    double size = fabs(((const double *)x->data)[i]);
    ((double *)y->data)[i] = power == 2     ? size * size
                             : power == 0.5 ? sqrt(size)
                                            : pow(size, power);
  }
  return y;
}

// Where in its plane the first element that equals `largest` lies, or else the first of all.
static size_t find_in_window(const ln_tensor *x, size_t plane_start, const ln_filter_axis *axes,
                             const size_t *position, double largest, bool column_major) {
  size_t rank = x->shape.rank, tap[LN_MAX_RANK] = {0}, taps[LN_MAX_RANK], first = SIZE_MAX;
  for (size_t i = 2; i < rank; i++) {
    if (!(taps[i] = axes[i].spans[position[i]].count)) return SIZE_MAX;
  }
  do {
    size_t offset = 0, reversed = 0, stride = 1;
    for (size_t i = 2; i < rank; stride *= axes[i++].input) {
      size_t at = axes[i].spans[position[i]].first + tap[i] * axes[i].step;
      offset = offset * axes[i].input + at;
      reversed += at * stride;
    }
    size_t index = column_major ? reversed : offset;
    if (ln_real_at(x, plane_start + offset) == largest) return index;
    if (first == SIZE_MAX) first = index;
  } while (ln_index_next(tap + 2, taps + 2, rank - 2));
  return first;
}

static bool find_indices(ln_call *call, const ln_pool_job *job, const ln_filter_axis *axes) {
  ln_tensor *y = job->result;
  ln_type type = y->type == LN_FLOAT64 ? LN_FLOAT64 : LN_FLOAT32;
  ln_tensor *x = ln_as_type(call, job->x, type);
  if (!x || !(y = ln_as_type(call, y, type))) return false;
  size_t position[LN_MAX_RANK] = {0}, rank = x->shape.rank;
  size_t pixels = ln_shape_product(&x->shape, 2, rank);
  for (size_t i = 0; i < y->count; i++, ln_index_next(position, y->shape.dims, rank)) {
    size_t start = (position[0] * x->shape.dims[1] + position[1]) * pixels;
    size_t found = find_in_window(x, start, axes, position, ln_real_at(y, i), job->column_major);
    ((int64_t *)job->indices->data)[i] = found == SIZE_MAX ? -1 : (int64_t)(start + found);
  }
  return true;
}

static ln_filter_kind filter_kind(ln_pool_kind kind, ln_type type) {
  if (kind != LN_POOL_MAX) return LN_FILTER_MEAN;
  if (type == LN_INT8) return LN_FILTER_MAX_INT8;
  return type == LN_UINT8 ? LN_FILTER_MAX_UINT8 : LN_FILTER_MAX;
}

static bool average_planes(ln_call *call, const ln_pool_job *job) {
  ln_tensor *x = job->x;
  bool channels_last = x->layout == LN_STRIDED && x->type == LN_FLOAT32 && x->strides[1] == 1;
  if (!(x = channels_last ? ln_as_channels_last(call, x) : ln_as_dense(call, x))) return false;
  ln_shape shape = x->shape;
  ln_planes planes = {.data = x->data,
                      .images = shape.dims[0],
                      .channels = shape.dims[1],
                      .pixels = ln_shape_product(&shape, 2, shape.rank),
                      .channels_last = x->layout == LN_STRIDED};
  const ln_tensor *means = job->result;
  ln_name_kernel(call, "moments");
  if (x->type == LN_FLOAT32) {
    float *scratch = ln_scratch(call, ln_moments_scratch_floats(&planes), sizeof *scratch);
    if (scratch) ln_moments(&planes, NULL, means->data, scratch);
    return scratch;
  }
  for (size_t plane = 0; plane < means->count; plane++) {
    double sum = 0;
    for (size_t i = 0; i < planes.pixels; i++) sum += ln_real_at(x, plane * planes.pixels + i);
    ((double *)means->data)[plane] = sum / (double)planes.pixels;
  }
  return true;
}

bool ln_cpu_pool(ln_call *call, const ln_pool_job *job) {
  if (job->is_global && job->kind == LN_POOL_MEAN) return average_planes(call, job);
  ln_filter_axis axes[LN_MAX_RANK] = {0};
  for (size_t i = 0; i < job->window->rank; i++) {
    const ln_window_axis *axis = &job->window->axes[i];
    bool unchanged = axis->kernel == 1 && axis->stride == 1 && axis->output == axis->input;
    if ((!unchanged || job->indices) && !plan_axis(call, job, axis, &axes[i + 2])) return false;
  }
  ln_tensor *x = job->x;
  if (job->kind == LN_POOL_NORM && !(x = magnitude_power(call, x, job->p))) return false;
  ln_name_kernel(call, "separable");
  ln_tensor *y = ln_filter_separably(call, x, filter_kind(job->kind, x->type), axes, job->result);
  if (job->kind == LN_POOL_NORM) y = magnitude_power(call, y, 1 / job->p);
  return ln_store(call, job->result, y) && (!job->indices || find_indices(call, job, axes));
}
