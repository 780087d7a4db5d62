// The CPU's convolution jobs. This file packs the weights, and chooses a method for each run: the
// direct depthwise kernel where a group has at most four filters, Winograd's method where it is
// accurate and quicker, and otherwise a GEMM over im2col rows. A 1x1 convolution is a plain GEMM,
// since images are channels-last. float64 takes one im2col row at a time.
#include "device/cpu/conv/kernels/conv.h"

#include <math.h>
#include <string.h>

#include "core/threads.h"
#include "device/cpu/gemm/kernels/gemm.h"
#include "device/cpu/gemm/kernels/gemm_64bit.h"

ln_conv_2d ln_conv_plane(const ln_window *window, const ln_tensor *input, const ln_tensor *weights,
                         const ln_tensor *result, const ln_chain *chain) {
  return (ln_conv_2d){
      .images = input->shape.dims[0],
      .in_channels = input->shape.dims[1],
      .out_channels = result->shape.dims[1],
      .y = ln_window_axis_from_end(window, 1),
      .x = window->axes[window->rank - 1],
      .input = input->data,
      .weights = weights->data,
      .output = result->data,
      .epilogue = {chain->stages, chain->bound},
  };
}

// What the weights are packed for. It lies after them.
typedef enum { FOR_IM2COL, FOR_IM2COL_OR_WINOGRAD, FOR_DEPTHWISE } packing;

static packing *packing_of(const ln_tensor *packed) {
  return (packing *)((char *)packed->data + packed->storage->bytes) - 1;
}

static float *pack_as(packing form, const ln_tensor *weights, size_t floats, ln_tensor **packed) {
  *packed = ln_tensor_new_packed(weights, ln_size_mul(ln_size_add(floats, 1), sizeof(float)));
  if (*packed) *packing_of(*packed) = form;
  return *packed ? (*packed)->data : NULL;
}

// The depthwise kernel skips the padding, which times an infinite weight is NaN.
static bool suits_depthwise(const ln_tensor *weights, size_t groups) {
  size_t filters = weights->shape.dims[0];
  bool suits = groups > 1 && weights->count && weights->shape.rank <= 4 && filters >= 4 &&
               filters / groups <= LN_MOST_NARROW_FILTERS;
  for (size_t i = 0; suits && i < weights->count; i++)
    suits = isfinite(((const float *)weights->data)[i]);
  return suits;
}

// A new reference: [y, channel, x, filter] if depthwise, and otherwise each group's packed B in
// turn. Winograd rounds differently, so only weights that are `prepared` by the optimiser may use
// it.
static ln_tensor *pack_weights(ln_call *call, ln_tensor *weights, size_t groups, bool prepared) {
  static const size_t depthwise_orders[][4] = {{1, 2, 0}, {2, 1, 3, 0}};
  const ln_shape *shape = &weights->shape;
  ln_tensor *matrix = ln_as_type(call, weights, LN_FLOAT32), *packed = NULL;
  if (!matrix) return NULL;
  if (suits_depthwise(matrix, groups)) {
    matrix = ln_as_ordered(call, matrix, depthwise_orders[shape->rank - 3]);
    if (matrix && pack_as(FOR_DEPTHWISE, weights, matrix->count, &packed))
      memcpy(packed->data, matrix->data, ln_tensor_bytes(matrix));
    return packed;
  }
  if (!(matrix = ln_as_channels_last(call, matrix))) return NULL;
  size_t n = shape->dims[0] / groups, k = ln_shape_product(shape, 1, shape->rank);
  size_t channels = shape->dims[1], size = ln_gemm_packed_size(k, n);
  bool winograd = prepared && groups == 1 && k && shape->rank <= 4 &&
                  ln_winograd_suits(matrix->data, n, k / channels, channels);
  float *to = pack_as(winograd ? FOR_IM2COL_OR_WINOGRAD : FOR_IM2COL, weights,
                      ln_size_mul(size, groups), &packed);
  for (size_t group = 0; to && group < groups; group++) {
    ln_gemm_pack(to + group * size, (const float *)matrix->data + group * n * k, k, n, 1,
                 (ptrdiff_t)k);
  }
  return packed;
}

ln_tensor *ln_cpu_pack_conv(ln_call *call, const ln_pack_conv_job *job) {
  return job->is_transposed ? ln_pack_transposed_filters(call, job->weights, job->groups)
                            : pack_weights(call, job->weights, job->groups, true);
}

typedef struct {
  const ln_convolution *conv;
  const float *input, *weights;
  const ln_chain *chain;
  float *result;
} grouped_work;

// One group's GEMM, for the pixels from `first` on. `shifted_stages` holds its stages.
static ln_gemm group_gemm(const grouped_work *work, size_t group, size_t first,
                          ln_stage *shifted_stages) {
  const ln_convolution *conv = work->conv;
  return (ln_gemm){
      .m = conv->pixels - first,
      .n = conv->n,
      .k = conv->k,
      .a = work->input + group * (conv->in_channels / conv->groups),
      .a_stride = conv->in_channels,
      .b = work->weights + group * ln_gemm_packed_size(conv->k, conv->n),
      .c = work->result + first * conv->out_channels + group * conv->n,
      .c_stride = conv->out_channels,
      .epilogue = ln_chain_stages(work->chain, first, group * conv->n, shifted_stages),
  };
}

enum { BAND_PIXELS = 96, MOST_BAND_WEIGHTS = 64 * 1024 };

// Narrow groups share cache lines, so all of them pass over one band of pixels before the next.
static void multiply_bands(const void *context, size_t begin, size_t end, void *scratch) {
  const grouped_work *work = context;
  const ln_im2col im2col = ln_im2col_of(work->conv);
  for (size_t first = begin * BAND_PIXELS; first < end * BAND_PIXELS; first += BAND_PIXELS) {
    for (size_t group = 0; group < work->conv->groups; group++) {
      ln_stage shifted_stages[LN_MAX_STAGES];
      ln_gemm gemm = group_gemm(work, group, first, shifted_stages);
      gemm.m = ln_min(gemm.m, BAND_PIXELS);
      ln_im2col_gather(&im2col, gemm.a, sizeof(float), 0, first, gemm.m, scratch,
                       gemm.k * sizeof(float));
      gemm.a = scratch;
      gemm.a_stride = gemm.k;
      ln_gemm_serial(&gemm);
    }
  }
}

static bool multiply_groups(const grouped_work *work) {
  const ln_convolution *conv = work->conv;
  uint64_t weights = (uint64_t)conv->k * conv->out_channels;
  if (conv->groups > 2 && !conv->is_pointwise && weights && weights <= MOST_BAND_WEIGHTS) {
    return ln_parallel_with_scratch(ln_ceil_div(conv->pixels, BAND_PIXELS),
                                    BAND_PIXELS * weights / 4, multiply_bands, work,
                                    BAND_PIXELS * conv->k * sizeof(float));
  }
  const ln_im2col im2col = ln_im2col_of(conv);
  for (size_t group = 0; group < conv->groups; group++) {
    ln_stage shifted_stages[LN_MAX_STAGES];
    ln_gemm gemm = group_gemm(work, group, 0, shifted_stages);
    if (!conv->is_pointwise) gemm.im2col = &im2col;
    if (!ln_gemm_run(&gemm)) return false;
  }
  return true;
}

static bool convolve_floats(ln_call *call, const ln_conv_job *job, const ln_tensor *input) {
  const ln_convolution *conv = job->sizes;
  ln_tensor *weights = job->weights;
  if (weights->layout != LN_PACKED &&
      !(weights = ln_hold(call, pack_weights(call, weights, conv->groups, false))))
    return false;
  ln_conv_2d plane = ln_conv_plane(&conv->window, input, weights, job->result, job->chain);
  packing form = *packing_of(weights);
  if (form == FOR_DEPTHWISE) {
    ln_name_kernel(call, "depthwise");
    if (conv->n > 1 || conv->in_channels > conv->groups)
      return ln_narrow_groups_run(&plane, conv->groups);
    ln_depthwise_run(&plane);
    return true;
  }
  if (form == FOR_IM2COL_OR_WINOGRAD && ln_winograd_pays(&plane)) {
    ln_name_kernel(call, "winograd");
    return ln_winograd_run(&plane);
  }
  ln_name_kernel(call, conv->is_pointwise ? "gemm" : "gemm on patches");
  return multiply_groups(&(grouped_work){.conv = conv,
                                         .input = input->data,
                                         .weights = weights->data,
                                         .chain = job->chain,
                                         .result = job->result->data});
}

static bool convolve_doubles(ln_call *call, const ln_conv_job *job, const ln_tensor *input) {
  const ln_convolution *conv = job->sizes;
  const ln_im2col im2col = ln_im2col_of(conv);
  const ln_tensor *weights = ln_as_channels_last(call, job->weights);
  const double *bias = job->bias ? job->bias->data : NULL;
  double *patch = ln_scratch(call, conv->k, sizeof *patch), *result = job->result->data;
  if (!weights || !patch) return false;
  for (size_t pixel = 0; pixel < conv->pixels; pixel++, result += conv->out_channels) {
    for (size_t group = 0; group < conv->groups; group++) {
      ln_im2col_gather(&im2col, (const double *)input->data + group * im2col.channels,
                       sizeof *patch, 0, pixel, 1, patch, 0);
      ln_gemm_64bit_run(
          &(ln_gemm_64bit){.type = LN_FLOAT64,
                           .m = 1,
                           .n = conv->n,
                           .k = conv->k,
                           .a = patch,
                           .b = (const double *)weights->data + group * conv->n * conv->k,
                           .a_stride = 0,
                           .b_row_stride = 1,
                           .b_column_stride = (ptrdiff_t)conv->k,
                           .c = result + group * conv->n});
    }
    for (size_t i = 0; bias && i < conv->out_channels; i++) result[i] += bias[i];
  }
  return true;
}

bool ln_cpu_conv(ln_call *call, const ln_conv_job *job) {
  const ln_tensor *input = ln_as_ordered(call, job->input, job->sizes->order);
  if (!input) return false;
  return input->type == LN_FLOAT64 ? convolve_doubles(call, job, input)
                                   : convolve_floats(call, job, input);
}

// ---- Blocks

static ln_gemm pointwise_gemm(const ln_conv_block_job *job, size_t layer) {
  const ln_tensor *weights = job->layers[layer].weights;
  if (!weights) return (ln_gemm){0};
  const ln_convolution *conv = &job->layers[layer].sizes;
  return (ln_gemm){.n = conv->n,
                   .k = conv->k,
                   .a_stride = conv->k,
                   .b = weights->data,
                   .c_stride = conv->n,
                   .epilogue = ln_chain_stages(&job->layers[layer].chain, 0, 0, NULL)};
}

static ln_banded_block banded_block_of(const ln_conv_block_job *job) {
  const ln_convolution *middle = &job->layers[LN_DEPTHWISE].sizes;
  const ln_tensor *filters = job->layers[LN_DEPTHWISE].weights;
  return (ln_banded_block){
      .expand = pointwise_gemm(job, LN_EXPAND),
      .depthwise = {.images = middle->result.dims[0],
                    .in_channels = middle->groups,
                    .out_channels = middle->groups,
                    .y = middle->window.axes[0],
                    .x = middle->window.axes[1],
                    .weights = filters->data,
                    .epilogue = ln_chain_stages(&job->layers[LN_DEPTHWISE].chain, 0, 0, NULL)},
      .project = pointwise_gemm(job, LN_PROJECT),
  };
}

bool ln_conv_block_pays(const ln_conv_block_job *job) {
  ln_banded_block block = banded_block_of(job);
  return *packing_of(job->layers[LN_DEPTHWISE].weights) == FOR_DEPTHWISE &&
         ln_banded_block_pays(&block);
}

bool ln_cpu_conv_block(ln_call *call, const ln_conv_block_job *job) {
  ln_banded_block block = banded_block_of(job);
  const ln_tensor *input = ln_as_channels_last(call, job->input);
  if (!input) return false;
  block.expand.a = block.depthwise.input = input->data;
  block.project.c = block.depthwise.output = job->result->data;
  ln_name_kernel(call, "bands");
  return ln_banded_block_run(&block);
}
