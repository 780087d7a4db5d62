// The CPU's batch, instance and group normalisation, and its Lp and local response normalisation.
//
// For the first three, one pass finds each channel's mean and a second its variance about that
// mean. Those are merged in float64 into a factor and an offset for each channel, which an
// elementwise pass applies.
#include <math.h>

#include "core/threads.h"
#include "device/box.h"
#include "device/cpu/move/kernels/convert.h"
#include "device/cpu/reduce/kernels/float64_totals.h"
#include "device/cpu/reduce/kernels/moments.h"
#include "device/jobs/conv.h"
#include "device/jobs/norm.h"
#include "device/jobs/stages.h"

static const double *doubles_of(ln_call *call, ln_tensor *tensor) {
  tensor = ln_as_type(call, tensor, LN_FLOAT64);
  return tensor ? tensor->data : NULL;
}

// `x` itself if it is dense or channels-last, or else a temporary copy that is.
static ln_tensor *as_image(ln_call *call, ln_tensor *x) {
  if (x->layout == LN_DENSE) return x;
  if (x->type != LN_FLOAT32 || x->strides[1] != 1) return ln_as_dense(call, x);
  return ln_as_channels_last(call, x);
}

// A temporary [N, C, 1, ...] of the channels' means or, given those, their variances.
static ln_tensor *channel_moments(ln_call *call, const ln_tensor *image, const ln_tensor *means) {
  ln_shape shape = image->shape;
  ln_planes planes = {.data = image->data,
                      .images = shape.dims[0],
                      .channels = shape.dims[1],
                      .pixels = ln_shape_product(&shape, 2, shape.rank),
                      .channels_last = image->layout == LN_STRIDED};
  for (size_t i = 2; i < shape.rank; i++) shape.dims[i] = 1;
  ln_tensor *result = ln_temporary(call, image->type, &shape);
  if (!result) return NULL;
  if (image->type == LN_FLOAT32) {
    float *scratch = ln_scratch(call, ln_moments_scratch_floats(&planes), sizeof(float));
    if (!scratch) return NULL;
    ln_moments(&planes, means ? means->data : NULL, result->data, scratch);
    return result;
  }
  const double *x = image->data;
  for (size_t plane = 0; plane < result->count; plane++) {
    double sum = 0, mean = means ? ((const double *)means->data)[plane] : 0;
    for (size_t i = 0; i < planes.pixels; i++, x++) sum += means ? (*x - mean) * (*x - mean) : *x;
    ((double *)result->data)[plane] = sum / (double)planes.pixels;
  }
  return result;
}

// Sets the mean and variance of `sets` sets of planes. A set's planes follow one another, or with
// `across_images` are the same channel of each image.
static bool measure(ln_call *call, const ln_tensor *x, size_t sets, bool across_images,
                    ln_channel_norm_job *job) {
  ln_tensor *means = channel_moments(call, x, NULL);
  ln_tensor *variances = means ? channel_moments(call, x, means) : NULL;
  job->mean =
      job->measured_mean ? job->measured_mean : ln_temporary(call, LN_FLOAT64, LN_SHAPE(sets));
  job->variance = job->measured_variance ? job->measured_variance
                                         : ln_temporary(call, LN_FLOAT64, LN_SHAPE(sets));
  if (!variances || !job->mean || !job->variance) return false;
  const double *plane_means = doubles_of(call, means),
               *plane_variances = doubles_of(call, variances);
  if (!plane_means || !plane_variances) return false;
  size_t size = means->count / sets, step = across_images ? sets : 1;
  for (size_t set = 0; set < sets; set++) {
    size_t first = across_images ? set : set * size;
    double mean = 0, variance = 0;
    for (size_t i = 0; i < size; i++) mean += plane_means[first + i * step];
    mean /= (double)size;
    for (size_t i = 0; i < size; i++) {
      double distance = plane_means[first + i * step] - mean;
      variance += plane_variances[first + i * step] + distance * distance;
    }
    ((double *)job->mean->data)[set] = mean;
    ((double *)job->variance->data)[set] = variance / (double)size;
  }
  return true;
}

// `x` has `images` sets of statistics: 1, or one each.
static bool normalize(ln_call *call, ln_tensor *x, size_t images, const ln_channel_norm_job *job) {
  size_t channels = x->shape.dims[1], count = images * channels;
  ln_shape shape = {x->shape.rank, {images, channels}};
  for (size_t i = 2; i < shape.rank; i++) shape.dims[i] = 1;
  ln_tensor *factors = ln_temporary(call, LN_FLOAT64, &shape);
  ln_tensor *offsets = ln_temporary(call, LN_FLOAT64, &shape);
  const double *scale = doubles_of(call, job->scale), *shift = doubles_of(call, job->shift);
  const double *mean = doubles_of(call, job->mean), *variance = doubles_of(call, job->variance);
  if (!factors || !offsets || !scale || !shift || !mean || !variance) return false;
  ln_tensor *centres = ln_temporary(call, LN_FLOAT64, &shape);
  if (!centres) return false;
  // The mean is folded into the offset, which saves a step, unless the two terms would cancel.
  enum { MOST_FOLDED_DEVIATIONS = 32 };
  bool subtracts_mean = x->type == LN_FLOAT64;
  for (size_t set = 0; set < job->mean->count; set++)
    subtracts_mean |= fabs(mean[set]) > MOST_FOLDED_DEVIATIONS * sqrt(variance[set] + job->epsilon);
  double *factor = factors->data, *offset = offsets->data, *centre = centres->data;
  for (size_t i = 0; i < count; i++) {
    size_t set = i / (count / job->mean->count),
           term = i % channels / (channels / job->scale->count);
    factor[i] = scale[term] / sqrt(variance[set] + job->epsilon);
    centre[i] = mean[set];
    offset[i] = subtracts_mean ? shift[term] : shift[term] - mean[set] * factor[i];
  }
  if (x->type == LN_FLOAT32) {
    static const ln_stage stages[] = {{LN_STAGE_SUB}, {LN_STAGE_MUL}, {LN_STAGE_ADD}};
    ln_tensor *inputs[] = {x, subtracts_mean ? ln_as_type(call, centres, x->type) : x,
                           ln_as_type(call, factors, x->type), ln_as_type(call, offsets, x->type)};
    const size_t skipped = !subtracts_mean;
    const ln_stages_job affine = {.inputs = inputs + skipped,
                                  .stages = {stages + skipped, LN_COUNT_OF(stages) - skipped},
                                  .result = job->result};
    return !ln_failed() && ln_cpu_stages(call, &affine);
  }
  ln_tensor *y =
      job->result->layout == LN_DENSE ? job->result : ln_temporary(call, x->type, &x->shape);
  size_t pixels = ln_shape_product(&x->shape, 2, shape.rank);
  for (size_t i = 0; y && i < y->count; i++) {
    size_t at = i / pixels % count;
    ((double *)y->data)[i] = (((const double *)x->data)[i] - centre[at]) * factor[at] + offset[at];
  }
  return ln_store(call, job->result, y);
}

bool ln_cpu_channel_norm(ln_call *call, const ln_channel_norm_job *job) {
  ln_tensor *x = job->x;
  if ((!job->mean || x->type == LN_FLOAT64) && !(x = as_image(call, x))) return false;
  size_t images = job->groups ? x->shape.dims[0] : 1;
  size_t sets = job->groups ? images * job->groups : x->shape.dims[1];
  ln_channel_norm_job with_statistics = *job;
  return (job->mean || measure(call, x, sets, !job->groups, &with_statistics)) &&
         normalize(call, x, images, &with_statistics);
}

bool ln_cpu_lp_norm(ln_call *call, const ln_lp_norm_job *job) {
  const ln_tensor *result = job->result, *input = ln_as_laid_out_for(call, job->x, job->result);
  if (!input) return false;
  ln_lines lines = ln_lines_in_memory(result, job->axis, job->axis + 1);
  if (input->type == LN_FLOAT32) {
    double *norms = ln_scratch(call, lines.inner, sizeof *norms);
    if (norms) ln_lp_norm_f32(result->data, input->data, lines, job->is_euclidean, norms);
    return norms;
  }
  size_t step = lines.inner, end = lines.length * step;
  for (size_t line = 0; line < lines.outer * step; line++) {
    const double *x = (const double *)input->data + ln_line_start(lines, line);
    double *y = (double *)result->data + ln_line_start(lines, line), norm = 0;
    for (size_t i = 0; i < end; i += step) norm += job->is_euclidean ? x[i] * x[i] : fabs(x[i]);
    if (job->is_euclidean) norm = sqrt(norm);
    for (size_t i = 0; i < end; i += step) y[i] = norm == 0 ? 0 : x[i] / norm;
  }
  return true;
}

static void normalize_pixels(const void *context, size_t begin, size_t end, void *scratch) {
  const ln_response_norm_job *job = context;
  const size_t channels = job->x->shape.dims[1];
  double *pixel = scratch;
  for (size_t at = begin * channels; at < end * channels; at += channels) {
    ln_convert(pixel, LN_FLOAT64, ln_element(job->x, at), job->x->type, channels);
    ln_normalize_response(job, pixel, pixel + channels, channels);
    ln_convert(ln_element(job->result, at), job->x->type, pixel, LN_FLOAT64, channels);
  }
}

bool ln_cpu_response_norm(ln_call *call, const ln_response_norm_job *job) {
  ln_response_norm_job ordered = *job;
  const ln_tensor *x = ordered.x = ln_as_laid_out_for(call, job->x, job->result);
  if (!x) return false;
  size_t channels = x->shape.dims[1];
  return ln_parallel_with_scratch(x->count / channels, 12 * (uint64_t)channels, normalize_pixels,
                                  &ordered, ln_size_mul(channels, 2 * sizeof(double)));
}
