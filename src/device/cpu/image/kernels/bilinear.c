#include "device/cpu/image/kernels/bilinear.h"

#include "core/threads.h"
#include "device/cpu/vector/simd.h"

// A position along one axis lies `share` of the way from pixel `below` to the next.
typedef struct {
  size_t below; // wraps for -1
  float share;
} position;

LN_INLINE position locate(const ln_bilinear *job, float coordinate, size_t length) {
  float x = ((coordinate + 1) * (float)(length - job->align_corners) - !job->align_corners) / 2;
  float last = (float)(length - 1);
  if (job->clamps) x = x > last ? last : x > 0 ? x : 0;
  if (!(x > -1 && x < (float)length)) return (position){.below = length, .share = 0};
  float below = floorf(x);
  return (position){.below = (size_t)(int32_t)below, .share = x - below};
}

static LN_NOINLINE void sample_point(const ln_bilinear *job, const float *image, const float *point,
                                     float *y) {
  position across = locate(job, point[0], job->dims[3]), down = locate(job, point[1], job->dims[2]);
  const float *pixels[4];
  float weights[4];
  size_t taps = 0, channels = job->dims[1], c = 0;
  LN_EACH (corner, 4) {
    size_t row = down.below + corner / 2, column = across.below + corner % 2;
    if (row >= job->dims[2] || column >= job->dims[3]) continue;
    pixels[taps] = image + (ptrdiff_t)row * job->strides[2] + (ptrdiff_t)column * job->strides[3];
    weights[taps++] =
        (corner / 2 ? down.share : 1 - down.share) * (corner % 2 ? across.share : 1 - across.share);
  }
  ptrdiff_t step = job->strides[1];
  for (; step == 1 && c + 4 <= channels; c += 4) {
    f32x4 sum = f32x4_splat(0);
    LN_SCALAR for (size_t i = 0; i < taps; i++) sum += f32x4_load(pixels[i] + c) * weights[i];
    f32x4_store(y + c, sum);
  }
  for (; c < channels; c++) {
    float sum = 0;
    LN_SCALAR for (size_t i = 0; i < taps; i++) sum += pixels[i][(ptrdiff_t)c * step] * weights[i];
    y[c] = sum;
  }
}

static void sample_points(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const ln_bilinear *job = context;
  for (size_t point = begin; point < end; point++) {
    sample_point(job, job->x + (ptrdiff_t)(point / job->points) * job->strides[0],
                 job->grid + 2 * point, job->y + point * job->dims[1]);
  }
}

void ln_bilinear_run(const ln_bilinear *job) {
  ln_parallel(job->dims[0] * job->points, 40 + 2 * (uint64_t)job->dims[1], sample_points, job);
}
