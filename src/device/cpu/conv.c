// Chooses among the CPU's ways to convolve floats, and packs weights for them.
#include "device/cpu/conv/conv.h"

#include <math.h>

#include "core/threads.h"
#include "device/cpu/gemm/gemm.h"
#include "device/cpu/gemm/gemm_wide.h"
#include "device/cpu/move/copy.h"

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

static bool is_depthwise(const ln_shape *weights, size_t groups) {
  return LN_LINKED(groups) && weights->rank <= 4 && weights->dims[0] == groups &&
         weights->dims[1] == 1 && groups >= 4;
}

// In floats.
static size_t packed_size(const ln_shape *weights, size_t groups) {
  size_t k = ln_shape_product(weights, 1, weights->rank);
  return ln_size_mul(
      is_depthwise(weights, groups) ? k : ln_gemm_packed_size(k, weights->dims[0] / groups),
      groups);
}

// Whether the weights' values let the depthwise kernel or Winograd's method give the plain result.
static bool *allows_shortcut(const ln_tensor *packed, size_t groups) {
  return (bool *)((float *)packed->data + packed_size(&packed->shape, groups));
}

static bool is_finite(const ln_tensor *floats) {
  bool finite = true;
  for (size_t i = 0; i < floats->count; i++)
    finite &= isfinite(((const float *)floats->data)[i]) != 0;
  return finite;
}

// A new reference: [taps, channels] if depthwise, and otherwise each group's packed B in turn.
// Winograd rounds differently, so only weights that are `prepared` by the optimiser may use it.
static ln_tensor *pack_weights(ln_call *call, ln_tensor *weights, size_t groups, bool prepared) {
  size_t n = weights->shape.dims[0] / groups,
         k = ln_shape_product(&weights->shape, 1, weights->shape.rank);
  bool depthwise = is_depthwise(&weights->shape, groups);
  ln_tensor *matrix = ln_as_type(call, weights, LN_FLOAT32);
  if (!matrix || !(matrix = ln_as_channels_last(call, matrix))) return NULL;
  size_t size = packed_size(&weights->shape, groups), channels = weights->shape.dims[1];
  ln_tensor *packed =
      ln_tensor_new_packed(weights, ln_size_mul(ln_size_add(size, 1), sizeof(float)));
  if (!packed) return NULL;
  // The depthwise kernel skips the padding, which times an infinite weight is NaN.
  *allows_shortcut(packed, groups) =
      depthwise ? is_finite(matrix)
                : LN_LINKED(planes) && prepared && groups == 1 && k && weights->shape.rank <= 4 &&
                      ln_winograd_suits(matrix->data, n, k / channels, channels);
  if (depthwise)
    ln_transpose_x32(packed->data, (ptrdiff_t)groups, matrix->data, (ptrdiff_t)k, groups, k);
  for (size_t group = 0; !depthwise && group < groups; group++) {
    ln_gemm_pack((float *)packed->data + group * (size / groups),
                 (const float *)matrix->data + group * n * k, k, n, 1, (ptrdiff_t)k);
  }
  return packed;
}

bool ln_cpu_pack_conv(ln_call *call, ln_pack_conv_job *job) {
  job->packed = job->is_transposed ? ln_pack_transposed_filters(call, job->weights, job->groups)
                                   : pack_weights(call, job->weights, job->groups, true);
  return job->packed;
}

typedef struct {
  const ln_convolution *conv;
  const float *input, *weights;
  const ln_chain *chain;
  float *result;
} grouped_job;

// One group's product, for the pixels from `first` on. `room` holds its stages.
static ln_gemm group_product(const grouped_job *job, size_t group, size_t first, ln_stage *room) {
  const ln_convolution *conv = job->conv;
  return (ln_gemm){
      .m = conv->pixels - first,
      .n = conv->n,
      .k = conv->k,
      .a = job->input + group * (conv->in_channels / conv->groups),
      .a_stride = conv->in_channels,
      .b = job->weights + group * ln_gemm_packed_size(conv->k, conv->n),
      .c = job->result + first * conv->out_channels + group * conv->n,
      .c_stride = conv->out_channels,
      .epilogue = ln_chain_stages(job->chain, first, group * conv->n, room),
  };
}

enum { BAND_PIXELS = 96, MOST_BAND_WEIGHTS = 64 * 1024 };

// Narrow groups share cache lines, so all of them pass over one band of pixels before the next.
static void multiply_bands(const void *context, size_t begin, size_t end, void *scratch) {
  const grouped_job *job = context;
  const ln_patches patches = ln_patches_of(job->conv);
  for (size_t first = begin * BAND_PIXELS; first < end * BAND_PIXELS; first += BAND_PIXELS) {
    for (size_t group = 0; group < job->conv->groups; group++) {
      ln_stage room[LN_MAX_STAGES];
      ln_gemm gemm = group_product(job, group, first, room);
      gemm.m = ln_min(gemm.m, BAND_PIXELS);
      ln_patches_gather(&patches, gemm.a, sizeof(float), 0, first, gemm.m, scratch,
                        gemm.k * sizeof(float));
      gemm.a = scratch;
      gemm.a_stride = gemm.k;
      ln_gemm_serial(&gemm);
    }
  }
}

static bool multiply_groups(const grouped_job *job) {
  const ln_convolution *conv = job->conv;
  uint64_t weights = (uint64_t)conv->k * conv->out_channels;
  if (LN_LINKED(groups) && conv->groups > 2 && !conv->is_pointwise && weights &&
      weights <= MOST_BAND_WEIGHTS) {
    return ln_parallel_with_scratch(ln_ceil_div(conv->pixels, BAND_PIXELS),
                                    BAND_PIXELS * weights / 4, multiply_bands, job,
                                    BAND_PIXELS * conv->k * sizeof(float));
  }
  const ln_patches patches = ln_patches_of(conv);
  for (size_t group = 0; group < conv->groups; group++) {
    ln_stage room[LN_MAX_STAGES];
    ln_gemm gemm = group_product(job, group, 0, room);
    if (!conv->is_pointwise) gemm.patches = &patches;
    if (!ln_gemm_run(&gemm)) return false;
  }
  return true;
}

static float *depthwise_as_panels(ln_call *call, const ln_convolution *conv, const float *weights) {
  size_t size = ln_gemm_packed_size(conv->k, 1);
  float *panels = ln_scratch(call, ln_size_mul(size, conv->groups), sizeof *panels);
  for (size_t group = 0; panels && group < conv->groups; group++)
    ln_gemm_pack(panels + group * size, weights + group, conv->k, 1, (ptrdiff_t)conv->groups, 1);
  return panels;
}

static bool convolve_floats(ln_call *call, const ln_conv_job *job, const ln_tensor *input) {
  const ln_convolution *conv = job->sizes;
  ln_tensor *weights = job->weights;
  if (weights->layout != LN_PACKED &&
      !(weights = ln_hold(call, pack_weights(call, weights, conv->groups, false))))
    return false;
  ln_conv_2d plane = ln_conv_plane(&conv->window, input, weights, job->result, job->chain);
  bool depthwise = is_depthwise(&weights->shape, conv->groups);
  bool shortcut = *allows_shortcut(weights, conv->groups);
  if (depthwise && shortcut) {
    ln_name_kernel(call, "depthwise");
    ln_depthwise_run(&plane);
    return true;
  }
  if (LN_LINKED(planes) && shortcut && ln_winograd_pays(&plane)) {
    ln_name_kernel(call, "winograd");
    return ln_winograd_run(&plane);
  }
  ln_name_kernel(call, conv->is_pointwise ? "gemm" : "gemm on patches");
  const float *panels = depthwise ? depthwise_as_panels(call, conv, weights->data) : weights->data;
  return panels &&
         multiply_groups(&(grouped_job){conv, input->data, panels, job->chain, job->result->data});
}

static bool convolve_doubles(ln_call *call, const ln_conv_job *job, const ln_tensor *input) {
  const ln_convolution *conv = job->sizes;
  const ln_patches patches = ln_patches_of(conv);
  const ln_tensor *weights = ln_as_channels_last(call, job->weights);
  const double *bias = job->bias ? job->bias->data : NULL;
  double *patch = ln_scratch(call, conv->k, sizeof *patch), *result = job->result->data;
  if (!weights || !patch) return false;
  for (size_t pixel = 0; pixel < conv->pixels; pixel++, result += conv->out_channels) {
    for (size_t group = 0; group < conv->groups; group++) {
      ln_patches_gather(&patches, (const double *)input->data + group * patches.channels,
                        sizeof *patch, 0, pixel, 1, patch, 0);
      ln_wide_gemm_run(&(ln_wide_gemm){LN_FLOAT64, 1, conv->n, conv->k, patch,
                                       (const double *)weights->data + group * conv->n * conv->k, 0,
                                       1, (ptrdiff_t)conv->k, result + group * conv->n});
    }
    for (size_t i = 0; bias && i < conv->out_channels; i++) result[i] += bias[i];
  }
  return true;
}

bool ln_cpu_conv(ln_call *call, ln_conv_job *job) {
  const ln_tensor *input = ln_as_ordered(call, job->input, job->sizes->order);
  if (!input) return false;
  return input->type == LN_FLOAT64 ? convolve_doubles(call, job, input)
                                   : convolve_floats(call, job, input);
}
