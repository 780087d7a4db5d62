// Runs the three layers of an inverted residual block, as in MobileNetV2, depth first: a 1x1
// expansion, a depthwise convolution and a 1x1 projection.
//
// The images between the layers are often six times as large as the input, and far larger than the
// cache. So the output is cut into bands of rows, and each band goes through all the layers before
// the next starts. This is used on one thread only, and only where those images pass about 1 MB.
#include <assert.h>

#include "core/threads.h"
#include "device/cpu/conv/kernels/conv.h"
#include "device/cpu/vector/simd.h"

enum { BAND_FLOATS = 64 * 1024, FEWEST_BANDS = 4 };

typedef struct {
  const ln_banded_block *block;
  size_t expanded_line, filtered_line; // the floats in a row between the layers; 0 without that one
  size_t band, bands;                  // rows of the output in one, and how many an image has
  size_t expanded_floats;              // at most, in a band
} band_work;

typedef struct {
  size_t first, end;
} row_range;

// The rows of the image that the windows of a band reach.
static row_range rows_under(const band_work *work, size_t band) {
  const ln_window_axis *y = &work->block->depthwise.y;
  size_t last = ln_min((band + 1) * work->band, y->output) - 1;
  int64_t top = (int64_t)(band * work->band * y->stride) - y->pad;
  int64_t bottom = (int64_t)(last * y->stride + (y->kernel - 1) * y->dilation) - y->pad;
  return (row_range){.first = ln_clamp_size(top, y->input),
                     .end = ln_clamp_size(bottom + 1, y->input)};
}

static void multiply_pixels(ln_gemm gemm, const float *a, float *c, size_t first, size_t count) {
  ln_stage shifted_stages[LN_MAX_STAGES];
  gemm.m = count;
  gemm.a = a;
  gemm.c = c;
  gemm.epilogue = ln_stages_at(gemm.epilogue, first, 0, shifted_stages);
  ln_gemm_serial(&gemm);
}

// Fills `to` with the expanded `rows`. It holds those of `held` already.
static void expand(const band_work *work, size_t image, row_range rows, row_range held, float *to) {
  const ln_banded_block *block = work->block;
  const size_t line = work->expanded_line, width = block->depthwise.x.input;
  size_t row = rows.first;
  for (; row < held.end; row++, to += line) {
    if (rows.first > held.first)
      memcpy(to, to + (rows.first - held.first) * line, line * sizeof *to);
  }
  size_t pixel = (image * block->depthwise.y.input + row) * width;
  multiply_pixels(block->expand, block->expand.a + pixel * block->expand.k, to, pixel,
                  (rows.end - row) * width);
}

static void run_band(const band_work *work, size_t image, size_t band, float *expanded) {
  const ln_banded_block *block = work->block;
  float *filtered = expanded + work->expanded_floats;
  ln_conv_2d part = block->depthwise;
  size_t first = band * work->band, pixel = (image * part.y.output + first) * part.x.output;
  part.images = 1;
  part.y.output = ln_min(work->band, part.y.output - first);
  part.y.pad -= (ptrdiff_t)(first * part.y.stride);
  if (block->expand.b) {
    row_range rows = rows_under(work, band);
    expand(work, image, rows, band ? rows_under(work, band - 1) : (row_range){0}, expanded);
    part.input = expanded;
    part.y.input = rows.end - rows.first;
    part.y.pad += (ptrdiff_t)rows.first;
  } else {
    part.input += image * part.y.input * part.x.input * part.in_channels;
  }
  ln_stage shifted_stages[LN_MAX_STAGES];
  part.epilogue = ln_stages_at(part.epilogue, pixel, 0, shifted_stages);
  part.output = block->project.b ? filtered : part.output + pixel * part.out_channels;
  ln_depthwise_serial(&part);
  if (!block->project.b) return;
  multiply_pixels(block->project, filtered, block->project.c + pixel * block->project.n, pixel,
                  part.y.output * part.x.output);
}

static band_work plan(const ln_banded_block *block) {
  const ln_conv_2d *conv = &block->depthwise;
  const ln_window_axis *y = &conv->y;
  band_work work = {
      .block = block,
      .expanded_line = block->expand.b ? ln_size_mul(conv->x.input, conv->in_channels) : 0,
      .filtered_line = block->project.b ? ln_size_mul(conv->x.output, conv->in_channels) : 0};
  size_t row_floats = ln_size_add(ln_size_mul(work.expanded_line, y->stride), work.filtered_line);
  work.band = ln_min(ln_max(BAND_FLOATS / ln_max(row_floats, 1), 1), y->output);
  work.bands = ln_ceil_div(y->output, work.band);
  size_t reach = (work.band - 1) * y->stride + (y->kernel - 1) * y->dilation + 1;
  work.expanded_floats = ln_size_mul(ln_min(reach, y->input), work.expanded_line);
  return work;
}

bool ln_banded_block_pays(const ln_banded_block *block) {
  const ln_conv_2d *conv = &block->depthwise;
  // Threads have more cache between them, and would each expand the rows that their bands share.
  // Those rows are moved from band to band, and dilation makes them many.
  if (ln_threads_for(UINT64_MAX) > 1 || (block->expand.b && conv->y.dilation > 1)) return false;
  return conv->images * plan(block).bands >= FEWEST_BANDS;
}

bool ln_banded_block_run(const ln_banded_block *block) {
  assert(!block->expand.b || block->expand.n == block->depthwise.in_channels);
  assert(!block->project.b || block->project.k == block->depthwise.out_channels);
  band_work work = plan(block);
  float *scratch = ln_alloc(
      ln_size_add(work.expanded_floats, ln_size_mul(work.band, work.filtered_line)), sizeof(float));
  if (!scratch) return false;
  for (size_t i = 0; i < block->depthwise.images * work.bands; i++)
    run_band(&work, i / work.bands, i % work.bands, scratch);
  ln_free(scratch);
  return true;
}
