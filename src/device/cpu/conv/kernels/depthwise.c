// Direct depthwise convolution, in which each channel has a filter of its own.
//
// A microkernel computes four to eight neighbouring pixels of one output row, for four channels at
// a time. It loads each input once for each row of the filter, and adds it into every pixel whose
// window holds it. There is one for each common filter width and stride, and each has a slower twin
// that checks for the image's edge. Where V8 joins vectors, the commonest take eight channels.
#include <assert.h>

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/conv/kernels/conv.h"
#include "device/cpu/vector/kernels/registers.h"

enum { PIXELS = 8, MOST_TAPS = 7, SEGMENT_ELEMENTS = 4096, CACHED_FLOATS = 1 << 18 };

// The rows of the filter that lie inside the image, for one row of the output.
typedef struct {
  const float *input, *weights, *bias;
  size_t filter_rows, input_row_step;
  size_t channels;
  ln_window_axis x;
  float *output;
  bool clamps;
  float low, high;
} row_work;

LN_INLINE void load_vectors(const size_t VECTORS, const float *from, f32x4 *to) {
  if (VECTORS == 2)
    f32x4_load_pair(from, to);
  else
    *to = f32x4_load(from);
}

// TAPS is the filter's width and STRIDE its step, with no dilation; or both are 0 for any filter,
// which takes one vector of channels. Only with CHECKED may a window leave the image, or a pixel
// lie past the row's end.
LN_INLINE void convolve(const size_t TAPS, const size_t STRIDE, const size_t WIDTH,
                        const size_t VECTORS, const bool CHECKED, const row_work *work,
                        size_t first) {
  const size_t channels = work->channels, input_width = work->x.input;
  const size_t start = first * work->x.stride - (size_t)work->x.pad; // wraps, if in the padding
  const size_t pixels = ln_min(WIDTH, work->x.output - first);
  for (size_t next = 0; next < channels; next += 4 * VECTORS) {
    const size_t channel = ln_min(next, channels - 4 * VECTORS); // the last overlap those before
    f32x4 sums[PIXELS][2];
    LN_EACH (i, WIDTH * VECTORS) sums[i / VECTORS][i % VECTORS] = f32x4_splat(0);

    const float *weights = work->weights + channel;
    for (size_t row = 0; row < work->filter_rows; row++) {
      const float *input = work->input + row * work->input_row_step + channel;
      if (TAPS) {
        f32x4 taps[MOST_TAPS][2], values[2];
        LN_EACH (t, TAPS) {
          load_vectors(VECTORS, weights, taps[t]);
          weights += channels;
          LN_OPAQUE(weights);
        }
        input += (!CHECKED || start < input_width ? start : 0) * channels;
        LN_EACH (i, (WIDTH - 1) * STRIDE + TAPS) {
          if (CHECKED && start + i >= input_width) continue;
          // Never true. It keeps the compiler from reordering a long filter's steps by pixel, which
          // holds more inputs than there are registers.
          if (!CHECKED && TAPS * VECTORS > 3 && i % 2 == 0 && i == input_width) break;
          load_vectors(VECTORS, input, values);
          input += channels;
          LN_OPAQUE(input); // or each pixel's offset takes a register
          LN_EACH (p, WIDTH) {
            if (i - p * STRIDE >= TAPS) continue;
            LN_EACH (v, VECTORS)
              sums[p][v] = f32x4_madd(values[v], taps[i - p * STRIDE][v], sums[p][v]);
          }
        }
        continue;
      }
      const size_t stride = work->x.stride, step = stride * channels;
      for (size_t t = 0; t < work->x.kernel; t++, weights += channels) {
        f32x4 tap = f32x4_load(weights);
        size_t at = start + t * work->x.dilation, offset = at * channels;
        LN_UNROLL for (size_t p = 0; p < WIDTH; p++, at += stride, offset += step) {
          if (!CHECKED || at < input_width)
            sums[p][0] = f32x4_madd(f32x4_load(input + offset), tap, sums[p][0]);
        }
      }
    }

    if (work->bias) { // last, as a separate addition would come
      f32x4 bias[2];
      load_vectors(VECTORS, work->bias + channel, bias);
      LN_EACH (i, WIDTH * VECTORS) sums[i / VECTORS][i % VECTORS] += bias[i % VECTORS];
    }
    if (work->clamps) {
      const f32x4 low = f32x4_splat(work->low), high = f32x4_splat(work->high);
      LN_EACH (p, WIDTH) {
        LN_EACH (v, VECTORS) sums[p][v] = f32x4_clamp(sums[p][v], low, high);
      }
    }
    float *output = work->output + first * channels + channel;
    LN_EACH (p, WIDTH) {
      LN_OPAQUE(output);
      LN_EACH (v, VECTORS) {
        if (!CHECKED || p < pixels) f32x4_store(output + 4 * v, sums[p][v]);
      }
      output += channels;
    }
  }
}

typedef void microkernel(const row_work *work, size_t first);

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
  static void depthwise_##name(const row_work *work, size_t first) {                               \
    convolve(taps, stride, width, 1, false, work, first);                                          \
  }                                                                                                \
  static void depthwise_##name##_edge(const row_work *work, size_t first) {                        \
    convolve(taps, stride, width, 1, true, work, first);                                           \
  }
VARIANTS(DEFINE)

#define LIST(name, taps, stride, width)                                                            \
  {taps, stride, width, depthwise_##name, depthwise_##name##_edge},
static const variant variants[] = {VARIANTS(LIST)};

#ifdef LN_HAS_WIDE_TILES
static void depthwise_3_x8(const row_work *work, size_t first) {
  convolve(3, 1, PIXELS, 2, false, work, first);
}
static void depthwise_5_x8(const row_work *work, size_t first) {
  convolve(5, 1, PIXELS, 2, false, work, first);
}
#endif

// The kernel for pixels whose windows lie inside the image.
static microkernel *inside_kernel(const variant *kernels, size_t channels) {
#ifdef LN_HAS_WIDE_TILES
  if (channels >= 8 && ln_probe_registers(0) == LN_REGISTERS_JOINED) {
    if (kernels->inside == depthwise_3) return depthwise_3_x8;
    if (kernels->inside == depthwise_5) return depthwise_5_x8;
  }
#endif
  (void)channels;
  return kernels->inside;
}

typedef struct {
  const ln_conv_2d *conv;
  const variant *kernels;
  size_t segment, segments; // pixels in a task, and tasks in a row
} depthwise_work;

static void select_row(row_work *work, const ln_conv_2d *conv, size_t row) {
  const ln_window_axis *y = &conv->y;
  size_t top = row % y->output * y->stride - (size_t)y->pad, first = 0, end = y->kernel;
  while (first < end && top + first * y->dilation >= y->input) first++;
  while (end > first && top + (end - 1) * y->dilation >= y->input) end--;
  size_t line = conv->x.input * work->channels;
  work->filter_rows = end - first;
  work->input_row_step = y->dilation * line;
  work->input = conv->input +
                (end > first ? (row / y->output * y->input + top + first * y->dilation) * line : 0);
  work->weights = conv->weights + first * conv->x.kernel * work->channels;
  work->output = conv->output + row * conv->x.output * work->channels;
}

// Reads, in order, the inputs of pixels [first, last) that the row above did not. With a stride the
// kernels hop too far for the CPU's prefetcher.
static LN_NOINLINE void prefetch(const row_work *work, size_t new_rows, size_t first, size_t last) {
  const size_t left = ln_min(first * work->x.stride, work->x.input) * work->channels;
  const size_t right = ln_min(last * work->x.stride, work->x.input) * work->channels;
  for (size_t row = work->filter_rows - ln_min(work->filter_rows, new_rows);
       row < work->filter_rows; row++) {
    ln_prefetch(work->input + row * work->input_row_step + left, (right - left) * sizeof(float));
  }
}

static void convolve_segments(const void *context, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const depthwise_work *whole = context;
  const ln_conv_2d *conv = whole->conv;
  const ln_window_axis *x = &conv->x;
  ln_stages rest = conv->epilogue;
  row_work work = {
      .bias = ln_stages_take_row(&rest, LN_STAGE_ADD), .channels = conv->in_channels, .x = *x};
  work.clamps = ln_stages_take_clamp(&rest, &work.low, &work.high);
  size_t width = whole->kernels->width;
  microkernel *const unchecked = inside_kernel(whole->kernels, work.channels);
  bool prefetches = x->stride > 1 && conv->y.input * x->input * work.channels > CACHED_FLOATS;
  int64_t span =
      (int64_t)(width - 1) * (int64_t)x->stride + (int64_t)((x->kernel - 1) * x->dilation) + 1;

  for (size_t task = begin; task < end; task++) {
    size_t row = task / whole->segments, first = task % whole->segments * whole->segment;
    size_t last = ln_min(first + whole->segment, x->output);
    select_row(&work, conv, row);
    if (prefetches) prefetch(&work, conv->y.stride, first, last);
    for (size_t pixel = first; pixel < last; pixel += width) {
      int64_t start = (int64_t)(pixel * x->stride) - x->pad;
      bool inside = start >= 0 && start + span <= (int64_t)x->input && pixel + width <= last;
      (inside ? unchecked : whole->kernels->edge)(&work, pixel);
    }
    ln_stages_apply(rest, &(ln_tile){.data = work.output + first * work.channels,
                                     .row_stride = work.channels,
                                     .rows = last - first,
                                     .columns = work.channels,
                                     .row = row * x->output + first});
  }
}

static depthwise_work plan(const ln_conv_2d *conv) {
  assert(conv->in_channels >= 4 && conv->out_channels == conv->in_channels);
  const ln_window_axis *x = &conv->x;
  depthwise_work work = {.conv = conv, .kernels = variants};
  while (work.kernels->taps &&
         (work.kernels->taps != x->kernel || work.kernels->stride != x->stride || x->dilation > 1))
    work.kernels++;
  work.segment = ln_round_up(ln_ceil_div(SEGMENT_ELEMENTS, conv->in_channels), work.kernels->width);
  work.segments = ln_ceil_div(x->output, work.segment);
  return work;
}

void ln_depthwise_serial(const ln_conv_2d *conv) {
  depthwise_work work = plan(conv);
  convolve_segments(&work, 0, conv->images * conv->y.output * work.segments, NULL);
}

void ln_depthwise_run(const ln_conv_2d *conv) {
  const ln_window_axis *x = &conv->x;
  depthwise_work work = plan(conv);
  uint64_t cost = (uint64_t)ln_min(work.segment, x->output) * conv->in_channels / 4 *
                  (conv->y.kernel * x->kernel / 2 + 2 + ln_stages_cost(conv->epilogue));
  ln_parallel(conv->images * conv->y.output * work.segments, cost, convolve_segments, &work);
}
