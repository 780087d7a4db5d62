// Applies a separable filter along two axes. Each output row is made in two steps that stay in
// cache: its input rows are combined into one, and the pixels of that row are then combined along
// it. The vectors run across a pixel's channels.
#include "device/cpu/image/kernels/filter.h"

#include <assert.h>

#include "core/memory.h"
#include "core/threads.h"
#include "device/cpu/move/kernels/copy.h"
#include "device/cpu/vector/simd.h"

enum { VECTOR = 16, UNROLLED = 4, MAX_BAND = 16, BAND_FLOATS = 4096 };

LN_INLINE u8x16 empty_result(ln_filter_kind kind) {
  if (kind == LN_FILTER_MAX) return (u8x16)f32x4_splat(-INFINITY);
  return (u8x16){0} + (uint8_t)(kind == LN_FILTER_MAX_INT8 ? 0x80 : 0);
}

LN_INLINE u8x16 include(ln_filter_kind kind, u8x16 result, u8x16 x, f32x4 weight) {
  switch (kind) {
    case LN_FILTER_WEIGHTED: return (u8x16)f32x4_madd((f32x4)x, weight, (f32x4)result);
    case LN_FILTER_MEAN: return (u8x16)((f32x4)result + (f32x4)x);
    case LN_FILTER_MAX: return (u8x16)f32x4_max((f32x4)result, (f32x4)x);
    case LN_FILTER_MAX_INT8: return (u8x16)__builtin_elementwise_max((i8x16)result, (i8x16)x);
    default: return __builtin_elementwise_max(result, x);
  }
}

// Combines `count` pieces that lie `step` bytes apart. A piece is `vectors` times `size` bytes.
LN_INLINE void combine_piece(ln_filter_kind kind, size_t vectors, size_t size, u8x16 empty,
                             const char *in, size_t step, size_t count, const float *weights,
                             char *out) {
  u8x16 results[UNROLLED];
  LN_EACH (v, vectors) results[v] = empty;
  for (size_t tap = 0; tap < count; tap++) {
    f32x4 weight = f32x4_splat(kind == LN_FILTER_WEIGHTED ? weights[tap] : 0);
    LN_EACH (v, vectors) {
      const char *at = in + tap * step + v * VECTOR;
      u8x16 x = size == VECTOR ? u8x16_load(at)
                : size == 1    ? (u8x16){0} + (uint8_t)*at
                               : (u8x16)i32x4_load_splat(at);
      results[v] = include(kind, results[v], x, weight);
    }
  }
  LN_EACH (v, vectors) {
    if (kind == LN_FILTER_MEAN) results[v] = (u8x16)((f32x4)results[v] / f32x4_splat(*weights));
    __builtin_memcpy(out + v * VECTOR, &results[v], size);
  }
}

// Writes outputs [begin, end) of an axis whose items are `bytes` long.
typedef void sweep_function(const ln_filter_axis *axis, size_t begin, size_t end, size_t bytes,
                            const char *in, char *out);

LN_INLINE void sweep(ln_filter_kind kind, size_t element, const ln_filter_axis *axis, size_t begin,
                     size_t end, size_t bytes, const char *in, char *out) {
  const ln_span *spans = axis->spans;
  const float *all_weights = axis->weights;
  size_t step = axis->step * bytes, width = axis->width;
  u8x16 empty = empty_result(kind);
  for (size_t o = begin; o < end; o++, out += bytes) {
    const char *from = in + spans[o].first * bytes;
    const float *weights = kind < LN_FILTER_MAX ? all_weights + o * width : NULL;
    size_t count = spans[o].count, at = 0;
    if (bytes < VECTOR) {
      for (; at < bytes; at += element) {
        combine_piece(kind, 1, element, empty, from + at, step, count, weights, out + at);
      }
      continue;
    }
    for (; at + (size_t)UNROLLED * VECTOR <= bytes; at += (size_t)UNROLLED * VECTOR) {
      combine_piece(kind, UNROLLED, VECTOR, empty, from + at, step, count, weights, out + at);
    }
    for (; at < bytes; at += VECTOR) {
      at = ln_min(at, bytes - VECTOR); // the last vector overlaps the one before
      combine_piece(kind, 1, VECTOR, empty, from + at, step, count, weights, out + at);
    }
  }
}

#define SWEEP(name, kind, element)                                                                 \
  static void name(const ln_filter_axis *axis, size_t begin, size_t end, size_t bytes,             \
                   const char *in, char *out) {                                                    \
    sweep(kind, sizeof(element), axis, begin, end, bytes, in, out);                                \
  }
SWEEP(sweep_weighted, LN_FILTER_WEIGHTED, float)
SWEEP(sweep_mean, LN_FILTER_MEAN, float)
SWEEP(sweep_max, LN_FILTER_MAX, float)
SWEEP(sweep_max_int8, LN_FILTER_MAX_INT8, int8_t)
SWEEP(sweep_max_uint8, LN_FILTER_MAX_UINT8, uint8_t)

static void sweep_pick(const ln_filter_axis *axis, size_t begin, size_t end, size_t bytes,
                       const char *in, char *out) {
  const ln_span *span = axis->spans + begin, *last = axis->spans + end;
  if (bytes == 4) {
    for (; span < last; span++, out += 4) __builtin_memcpy(out, in + (size_t)span->first * 4, 4);
    return;
  }
  for (; span < last; span++, out += bytes) {
    const char *from = in + span->first * bytes;
    size_t at = 0;
    for (; at + VECTOR <= bytes; at += VECTOR) u8x16_store(out + at, u8x16_load(from + at));
    _Pragma("clang loop vectorize(disable)") for (; at < bytes; at++) out[at] = from[at];
  }
}

static sweep_function *const sweeps[] = {sweep_pick, sweep_weighted, sweep_mean,
                                         sweep_max,  sweep_max_int8, sweep_max_uint8};

// A pixel of four bytes cannot fill a vector, so a band of such rows is transposed and goes along
// the row as one row of wider pixels. Returns how many rows make a band, or 1.
static size_t band_rows(const ln_filter *filter) {
  const ln_filter_axis *columns = &filter->columns;
  if (filter->pixel_bytes != 4 || filter->kind == LN_FILTER_PICK || !columns->spans) return 1;
  if (filter->images * filter->rows.output < 4) return 1;
  return ln_max(columns->input, columns->output) <= BAND_FLOATS / MAX_BAND ? MAX_BAND : 4;
}

static size_t scratch_per_thread(const ln_filter *filter) {
  const ln_filter_axis *columns = &filter->columns;
  size_t band = band_rows(filter), pixels = columns->input;
  if (band > 1) {
    pixels = ln_size_mul(band, ln_size_add(ln_max(pixels, columns->output), pixels));
  } else if (filter->kind == LN_FILTER_PICK || !filter->rows.spans || !columns->spans) {
    return 0;
  }
  return ln_size_add(ln_size_mul(pixels, filter->pixel_bytes), 127) & ~(size_t)63;
}

typedef struct {
  const ln_filter *filter;
  const char *in;
  char *out;
  size_t band;
} filter_work;

// The first step for output row `row`, counted over all images. Uses `space` if it has to.
static LN_NOINLINE const char *combine_rows(const filter_work *work, size_t row, char *space) {
  const ln_filter *filter = work->filter;
  const ln_filter_axis *rows = &filter->rows;
  size_t bytes = filter->columns.input * filter->pixel_bytes, y = row % rows->output;
  const char *image = work->in + row / rows->output * rows->input * bytes;
  if (!rows->spans) return image;
  if (filter->kind == LN_FILTER_PICK && filter->columns.spans) {
    return image + rows->spans[y].first * bytes;
  }
  sweeps[filter->kind](rows, y, y + 1, bytes, image, space);
  return space;
}

static void filter_rows(const void *context, size_t begin, size_t end, void *scratch) {
  const filter_work *work = context;
  const ln_filter *filter = work->filter;
  const ln_filter_axis *columns = &filter->columns;
  size_t bytes = columns->output * filter->pixel_bytes;
  char *space = scratch;
  const char *previous = NULL;
  for (size_t row = begin; row < end; row++) {
    char *out = work->out + row * bytes;
    const char *combined = combine_rows(work, row, columns->spans ? space : out);
    if (!columns->spans) continue;
    if (filter->kind == LN_FILTER_PICK && combined == previous) {
      memcpy(out, out - bytes, bytes);
    } else {
      sweeps[filter->kind](columns, 0, columns->output, filter->pixel_bytes, combined, out);
    }
    previous = combined;
  }
}

static void filter_bands(const void *context, size_t begin, size_t end, void *scratch) {
  const filter_work *work = context;
  const ln_filter *filter = work->filter;
  size_t input = filter->columns.input, output = filter->columns.output;
  char *transposed = scratch;
  char *space = transposed + work->band * input * 4;
  for (size_t row = begin * work->band; row < end * work->band; row += work->band) {
    size_t rows = ln_min(work->band, filter->images * filter->rows.output - row);
    const char *combined = combine_rows(work, row, space);
    for (size_t r = 1; r < rows; r++) combine_rows(work, row + r, space + r * input * 4);
    ln_transpose_x32(transposed, (ptrdiff_t)rows, combined, (ptrdiff_t)input, rows, input);
    sweeps[filter->kind](&filter->columns, 0, output, rows * 4, transposed, space);
    ln_transpose_x32(work->out + row * output * 4, (ptrdiff_t)output, space, (ptrdiff_t)rows,
                     output, rows);
  }
}

static uint64_t typical_taps(const ln_filter_axis *axis) {
  return axis->spans ? axis->spans[axis->output / 2].count + 1 : 0;
}

bool ln_filter_run(const ln_filter *filter, const void *in, void *out) {
  assert(filter->rows.spans || filter->columns.spans);
  assert(filter->images && filter->pixel_bytes && filter->rows.output && filter->columns.output);
  filter_work work = {.filter = filter, .in = in, .out = out, .band = band_rows(filter)};
  uint64_t pixels = typical_taps(&filter->rows) * filter->columns.input +
                    typical_taps(&filter->columns) * filter->columns.output;
  return ln_parallel_with_scratch(ln_ceil_div(filter->images * filter->rows.output, work.band),
                                  pixels * ln_ceil_div(filter->pixel_bytes * work.band, VECTOR),
                                  work.band > 1 ? filter_bands : filter_rows, &work,
                                  scratch_per_thread(filter));
}
