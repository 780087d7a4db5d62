// Sums each channel in blocks, and then sums the blocks' results, which keeps the rounding error of
// a large image small. The blocks are fixed, so the number of threads does not change the result.
#include "device/cpu/reduce/kernels/moments.h"

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/vector/simd.h"

enum { PLANE_BLOCK = 2048, PIXEL_BLOCK = 64, UNROLLED = 4 };

typedef struct {
  ln_planes planes;
  const float *centres;
  float *out;
} moments_work;

// Adds up `count` pieces of `vectors` vectors that lie `step` apart, or their squared distances.
LN_INLINE void accumulate(size_t vectors, const float *x, size_t step, size_t count, bool squared,
                          const f32x4 *centres, f32x4 *sums) {
  LN_EACH (v, vectors) sums[v] = f32x4_splat(0);
  for (size_t i = 0; i < count; i++) {
    LN_EACH (v, vectors) {
      f32x4 term = f32x4_load(x + i * step + 4 * v);
      if (squared) term -= centres[v];
      sums[v] = squared ? f32x4_madd(term, term, sums[v]) : sums[v] + term;
    }
  }
}

static float sum_singly(const float *x, size_t step, size_t count, const float *centre) {
  float sum = 0;
  for (size_t i = 0; i < count; i++) {
    float term = centre ? x[i * step] - *centre : x[i * step];
    sum += centre ? term * term : term;
  }
  return sum;
}

static LN_NOINLINE float sum_run(const float *x, size_t count, const float *centre) {
  f32x4 c = f32x4_splat(centre ? *centre : 0), centres[UNROLLED] = {c, c, c, c}, sums[UNROLLED];
  size_t done = count / 16 * 16;
  accumulate(UNROLLED, x, 16, count / 16, centre, centres, sums);
  f32x4 total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  accumulate(1, x + done, 4, (count - done) / 4, centre, centres, sums);
  return f32x4_sum(total + sums[0]) + sum_singly(x + count / 4 * 4, 1, count % 4, centre);
}

static void average_planes(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const moments_work *work = context;
  size_t pixels = work->planes.pixels;
  for (size_t plane = begin; plane < end; plane++) {
    double sum = 0;
    for (size_t at = 0; at < pixels; at += PLANE_BLOCK) {
      sum += sum_run(work->planes.data + plane * pixels + at, ln_min(PLANE_BLOCK, pixels - at),
                     work->centres ? work->centres + plane : NULL);
    }
    work->out[plane] = (float)(sum / (double)pixels);
  }
}

LN_INLINE void sum_some_columns(size_t vectors, const float *x, size_t rows, size_t columns,
                                const float *centres, size_t at, float *out) {
  f32x4 loaded[UNROLLED] = {0}, sums[UNROLLED];
  if (centres) __builtin_memcpy(loaded, centres + at, vectors * sizeof(f32x4));
  accumulate(vectors, x + at, columns, rows, centres, loaded, sums);
  __builtin_memcpy(out + at, sums, vectors * sizeof(f32x4));
}

static LN_NOINLINE void sum_columns(const float *x, size_t rows, size_t columns,
                                    const float *centres, float *out) {
  size_t c = 0;
  for (; c + 16 <= columns; c += 16) sum_some_columns(UNROLLED, x, rows, columns, centres, c, out);
  for (; c + 4 <= columns; c += 4) sum_some_columns(1, x, rows, columns, centres, c, out);
  for (; c < columns; c++) out[c] = sum_singly(x + c, columns, rows, centres ? centres + c : NULL);
}

static void sum_pixel_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const moments_work *work = context;
  size_t pixels = work->planes.pixels, channels = work->planes.channels;
  size_t blocks = ln_ceil_div(pixels, PIXEL_BLOCK);
  for (size_t block = begin; block < end; block++) {
    size_t image = block / blocks, first = block % blocks * PIXEL_BLOCK;
    sum_columns(work->planes.data + (image * pixels + first) * channels,
                ln_min(PIXEL_BLOCK, pixels - first), channels,
                work->centres ? work->centres + image * channels : NULL,
                work->out + block * channels);
  }
}

size_t ln_moments_scratch_floats(const ln_planes *planes) {
  if (!planes->channels_last) return 0;
  return planes->images * planes->channels * ln_ceil_div(planes->pixels, PIXEL_BLOCK);
}

void ln_moments(const ln_planes *planes, const float *centres, float *means, float *scratch) {
  moments_work work = {
      .planes = *planes, .centres = centres, .out = planes->channels_last ? scratch : means};
  size_t channels = planes->channels;
  if (!planes->channels_last) {
    ln_parallel(planes->images * channels, planes->pixels / 4 + 20, average_planes, &work);
    return;
  }
  // The blocks' sums are a smaller image, summed in place until one pixel is left.
  do {
    size_t blocks = ln_ceil_div(work.planes.pixels, PIXEL_BLOCK);
    if (work.planes.data == scratch) {
      sum_pixel_blocks(&work, 0, planes->images * blocks, NULL);
    } else {
      ln_parallel(planes->images * blocks, channels * ln_min(PIXEL_BLOCK, planes->pixels) / 4,
                  sum_pixel_blocks, &work);
    }
    work.planes.data = scratch;
    work.planes.pixels = blocks;
    work.centres = NULL;
  } while (work.planes.pixels > 1);
  for (size_t i = 0; i < planes->images * channels; i++) {
    means[i] = scratch[i] / (float)planes->pixels;
  }
}
