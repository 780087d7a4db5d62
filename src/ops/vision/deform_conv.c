// DeformConv: samples a block of displaced windows at a time, and multiplies it by the weights.
#include <string.h>

#include "core/threads.h"
#include "device/cpu/gemm/kernels/gemm.h"
#include "device/cpu/image/sampler.h"
#include "ops/vision/channels.h"
#include "ops/window.h"

enum { BLOCK_ROWS = 96 };

typedef struct {
  ln_window_attributes window;
  size_t groups, offset_groups;
} deform_params;

static bool configure_deform(ln_config *config, void *data) {
  deform_params *params = data;
  params->groups = ln_attr_size(config, "group", 1, 1, LN_MAX_ELEMENTS);
  params->offset_groups = ln_attr_size(config, "offset_group", 1, 1, LN_MAX_ELEMENTS);
  return ln_window_configure(config, &params->window);
}

typedef struct {
  const ln_tensor *x, *offsets, *mask;
  ln_window window;
  size_t taps, places;                    // of a window, and of the windows in an image
  size_t group_channels, offset_channels; // how many share their filters, and their offsets
  size_t group, first_row;                // of the block at hand
  char *rows;                             // [BLOCK_ROWS, taps, group_channels]
} deform_job;

static void sample_tap(const deform_job *job, size_t row, size_t tap, const ln_sampler *sampler,
                       void *out) {
  size_t rank = job->window.rank, place = row % job->places;
  size_t channel = sampler->image * job->x->shape.dims[1] + sampler->first_channel;
  size_t plane = channel / job->offset_channels * job->taps + tap;
  ln_taps taps[LN_MAX_RANK - 2];
  for (size_t i = rank, rest = place; i--;) {
    const ln_window_axis *axis = &job->window.axes[i];
    size_t padded = rest % axis->output * axis->stride + tap % axis->kernel * axis->dilation;
    double offset = ln_float_at(job->offsets, (plane * rank + i) * job->places + place);
    taps[i] = ln_taps_linear((double)padded - (double)axis->pad + offset, axis->input);
    rest /= axis->output;
    tap /= axis->kernel;
  }
  ln_sample(sampler, taps, job->mask ? ln_float_at(job->mask, plane * job->places + place) : 1,
            out);
}

static void sample_windows(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const deform_job *job = context;
  size_t size = ln_type_size(job->x->type), row_bytes = job->taps * job->group_channels * size;
  size_t first = job->group * job->group_channels, last = first + job->group_channels;
  char *out = memset(job->rows + begin * row_bytes, 0, (end - begin) * row_bytes);
  for (size_t row = job->first_row + begin; row < job->first_row + end; row++) {
    for (size_t tap = 0; tap < job->taps; tap++) {
      for (size_t c = first, count; c < last; c += count, out += count * size) {
        count = ln_min(last - c, job->offset_channels - c % job->offset_channels);
        sample_tap(job, row, tap,
                   &(ln_sampler){.tensor = job->x,
                                 .image = row / job->places,
                                 .first_channel = c,
                                 .channels = count},
                   out);
      }
    }
  }
}

// Adds a group's products to y. `filters` is that group's [n, k].
static bool convolve_group(deform_job *job, const void *filters, size_t n, float *packed,
                           ln_tensor *y) {
  size_t k = job->taps * job->group_channels, stride = y->shape.dims[1], rows = y->count / stride;
  if (packed) ln_gemm_pack(packed, filters, k, n, 1, (ptrdiff_t)k);
  for (job->first_row = 0; job->first_row < rows; job->first_row += BLOCK_ROWS) {
    size_t m = ln_min(BLOCK_ROWS, rows - job->first_row);
    size_t first = job->first_row * stride + job->group * n;
    ln_parallel(m, 200 * (uint64_t)job->taps + 2 * (uint64_t)k, sample_windows, job);
    if (packed) {
      float *c = (float *)y->data + first;
      ln_stage add = {LN_STAGE_ADD,
                      .operand = {.data = c, .row_stride = (ptrdiff_t)stride, .step = 1}};
      ln_gemm gemm = {.m = m,
                      .n = n,
                      .k = k,
                      .a = (const float *)job->rows,
                      .a_stride = k,
                      .b = packed,
                      .c = c,
                      .c_stride = stride,
                      .epilogue = {&add, 1}};
      if (!ln_gemm_run(&gemm)) return false;
    }
    for (size_t i = 0; !packed && i < m * n; i++) {
      const double *a = (const double *)job->rows + i / n * k,
                   *b = (const double *)filters + i % n * k;
      for (size_t j = 0; j < k; j++)
        ((double *)y->data)[first + i / n * stride + i % n] += a[j] * b[j];
    }
  }
  return true;
}

static bool check_inputs(ln_call *call, deform_job *job) {
  const deform_params *params = call->params;
  const ln_shape *x = &call->in[0]->shape, *w = &call->in[1]->shape;
  if (!ln_window_resolve(&job->window, &params->window, x, w)) return false;
  if (ln_size_mul(w->dims[1], params->groups) != x->dims[1] || w->dims[0] % params->groups ||
      x->dims[1] % params->offset_groups) {
    return ln_reject("the input %s and the weights %s do not fit %zu groups and %zu offset groups",
                     LN_SHOW(x), LN_SHOW(w), params->groups, params->offset_groups);
  }
  job->taps = ln_shape_product(w, 2, w->rank);
  job->group_channels = w->dims[1];
  job->offset_channels = x->dims[1] / params->offset_groups;
  ln_shape shape = ln_window_output_shape(&job->window, x->dims[0],
                                          ln_size_mul(params->offset_groups, job->taps));
  job->places = ln_shape_product(&shape, 2, shape.rank);
  if (!ln_expect_shape(job->mask, "mask", &shape)) return false;
  shape.dims[1] = ln_size_mul(shape.dims[1], job->window.rank);
  return ln_expect_shape(job->offsets, "offset", &shape) &&
         ln_expect_count(call->in[3], "B", w->dims[0]);
}

static bool deform_conv(ln_call *call) {
  deform_job job = {.offsets = call->in[2], .mask = call->in[4]};
  if (!check_inputs(call, &job)) return false;
  const ln_tensor *w = ln_as_channels_last(call, call->in[1]);
  if (!w || !(job.x = ln_as_channels_last(call, call->in[0]))) return false;
  ln_shape shape = ln_window_output_shape(&job.window, job.x->shape.dims[0], w->shape.dims[0]);
  ln_tensor *y = ln_output_channels_last(call, w->type, &shape);
  if (!y || !y->count) return y;
  size_t size = ln_type_size(y->type), filters = shape.dims[1];
  for (size_t at = 0; call->in[3] && at < y->count; at += filters) {
    memcpy((char *)y->data + at * size, call->in[3]->data, filters * size);
  }
  if (!w->count) return true;
  size_t groups = ((const deform_params *)call->params)->groups;
  size_t n = filters / groups, k = w->count / filters;
  job.rows = ln_scratch(call, k, BLOCK_ROWS * size);
  float *packed = y->type == LN_FLOAT32 ? ln_scratch(call, ln_gemm_packed_size(k, n), size) : NULL;
  for (; !ln_failed() && job.group < groups; job.group++) {
    convolve_group(&job, (const char *)w->data + job.group * n * k * size, n, packed, y);
  }
  return !ln_failed();
}

LN_FAMILY(deform_conv, LN_OP(DeformConv, 19, LN_LATEST, "TTT|TT", deform_conv, .types = LN_FLOATS,
                             .flags = LN_WIDEN_HALF_FLOATS, .strided = LN_FIRST_INPUT,
                             LN_PARAMS(deform_params, configure_deform)));
