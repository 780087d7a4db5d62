// Convolution with a stride of 1 by Winograd's method. This file chooses the 2D or the 1D form by
// an estimate of their cost, and shares the tiles between threads. A task transforms a block of
// input tiles, runs one GEMM for each point of the transform, and transforms the results back.
// Tiles that winograd_guard.h rejects are then computed again by direct sums.
//
// Transformed weights are two to four times the size of the model's, and making them is about as
// quick as reading them from main memory would be. So they are not stored: each task transforms
// those that it needs, in cache.
#include <assert.h>

#include "core/threads.h"
#include "device/cpu/conv/kernels/winograd_form.h"
#include "device/cpu/gemm/kernels/gemm_microkernels.h"

enum {
  PANEL = LN_GEMM_PANEL,
  WEIGHT_BYTES = 448 * 1024, // that may stay in cache from one task to the next
  CHUNK_BYTES = 256 * 1024,  // otherwise, that are made at a time
  FEW_TILES = 12,
  MANY_TILES = 60,
  FEWEST_CHANNELS = 8,
  MOST_DEPTH = 16384,
};

typedef struct {
  const ln_conv_2d *conv;
  ln_winograd_form form;
  size_t block;                        // tiles in a task
  size_t chunk;                        // output channels whose weights are transformed at a time
  size_t task_channels, channel_tasks; // output channels in a task, and tasks for a block
  const float *zeros;                  // a pixel of padding
  const uint8_t *exponents;            // of the windows, or NULL if all are alike
  size_t input_stride, inputs_size, weights_size, products_size;
} winograd_work;

static size_t window_size(const ln_conv_2d *conv) {
  return conv->y.kernel * conv->x.kernel * conv->in_channels;
}

// Computes a tile again by direct sums, if its windows differ too much. `im2col` holds a row of
// them.
static void redo_tile_directly(const winograd_work *work, size_t tile, size_t from, size_t to,
                               const float *bias, float *im2col) {
  const ln_conv_2d *conv = work->conv;
  ln_pixel_grid grid = work->form.outputs(conv, tile);
  if (ln_windows_are_alike(work->exponents, conv->x.output, grid)) return;
  const ln_im2col windows = {.rank = 2,
                             .axes = (ln_window_axis[]){conv->y, conv->x},
                             .channels = conv->in_channels,
                             .pixel_stride = conv->in_channels};
  const ln_stage add = {.kind = LN_STAGE_ADD,
                        .operand = {.data = bias ? bias + from : NULL, .step = 1}};
  const size_t k = window_size(conv);
  for (size_t row = 0; row < grid.rows; row++, grid.first += conv->x.output) {
    for (size_t i = 0; i < grid.columns; i++) {
      ln_im2col_gather(&windows, conv->input, sizeof *im2col, 0, grid.first + i * grid.step, 1,
                       im2col + i * k, 0);
    }
    ln_gemm_serial(&(ln_gemm){.m = grid.columns,
                              .n = to - from,
                              .k = k,
                              .a = im2col,
                              .a_stride = k,
                              .b = conv->weights + from * k,
                              .c = conv->output + grid.first * conv->out_channels + from,
                              .c_stride = grid.step * conv->out_channels,
                              .epilogue = {&add, bias != NULL}});
  }
}

static void convolve_blocks(const void *context, size_t begin, size_t end, void *scratch) {
  const winograd_work *work = context;
  const ln_conv_2d *conv = work->conv;
  const ln_winograd_form *form = &work->form;
  size_t k = form->depth, weight_stride = work->weights_size / form->points;
  size_t product_stride = form->points * work->chunk;
  size_t *held = ln_scratch_note(scratch); // 1 + the first output channel of the weights there
  float *inputs = scratch;
  float *weights = inputs + work->inputs_size, *products = weights + work->weights_size;
  ln_stages rest = conv->epilogue;
  const float *bias = ln_stages_take_row(&rest, LN_STAGE_ADD);

  for (size_t task = begin; task < end; task++) {
    size_t first = task / work->channel_tasks * work->block,
           count = ln_min(work->block, form->tiles - first);
    size_t from = task % work->channel_tasks * work->task_channels,
           to = ln_min(from + work->task_channels, conv->out_channels);
    for (size_t i = 0; i < count && (task == begin || !from); i++)
      form->transform_input(conv, first + i, work->zeros, inputs + i * work->input_stride);

    for (size_t column = from; column < to; column += work->chunk) {
      size_t columns = ln_min(work->chunk, to - column), panels = ln_ceil_div(columns, PANEL);
      for (size_t panel = 0; panel < panels && *held != column + 1; panel++) {
        form->transform_weights(conv, conv->weights + (column + panel * PANEL) * window_size(conv),
                                weights + panel * PANEL * k, weight_stride);
      }
      *held = column + 1;
      for (size_t point = 0; point < form->points; point++) {
        ln_gemm_tiles(&(ln_gemm_strip){.rows = count,
                                       .panels = panels,
                                       .k = k,
                                       .a = inputs + point * k,
                                       .b = weights + point * weight_stride,
                                       .c = products + point * work->chunk,
                                       .a_stride = work->input_stride,
                                       .c_stride = product_stride});
      }
      for (size_t i = 0; i < count; i++) {
        form->transform_output(conv, first + i, products + i * product_stride, work->chunk, column,
                               columns, bias ? bias + column : NULL);
      }
    }
    for (size_t i = 0; i < count && work->exponents; i++)
      redo_tile_directly(work, first + i, from, to, bias, products);
    for (size_t i = 0; i < count && rest.count;)
      i += form->finish(conv, rest, first + i, count - i, from, to - from);
  }
}

// The estimate is in cycles. Eight multiplications take one, and a transformed weight less than
// half of one.
static uint64_t estimate_cost(const ln_conv_2d *conv, const ln_winograd_form *form) {
  uint64_t weights = (uint64_t)form->points * form->depth * ln_round_up(conv->out_channels, PANEL);
  return form->tiles * (weights / 8 + form->cycles) +
         ln_ceil_div(form->tiles, MANY_TILES) * weights * 5 / 12;
}

// The quickest form, if any is clearly quicker than im2col.
static bool choose_form(const ln_conv_2d *conv, ln_winograd_form *chosen) {
  if (ln_min(conv->in_channels, conv->out_channels) < FEWEST_CHANNELS) return false;
  uint64_t limit = (uint64_t)conv->images * conv->y.output * conv->x.output * window_size(conv) *
                   ln_round_up(conv->out_channels, PANEL) / 8 * 7 / 8;
  uint64_t least = limit;
  for (size_t axes = 1; axes <= 2; axes++) {
    ln_winograd_form form;
    if (!(axes == 1 ? ln_winograd_1d(conv, &form) : ln_winograd_2d(conv, &form)) ||
        form.depth > MOST_DEPTH || estimate_cost(conv, &form) >= least)
      continue;
    least = estimate_cost(conv, &form);
    *chosen = form;
  }
  return least < limit;
}

bool ln_winograd_pays(const ln_conv_2d *conv) { return choose_form(conv, &(ln_winograd_form){0}); }

static void divide_work(winograd_work *work, unsigned threads) {
  size_t n = ln_round_up(work->conv->out_channels, PANEL), tiles = work->form.tiles;
  size_t panel_bytes = work->form.points * work->form.depth * PANEL * sizeof(float);
  bool weights_stay = n / PANEL <= WEIGHT_BYTES / panel_bytes;
  work->chunk = weights_stay ? n : ln_max(CHUNK_BYTES / panel_bytes, 1) * PANEL;
  size_t blocks = ln_ceil_div(tiles, weights_stay ? FEW_TILES : MANY_TILES);
  work->block = ln_min(ln_round_up(ln_ceil_div(tiles, blocks), LN_GEMM_ROWS), tiles);
  blocks = ln_ceil_div(tiles, work->block);
  // Each further task for the channels transforms the inputs again.
  size_t channel_tasks =
      weights_stay || blocks % threads == 0 || blocks > (size_t)4 * threads ? 1 : threads;
  work->task_channels = ln_round_up(ln_ceil_div(n, channel_tasks), work->chunk);
  work->channel_tasks = ln_ceil_div(n, work->task_channels);
}

bool ln_winograd_run(const ln_conv_2d *conv) {
  assert(ln_winograd_pays(conv));
  winograd_work work = {conv};
  choose_form(conv, &work.form);
  uint64_t cost = estimate_cost(conv, &work.form);
  unsigned threads = ln_threads_for(cost);
  divide_work(&work, threads);
  // A cache line between rows keeps strides of a power of two from falling into one cache set.
  enum { LINE = 16 };
  size_t points = work.form.points, k = work.form.depth,
         zeros = ln_round_up(conv->in_channels, LINE);
  work.input_stride = points * k + LINE;
  work.inputs_size = ln_round_up(work.block * work.input_stride, LINE);
  work.weights_size = points * (work.chunk * k + LINE);
  work.products_size = ln_max(work.block * points * work.chunk,
                              ln_round_up(LN_TILE_OUTPUTS * window_size(conv), LINE));
  size_t thread_size = work.inputs_size + work.weights_size + work.products_size;
  float *memory = ln_alloc_zeroed(zeros, sizeof(float));
  uint8_t *exponents = memory ? ln_window_exponents(conv) : NULL;
  if (!exponents) {
    ln_free(memory);
    return false;
  }
  ln_pixel_grid all = {
      .first = 0, .rows = 1, .columns = conv->images * conv->y.output * conv->x.output, .step = 1};
  work.exponents = ln_windows_are_alike(exponents, 0, all) ? NULL : exponents;
  work.zeros = memory;
  size_t tasks = ln_ceil_div(work.form.tiles, work.block) * work.channel_tasks;
  bool done = ln_parallel_with_scratch(tasks, cost / tasks, convolve_blocks, &work,
                                       ln_size_mul(thread_size, sizeof(float)));
  ln_free(exponents);
  ln_free(memory);
  return done;
}
