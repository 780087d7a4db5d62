// The CPU's grid sampling job, which reads an image at the points of a grid. Bilinear sampling of a
// float32 image has a kernel of its own. Every other mode, type and rank lists the pixels and
// weights along each axis, and sums them with sampler.h.
#include <math.h>
#include <string.h>

#include "core/threads.h"
#include "device/cpu/image/kernels/bilinear.h"
#include "device/cpu/image/sampler.h"
#include "device/jobs/conv.h"
#include "device/jobs/image.h"

// Brings a position into the image, unless zeros lie around that.
static double bring_inside(const ln_sampling *how, double x, size_t length) {
  double last = (double)length - 1;
  if (how->outside == LN_OUTSIDE_ZEROS || (x >= 0 && x <= last)) return x;
  if (how->outside == LN_OUTSIDE_REFLECTION) {
    double margin = how->align_corners ? 0 : 0.5, width = last + 2 * margin;
    x = width - fabs(fmod(fabs(x + margin), 2 * width) - width) - margin;
  }
  return fmin(fmax(x, 0), last);
}

static ln_taps taps_at(const ln_sampling *how, double coordinate, size_t length, bool single) {
  // Rounding as the grid's own type does decides which way a nearest sample falls.
  double shifted = single ? (float)(coordinate + 1) : coordinate + 1;
  double x = shifted * (double)(length - how->align_corners);
  x = ((single ? (float)x : x) - !how->align_corners) / 2;
  if (how->mode == LN_LINEAR) return ln_taps_linear(bring_inside(how, x, length), length);
  ln_taps taps = {0};
  if (how->mode == LN_NEAREST) ln_taps_add(&taps, rint(bring_inside(how, x, length)), length, 1);
  for (int i = -1; how->mode == LN_CUBIC && i <= 2; i++) {
    double at = floor(x) + i;
    ln_taps_add(&taps, bring_inside(how, at, length), length, ln_cubic_weight(fabs(at - x), -0.75));
  }
  return taps;
}

typedef struct {
  const ln_sampling *how;
  const ln_tensor *x, *grid, *y;
} grid_work;

static void sample_points(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const grid_work *work = context;
  const ln_shape *shape = &work->x->shape;
  size_t rank = shape->rank - 2, points = work->grid->count / rank / shape->dims[0];
  size_t pixel_bytes = shape->dims[1] * ln_type_size(work->x->type);
  for (size_t point = begin; point < end; point++) {
    ln_sampler sampler = {
        .tensor = work->x, .image = point / points, .first_channel = 0, .channels = shape->dims[1]};
    ln_taps taps[LN_MAX_RANK - 2];
    size_t nearest = sampler.image;
    bool inside = true;
    for (size_t i = 0; i < rank; i++) {
      double coordinate = ln_real_at(work->grid, (point + 1) * rank - 1 - i);
      taps[i] = taps_at(work->how, coordinate, shape->dims[i + 2], work->grid->type != LN_FLOAT64);
      nearest = nearest * shape->dims[i + 2] + taps[i].at[0];
      inside &= taps[i].count > 0;
    }
    char *out = (char *)work->y->data + point * pixel_bytes;
    if (inside && work->how->mode == LN_NEAREST) {
      memcpy(out, (const char *)work->x->data + nearest * pixel_bytes, pixel_bytes);
    } else if (inside) {
      ln_sample(&sampler, taps, 1, out);
    }
  }
}

// Samples an image of any type and rank.
static bool sample_plainly(ln_call *call, const ln_grid_sample_job *job, ln_tensor *x,
                           const ln_tensor *y) {
  if (!(x = ln_as_channels_last(call, x))) return false;
  memset(y->data, 0, ln_tensor_bytes(y));
  if (x->count) {
    size_t channels = y->shape.dims[1];
    ln_parallel(y->count / channels, 200 + 2 * (uint64_t)channels, sample_points,
                &(grid_work){.how = &job->how, .x = x, .grid = job->grid, .y = y});
  }
  return true;
}

static bool sample_bilinearly(ln_call *call, const ln_grid_sample_job *job, ln_tensor *x,
                              const ln_tensor *y) {
  enum { MANY_CHANNELS = 8 };
  ln_bilinear bilinear = {.grid = job->grid->data,
                          .points = y->shape.dims[2] * y->shape.dims[3],
                          .align_corners = job->how.align_corners,
                          .clamps = job->how.outside == LN_OUTSIDE_BORDER,
                          .y = y->data};
  const size_t *dims = memcpy(bilinear.dims, x->shape.dims, sizeof bilinear.dims);
  ln_tensor_strides(x, bilinear.strides);
  // Bringing each pixel's channels together pays only if much of the image is read.
  if (bilinear.strides[1] != 1 && dims[1] >= MANY_CHANNELS &&
      bilinear.points > dims[2] * dims[3] / 16) {
    if (!(x = ln_as_channels_last(call, x))) return false;
    ln_tensor_strides(x, bilinear.strides);
  }
  bilinear.x = x->data;
  ln_name_kernel(call, "bilinear");
  ln_bilinear_run(&bilinear);
  return true;
}

bool ln_cpu_grid_sample(ln_call *call, const ln_grid_sample_job *job) {
  ln_tensor *x = job->x;
  if (job->how.mode != LN_NEAREST && !ln_type_in(x->type, LN_COMPLEX | LN_TYPE(FLOAT32)) &&
      !(x = ln_as_type(call, x, LN_FLOAT64))) {
    return false;
  }
  ln_tensor *y = job->result;
  if (x->type != y->type && !(y = ln_temporary_like(call, y, x->type, &y->shape))) return false;
  bool is_usual = x->shape.rank == 4 && job->how.mode == LN_LINEAR &&
                  job->how.outside != LN_OUTSIDE_REFLECTION && x->type == LN_FLOAT32 &&
                  job->grid->type == LN_FLOAT32 && x->count && job->grid->count;
  return (is_usual ? sample_bilinearly : sample_plainly)(call, job, x, y) &&
         ln_store(call, job->result, y);
}
