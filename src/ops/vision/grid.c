// GridSample, and AffineGrid, which makes grids for it.
#include <math.h>
#include <string.h>

#include "core/threads.h"
#include "device/cpu/image/bilinear.h"
#include "ops/vision/channels.h"
#include "ops/vision/cubic.h"
#include "ops/vision/sampler.h"

typedef enum { LINEAR, NEAREST, CUBIC } interpolation;
typedef enum { ZEROS, BORDER, REFLECTION } padding;

typedef struct {
  interpolation mode;
  padding outside;
  bool align_corners;
} grid_params;

static bool configure_grid(ln_config *config, void *data) {
  grid_params *params = data;
  int mode = ln_attr_choice(config, "mode", "linear nearest cubic bilinear nearest bicubic");
  params->mode = (interpolation)(mode % 3);
  params->outside = (padding)ln_attr_choice(config, "padding_mode", "zeros border reflection");
  params->align_corners = ln_attr_int(config, "align_corners", 0) != 0;
  return true;
}

// Brings a position into the image, unless zeros lie around that.
static double fold_inside(const grid_params *params, double x, size_t length) {
  double last = (double)length - 1;
  if (params->outside == ZEROS || (x >= 0 && x <= last)) return x;
  if (params->outside == REFLECTION) {
    double margin = params->align_corners ? 0 : 0.5, width = last + 2 * margin;
    x = width - fabs(fmod(fabs(x + margin), 2 * width) - width) - margin;
  }
  return fmin(fmax(x, 0), last);
}

static ln_taps taps_at(const grid_params *params, double coordinate, size_t length, bool single) {
  // Rounding as the grid's own type does decides which way a nearest sample falls.
  double shifted = single ? (float)(coordinate + 1) : coordinate + 1;
  double x = shifted * (double)(length - params->align_corners);
  x = ((single ? (float)x : x) - !params->align_corners) / 2;
  if (params->mode == LINEAR) return ln_taps_linear(fold_inside(params, x, length), length);
  ln_taps taps = {0};
  if (params->mode == NEAREST) ln_taps_add(&taps, rint(fold_inside(params, x, length)), length, 1);
  for (int i = -1; params->mode == CUBIC && i <= 2; i++) {
    double at = floor(x) + i;
    ln_taps_add(&taps, fold_inside(params, at, length), length,
                ln_cubic_weight(fabs(at - x), -0.75));
  }
  return taps;
}

typedef struct {
  const grid_params *params;
  const ln_tensor *x, *grid, *y;
} grid_job;

static void sample_points(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const grid_job *job = context;
  const ln_shape *shape = &job->x->shape;
  size_t rank = shape->rank - 2, points = job->grid->count / rank / shape->dims[0];
  size_t pixel_bytes = shape->dims[1] * ln_type_size(job->x->type);
  for (size_t point = begin; point < end; point++) {
    ln_sampler sampler = {job->x, point / points, 0, shape->dims[1]};
    ln_taps taps[LN_MAX_RANK - 2];
    size_t nearest = sampler.image;
    bool inside = true;
    for (size_t i = 0; i < rank; i++) {
      double coordinate = ln_float_at(job->grid, (point + 1) * rank - 1 - i);
      taps[i] = taps_at(job->params, coordinate, shape->dims[i + 2], job->grid->type != LN_FLOAT64);
      nearest = nearest * shape->dims[i + 2] + taps[i].at[0];
      inside &= taps[i].count > 0;
    }
    char *out = (char *)job->y->data + point * pixel_bytes;
    if (inside && job->params->mode == NEAREST) {
      memcpy(out, (const char *)job->x->data + nearest * pixel_bytes, pixel_bytes);
    } else if (inside) {
      ln_sample(&sampler, taps, 1, out);
    }
  }
}

// Of any type and rank. Makes output 0.
static bool sample_plainly(ln_call *call, ln_tensor *x, const ln_shape *shape) {
  if (!(x = ln_as_channels_last(call, x))) return false;
  ln_tensor *y = ln_output_channels_last(call, x->type, shape);
  if (y && x->count && y->count) {
    size_t channels = shape->dims[1];
    ln_parallel(y->count / channels, 200 + 2 * (uint64_t)channels, sample_points,
                &(grid_job){call->params, x, call->in[1], y});
  }
  return y;
}

static bool sample_bilinearly(ln_call *call, ln_tensor *x, const ln_shape *shape) {
  enum { MANY_CHANNELS = 8 };
  const grid_params *params = call->params;
  ln_bilinear job = {.points = shape->dims[2] * shape->dims[3],
                     .align_corners = params->align_corners,
                     .clamps = params->outside == BORDER};
  memcpy(job.dims, x->shape.dims, sizeof job.dims);
  ln_tensor_strides(x, job.strides);
  // Bringing each pixel's channels together pays only if much of the image is read.
  if (job.strides[1] != 1 && job.dims[1] >= MANY_CHANNELS &&
      job.points > job.dims[2] * job.dims[3] / 16) {
    if (!(x = ln_as_channels_last(call, x))) return false;
    ln_tensor_strides(x, job.strides);
  }
  const ln_tensor *grid = ln_as_type(call, call->in[1], LN_FLOAT32);
  const ln_tensor *y = ln_output_channels_last(call, LN_FLOAT32, shape);
  if (!grid || !y) return false;
  job.x = x->data;
  job.grid = grid->data;
  job.y = y->data;
  call->kernel = "bilinear";
  ln_bilinear_run(&job);
  return true;
}

static bool grid_sample(ln_call *call) {
  const grid_params *params = call->params;
  ln_tensor *x = call->in[0], *grid = call->in[1];
  ln_type type = x->type;
  size_t rank = x->shape.rank;
  if (!ln_expect_rank(x, "X", 3, LN_MAX_RANK) || !ln_expect_rank(grid, "grid", rank, rank)) {
    return false;
  }
  ln_shape shape = x->shape, expected = grid->shape;
  expected.dims[0] = shape.dims[0];
  expected.dims[rank - 1] = rank - 2;
  if (!ln_expect_shape(grid, "grid", &expected)) return false;
  for (size_t i = 2; i < rank; i++) shape.dims[i] = expected.dims[i - 1];
  if (params->mode != NEAREST && !ln_type_in(type, LN_COMPLEX | LN_TYPE(FLOAT32))) {
    if (!ln_expect_type(x, "X", LN_CONVERTIBLE)) return false;
    x = ln_as_type(call, x, LN_FLOAT64);
  }
  if (!x) return false;
  bool is_usual = rank == 4 && params->mode == LINEAR && params->outside != REFLECTION &&
                  x->type == LN_FLOAT32 && grid->type != LN_FLOAT64 && x->count && grid->count;
  return (is_usual ? sample_bilinearly : sample_plainly)(call, x, &shape) &&
         (x->type == type || ln_output_take(call, 0, ln_tensor_converted(call->out[0], type)));
}

static bool affine_grid(ln_call *call) {
  bool align_corners = ((const grid_params *)call->params)->align_corners;
  ln_shape image;
  if (!ln_read_shape(call->in[1], "size", &image)) return false;
  if (image.rank != 4 && image.rank != 5) {
    return ln_reject("size is %s, expected 4 or 5 dimensions", LN_SHOW(&image));
  }
  size_t rank = image.rank - 2, position[LN_MAX_RANK] = {0};
  if (!ln_expect_shape(call->in[0], "theta", LN_SHAPE(image.dims[0], rank, rank + 1))) return false;
  ln_shape shape = image;
  for (size_t i = 0; i < rank; i++) shape.dims[i + 1] = image.dims[i + 2];
  shape.dims[rank + 1] = rank;
  ln_tensor *grid = ln_output(call, 0, LN_FLOAT64, &shape);
  for (size_t i = 0; grid && i < grid->count;
       i++, ln_index_next(position, shape.dims, shape.rank)) {
    const double *row = call->in[0]->data;
    row += (position[0] * rank + position[rank + 1]) * (rank + 1);
    double sum = row[rank];
    for (size_t axis = 1; axis <= rank; axis++) {
      double at = (double)position[axis], length = (double)shape.dims[axis];
      double share = !align_corners ? (at + 0.5) / length : length > 1 ? at / (length - 1) : 0;
      sum += row[rank - axis] * (2 * share - 1);
    }
    ((double *)grid->data)[i] = sum;
  }
  return grid;
}

LN_FAMILY(grid,
          LN_OP(GridSample, 16, LN_LATEST, "ax", grid_sample, .flags = LN_WIDEN_HALVES,
                .strided = LN_FIRST_INPUT, LN_PARAMS(grid_params, configure_grid)),
          LN_OP(GridSample, 1, LN_LATEST, "ax", grid_sample, .flags = LN_WIDEN_HALVES,
                .domain = LN_MICROSOFT, .strided = LN_FIRST_INPUT,
                LN_PARAMS(grid_params, configure_grid)),
          LN_OP(AffineGrid, 20, LN_LATEST, "xl", affine_grid, .flags = LN_WIDEN_FLOATS,
                LN_PARAMS(grid_params, configure_grid)));
