// Bilinear sampling: each point is the weighted sum of the four pixels around it, over four
// channels at a time where the image is channels-last.
#include "device/cpu/image/kernels/bilinear.h"

#include <assert.h>

#include "core/threads.h"
#include "device/cpu/vector/simd.h"

// A position along one axis lies `fraction` of the way from pixel `below` to the next.
typedef struct {
  size_t below; // wraps for -1
  float fraction;
} position;

LN_INLINE position locate(const ln_bilinear *work, float coordinate, size_t length) {
  float x = ((coordinate + 1) * (float)(length - work->align_corners) - !work->align_corners) / 2;
  float last = (float)(length - 1);
  if (work->clamps) x = x > last ? last : x > 0 ? x : 0;
  if (!(x > -1 && x < (float)length)) return (position){.below = length, .fraction = 0};
  float below = floorf(x);
  return (position){.below = (size_t)(int32_t)below, .fraction = x - below};
}

static LN_NOINLINE void sample_point(const ln_bilinear *work, const float *image,
                                     const float *point, float *y) {
  position across = locate(work, point[0], work->dims[3]),
           down = locate(work, point[1], work->dims[2]);
  const float *pixels[4];
  float weights[4];
  size_t taps = 0, channels = work->dims[1], c = 0;
  LN_EACH (corner, 4) {
    size_t row = down.below + corner / 2, column = across.below + corner % 2;
    if (row >= work->dims[2] || column >= work->dims[3]) continue;
    pixels[taps] = image + (ptrdiff_t)row * work->strides[2] + (ptrdiff_t)column * work->strides[3];
    weights[taps++] = (corner / 2 ? down.fraction : 1 - down.fraction) *
                      (corner % 2 ? across.fraction : 1 - across.fraction);
  }
  ptrdiff_t step = work->strides[1];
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
  const ln_bilinear *work = context;
  for (size_t point = begin; point < end; point++) {
    sample_point(work, work->x + (ptrdiff_t)(point / work->points) * work->strides[0],
                 work->grid + 2 * point, work->y + point * work->dims[1]);
  }
}

void ln_bilinear_run(const ln_bilinear *work) {
  assert(work->dims[0] && work->dims[1] && work->dims[2] && work->dims[3]);
  ln_parallel(work->dims[0] * work->points, 40 + 2 * (uint64_t)work->dims[1], sample_points, work);
}
