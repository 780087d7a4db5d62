// RoiAlign, which pools bilinear samples in each bin of a region of interest, and MaxRoiPool, which
// takes the maximum of each bin's pixels.
#include <math.h>

#include "core/threads.h"
#include "device/cpu/image/sampler.h"
#include "ops/vision/channels.h"

enum { MAX_SAMPLING_RATIO = 1024 };

typedef struct {
  size_t bins[2]; // down and across
  size_t sampling_ratio;
  float scale;
  bool largest, half_pixel;
} roi_params;

static bool configure_align(ln_config *config, void *data) {
  roi_params *params = data;
  params->bins[0] = ln_attr_size(config, "output_height", 1, 1, LN_MAX_ELEMENTS);
  params->bins[1] = ln_attr_size(config, "output_width", 1, 1, LN_MAX_ELEMENTS);
  // torchvision says -1 where ONNX says 0.
  if (ln_attr_int(config, "sampling_ratio", 0) > 0) {
    params->sampling_ratio = ln_attr_size(config, "sampling_ratio", 0, 1, MAX_SAMPLING_RATIO);
  }
  params->scale = ln_attr_float(config, "spatial_scale", 1);
  params->largest = ln_attr_choice(config, "mode", "avg max");
  params->half_pixel =
      config->opset >= 16 &&
      !ln_attr_choice(config, "coordinate_transformation_mode", "half_pixel output_half_pixel");
  return true;
}

static bool configure_max_pool(ln_config *config, void *data) {
  roi_params *params = data;
  const ln_tensor *bins = ln_attr_ints(config, "pooled_shape");
  params->scale = ln_attr_float(config, "spatial_scale", 1);
  for (size_t i = 0; i < 2; i++) {
    int64_t count = bins && bins->count == 2 ? ln_int_at(bins, i) : 0;
    if (count < 1 || count > INT32_MAX) {
      return ln_invalid("attribute 'pooled_shape' must be two positive numbers");
    }
    params->bins[i] = (size_t)count;
  }
  return true;
}

// Checks X and the regions, whose images are every `step`th element of `images`, and sets the
// shape.
static bool check_regions(ln_call *call, size_t columns, const ln_tensor *images, size_t step,
                          ln_shape *shape) {
  const roi_params *params = call->params;
  const ln_tensor *x = call->in[0], *rois = call->in[1];
  if (!ln_expect_rank(x, "X", 4, 4) || !ln_expect_rank(rois, "rois", 2, 2)) return false;
  size_t count = rois->shape.dims[0];
  if (!ln_expect_shape(rois, "rois", LN_SHAPE(count, columns)) ||
      !ln_expect_count(images, "batch_indices", count * step)) {
    return false;
  }
  for (size_t i = 0; i < count; i++) {
    double image = ln_float_at(images, i * step);
    if (!(image >= 0 && image < (double)x->shape.dims[0])) {
      return ln_reject("region %zu names an image that %s lacks", i, LN_SHOW(&x->shape));
    }
  }
  *shape = (ln_shape){4, {count, x->shape.dims[1], params->bins[0], params->bins[1]}};
  return true;
}

// ---- RoiAlign

// The evenly spaced samples of one bin along one axis.
typedef struct {
  double total, first, step;
  size_t count; // from `first` on: all that can lie inside the image
} sample_row;

static sample_row samples_of(const ln_call *call, size_t region, size_t axis, size_t bin) {
  const roi_params *params = call->params;
  const ln_tensor *rois = call->in[1];
  double start = ln_float_at(rois, region * 4 + 1 - axis) * params->scale;
  double size = ln_float_at(rois, region * 4 + 3 - axis) * params->scale - start;
  if (params->half_pixel) start -= 0.5;
  size = (params->half_pixel ? size : fmax(size, 1)) / (double)params->bins[axis];
  sample_row row = {params->sampling_ratio ? (double)params->sampling_ratio : ceilf((float)size)};
  row.step = size / row.total;
  row.first = start + (double)bin * size + row.step / 2;
  // Samples of a chosen number are over half a pixel apart, however large the region is.
  double reach = 2 * (double)call->in[0]->shape.dims[2 + axis] + 4, skipped = 0;
  if (!params->sampling_ratio && row.first < -1) skipped = floor((-1 - row.first) / row.step);
  row.first += skipped * row.step;
  double count = params->sampling_ratio ? row.total : fmin(row.total - skipped, reach);
  row.count = count > 0 ? (size_t)fmin(count, INT32_MAX) : 0;
  return row;
}

typedef struct {
  const ln_call *call;
  const ln_tensor *x, *y;
} align_job;

static void fill(const ln_tensor *y, size_t first, size_t count, float value) {
  for (size_t i = first; i < first + count; i++) {
    if (y->type == LN_FLOAT32)
      ((float *)y->data)[i] = value;
    else
      ((double *)y->data)[i] = value;
  }
}

static bool is_near(double x, size_t length) { return x >= -1 && x <= (double)length; }

static bool all_near(const sample_row *row, size_t length) {
  return row->count && (double)row->count == row->total && is_near(row->first, length) &&
         is_near(row->first + (row->total - 1) * row->step, length);
}

static ln_taps taps_of(const sample_row *row, size_t sample, size_t length) {
  double x = row->first + (double)sample * row->step, last = (double)length - 1;
  if (!is_near(x, length)) return (ln_taps){0};
  ln_taps taps = ln_taps_linear(fmin(fmax(x, 0), last), length);
  if (x >= last) ln_taps_add(&taps, last, length, 0); // which a maximum does see
  return taps;
}

static void align_bins(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const align_job *job = context;
  const roi_params *params = job->call->params;
  const size_t *dims = job->x->shape.dims, *bins = params->bins;
  for (size_t bin = begin; bin < end; bin++) {
    size_t region = bin / bins[1] / bins[0];
    sample_row down = samples_of(job->call, region, 0, bin / bins[1] % bins[0]);
    sample_row across = samples_of(job->call, region, 1, bin % bins[1]);
    ln_sampler sampler = {.tensor = job->x,
                          .image = (size_t)ln_int_at(job->call->in[2], region),
                          .first_channel = 0,
                          .channels = dims[1],
                          .largest = params->largest};
    // Samples outside the image are zeros, as the output is so far.
    if (params->largest && all_near(&down, dims[2]) && all_near(&across, dims[3])) {
      fill(job->y, bin * dims[1], dims[1], -INFINITY);
    }
    char *out = (char *)job->y->data + bin * dims[1] * ln_type_size(job->y->type);
    for (size_t i = 0; i < down.count; i++) {
      ln_taps taps[2] = {taps_of(&down, i, dims[2])};
      for (size_t j = 0; j < across.count; j++) {
        taps[1] = taps_of(&across, j, dims[3]);
        ln_sample(&sampler, taps, params->largest ? 1 : 1 / (down.total * across.total), out);
      }
    }
  }
}

static bool roi_align(ln_call *call) {
  ln_shape shape;
  if (!check_regions(call, 4, call->in[2], 1, &shape)) return false;
  const ln_tensor *x = ln_as_channels_last(call, call->in[0]);
  const ln_tensor *y = x ? ln_output_channels_last(call, x->type, &shape) : NULL;
  if (y && y->count && x->count) {
    ln_parallel(y->count / shape.dims[1], 500 + 8 * (uint64_t)shape.dims[1], align_bins,
                &(align_job){.call = call, .x = x, .y = y});
  }
  return y;
}

// ---- MaxRoiPool

// The pixels [range[0], range[1]) of one bin. It rounds in float32, as Fast R-CNN's own layer does.
static void bin_range(const roi_params *params, const double *corners, size_t axis, size_t bin,
                      size_t length, size_t range[2]) {
  float start = roundf((float)corners[1 - axis] * params->scale);
  float size = fmaxf(roundf((float)corners[3 - axis] * params->scale) - start + 1, 1);
  size /= (float)params->bins[axis];
  range[0] = (size_t)fmin(fmax(start + floorf((float)bin * size), 0), (double)length);
  range[1] = (size_t)fmin(fmax(start + ceilf((float)(bin + 1) * size), 0), (double)length);
}

static bool max_roi_pool(ln_call *call) {
  const ln_tensor *x = call->in[0], *rois = call->in[1];
  const size_t *dims = x->shape.dims;
  ln_shape shape;
  if (!check_regions(call, 5, rois, 5, &shape)) return false;
  ln_tensor *y = ln_output(call, 0, LN_FLOAT64, &shape);
  size_t at[4] = {0};
  for (size_t i = 0; y && i < y->count; i++, ln_index_next(at, shape.dims, 4)) {
    const double *roi = (const double *)rois->data + at[0] * 5, *plane = x->data;
    plane += ((size_t)roi[0] * dims[1] + at[1]) * dims[2] * dims[3];
    size_t rows[2], columns[2];
    bin_range(call->params, roi + 1, 0, at[2], dims[2], rows);
    bin_range(call->params, roi + 1, 1, at[3], dims[3], columns);
    bool empty = rows[0] >= rows[1] || columns[0] >= columns[1];
    double largest = empty ? 0 : -INFINITY;
    for (size_t row = rows[0]; !empty && row < rows[1]; row++) {
      for (size_t column = columns[0]; column < columns[1]; column++) {
        largest = fmax(largest, plane[row * dims[3] + column]);
      }
    }
    ((double *)y->data)[i] = largest;
  }
  return y;
}

LN_FAMILY(roi,
          LN_OP(RoiAlign, 10, LN_LATEST, "xxi", roi_align, .flags = LN_WIDEN_HALF_FLOATS,
                .strided = LN_FIRST_INPUT, LN_PARAMS(roi_params, configure_align)),
          LN_OP(MaxRoiPool, 1, LN_LATEST, "xx", max_roi_pool, .flags = LN_WIDEN_FLOATS,
                LN_PARAMS(roi_params, configure_max_pool)));
