// Each kernel makes a few neighbouring pixels of one output row, four channels at a time. An input
// is loaded once for each row of the filter, and serves every pixel that it lies under.
#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/conv/kernels/conv.h"
#include "device/cpu/vector/simd.h"

enum { PIXELS = 8, MOST_TAPS = 7, SEGMENT_ELEMENTS = 4096 };
enum { CACHE_LINE_FLOATS = 16, CACHED_FLOATS = 1 << 18 };

// The rows of the filter that lie inside the image, for one row of the output.
typedef struct {
  const float *input, *weights, *bias;
  size_t filter_rows, input_row_step;
  size_t channels;
  ln_window_axis x;
  float *output;
  bool clamps;
  float low, high;
} row_job;

// TAPS is the filter's width and STRIDE its step, with no dilation; or both are 0 for any filter.
// Only with CHECKED may a window leave the image, or a pixel lie past the row's end.
LN_INLINE void convolve(const size_t TAPS, const size_t STRIDE, const size_t WIDTH,
                        const bool CHECKED, const row_job *job, size_t first) {
  const size_t channels = job->channels, input_width = job->x.input;
  const size_t start = first * job->x.stride - (size_t)job->x.pad; // wraps, if in the padding
  const size_t pixels = ln_min(WIDTH, job->x.output - first);
  for (size_t next = 0; next < channels; next += 4) {
    const size_t channel = ln_min(next, channels - 4); // the last vector overlaps the one before
    f32x4 sums[PIXELS];
    LN_EACH (p, WIDTH) sums[p] = f32x4_splat(0);

    const float *weights = job->weights + channel;
    for (size_t row = 0; row < job->filter_rows; row++) {
      const float *input = job->input + row * job->input_row_step + channel;
      if (TAPS) {
        f32x4 taps[MOST_TAPS];
        LN_EACH (t, TAPS) {
          taps[t] = f32x4_load(weights);
          weights += channels;
          LN_OPAQUE(weights);
        }
        input += (!CHECKED || start < input_width ? start : 0) * channels;
        LN_EACH (i, (WIDTH - 1) * STRIDE + TAPS) {
          if (CHECKED && start + i >= input_width) continue;
          // Never true. It keeps the compiler from reordering a long filter's steps by pixel, which
          // holds more inputs than there are registers.
          if (!CHECKED && TAPS > 3 && i % 2 == 0 && i == input_width) break;
          f32x4 value = f32x4_load(input);
          input += channels;
          LN_OPAQUE(input); // or each pixel's offset takes a register
          LN_EACH (p, WIDTH) {
            if (i - p * STRIDE < TAPS) sums[p] = f32x4_madd(value, taps[i - p * STRIDE], sums[p]);
          }
        }
        continue;
      }
      const size_t stride = job->x.stride, step = stride * channels;
      for (size_t t = 0; t < job->x.kernel; t++, weights += channels) {
        f32x4 tap = f32x4_load(weights);
        size_t at = start + t * job->x.dilation, offset = at * channels;
        LN_UNROLL for (size_t p = 0; p < WIDTH; p++, at += stride, offset += step) {
          if (!CHECKED || at < input_width)
            sums[p] = f32x4_madd(f32x4_load(input + offset), tap, sums[p]);
        }
      }
    }

    if (job->bias) { // last, as a separate addition would come
      const f32x4 bias = f32x4_load(job->bias + channel);
      LN_EACH (p, WIDTH) sums[p] += bias;
    }
    if (job->clamps) {
      const f32x4 low = f32x4_splat(job->low), high = f32x4_splat(job->high);
      LN_EACH (p, WIDTH) sums[p] = f32x4_clamp(sums[p], low, high);
    }
    float *output = job->output + first * channels + channel;
    LN_EACH (p, WIDTH) {
      LN_OPAQUE(output);
      if (!CHECKED || p < pixels) f32x4_store(output, sums[p]);
      output += channels;
    }
  }
}

typedef void microkernel(const row_job *job, size_t first);

typedef struct {
  size_t taps, stride, width;
  microkernel *inside, *edge;
} variant;

// Name, taps, stride, pixels. The last serves any filter.
#ifdef __wasm_relaxed_simd__
#define VARIANTS(X)                                                                                \
  X(3, 3, 1, 8) X(3s2, 3, 2, 8) X(5, 5, 1, 8) X(5s2, 5, 2, 4) X(7, 7, 1, 7) X(any, 0, 0, 8)
#else
#define VARIANTS(X)                                                                                \
  X(3, 3, 1, 8) X(3s2, 3, 2, 4) X(5, 5, 1, 6) X(5s2, 5, 2, 4) X(7, 7, 1, 4) X(any, 0, 0, 8)
#endif

#define DEFINE(name, taps, stride, width)                                                          \
  static void depthwise_##name(const row_job *job, size_t first) {                                 \
    convolve(taps, stride, width, false, job, first);                                              \
  }                                                                                                \
  static void depthwise_##name##_edge(const row_job *job, size_t first) {                          \
    convolve(taps, stride, width, true, job, first);                                               \
  }
VARIANTS(DEFINE)

#define LIST(name, taps, stride, width)                                                            \
  {taps, stride, width, depthwise_##name, depthwise_##name##_edge},
static const variant variants[] = {VARIANTS(LIST)};

typedef struct {
  const ln_conv_2d *conv;
  const variant *kernels;
  size_t segment, segments; // pixels in a task, and tasks in a row
} depthwise_job;

static void select_row(row_job *job, const ln_conv_2d *conv, size_t row) {
  const ln_window_axis *y = &conv->y;
  size_t top = row % y->output * y->stride - (size_t)y->pad, first = 0, end = y->kernel;
  while (first < end && top + first * y->dilation >= y->input) first++;
  while (end > first && top + (end - 1) * y->dilation >= y->input) end--;
  size_t line = conv->x.input * job->channels;
  job->filter_rows = end - first;
  job->input_row_step = y->dilation * line;
  job->input = conv->input +
               (end > first ? (row / y->output * y->input + top + first * y->dilation) * line : 0);
  job->weights = conv->weights + first * conv->x.kernel * job->channels;
  job->output = conv->output + row * conv->x.output * job->channels;
}

// Reads, in order, the inputs of pixels [first, last) that the row above did not. With a stride the
// kernels hop too far for the CPU's prefetcher, and WebAssembly has no instruction for this.
static LN_NOINLINE void prefetch(const row_job *job, size_t new_rows, size_t first, size_t last) {
  const size_t left = ln_min(first * job->x.stride, job->x.input) * job->channels;
  const size_t right = ln_min(last * job->x.stride, job->x.input) * job->channels;
  for (size_t row = job->filter_rows - ln_min(job->filter_rows, new_rows); row < job->filter_rows;
       row++) {
    const volatile float *line = job->input + row * job->input_row_step;
    for (size_t i = left; i < right; i += CACHE_LINE_FLOATS) (void)line[i];
  }
}

static void convolve_segments(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const depthwise_job *whole = context;
  const ln_conv_2d *conv = whole->conv;
  const ln_window_axis *x = &conv->x;
  ln_stages rest = conv->epilogue;
  row_job job = {
      .bias = ln_stages_take_row(&rest, LN_STAGE_ADD), .channels = conv->in_channels, .x = *x};
  job.clamps = ln_stages_take_clamp(&rest, &job.low, &job.high);
  size_t width = whole->kernels->width;
  bool prefetches = x->stride > 1 && conv->y.input * x->input * job.channels > CACHED_FLOATS;
  int64_t span =
      (int64_t)(width - 1) * (int64_t)x->stride + (int64_t)((x->kernel - 1) * x->dilation) + 1;

  for (size_t task = begin; task < end; task++) {
    size_t row = task / whole->segments, first = task % whole->segments * whole->segment;
    size_t last = ln_min(first + whole->segment, x->output);
    select_row(&job, conv, row);
    if (prefetches) prefetch(&job, conv->y.stride, first, last);
    for (size_t pixel = first; pixel < last; pixel += width) {
      int64_t start = (int64_t)(pixel * x->stride) - x->pad;
      bool inside = start >= 0 && start + span <= (int64_t)x->input && pixel + width <= last;
      (inside ? whole->kernels->inside : whole->kernels->edge)(&job, pixel);
    }
    ln_stages_apply(rest, &(ln_tile){.data = job.output + first * job.channels,
                                     .row_stride = job.channels,
                                     .rows = last - first,
                                     .columns = job.channels,
                                     .row = row * x->output + first});
  }
}

static depthwise_job plan(const ln_conv_2d *conv) {
  const ln_window_axis *x = &conv->x;
  depthwise_job job = {.conv = conv, .kernels = variants};
  while (job.kernels->taps &&
         (job.kernels->taps != x->kernel || job.kernels->stride != x->stride || x->dilation > 1))
    job.kernels++;
  job.segment = ln_round_up(ln_ceil_div(SEGMENT_ELEMENTS, conv->in_channels), job.kernels->width);
  job.segments = ln_ceil_div(x->output, job.segment);
  return job;
}

void ln_depthwise_serial(const ln_conv_2d *conv) {
  depthwise_job job = plan(conv);
  convolve_segments(&job, 0, conv->images * conv->y.output * job.segments, NULL);
}

void ln_depthwise_run(const ln_conv_2d *conv) {
  const ln_window_axis *x = &conv->x;
  depthwise_job job = plan(conv);
  uint64_t cost = (uint64_t)ln_min(job.segment, x->output) * conv->in_channels / 4 *
                  (conv->y.kernel * x->kernel / 2 + 2 + ln_stages_cost(conv->epilogue));
  ln_parallel(conv->images * conv->y.output * job.segments, cost, convolve_segments, &job);
}
