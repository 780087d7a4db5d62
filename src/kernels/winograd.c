// Y = At [(G g Gt) . (Bt d B)] A, with the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray).
// A 6x6 tile of input gives 4x4 of output through 36 products, each a GEMM over the channels.
//
// Transformed weights are four times the size of the model's, and making them is about as quick
// as reading them from main memory would be. So each task makes those that it needs, in cache.
#include "core/threads.h"
#include "kernels/conv.h"
#include "kernels/gemm_tile.h"
#include "kernels/simd.h"

enum {
  SIDE = 6,
  POINTS = SIDE * SIDE,
  OUT = 4,
  PANEL = LN_GEMM_PANEL,
  WEIGHT_BYTES = 448 * 1024, // that may stay in cache from one task to the next
  CHUNK_BYTES = 256 * 1024,  // otherwise, that are made at a time
  FEW_TILES = 12,
  MANY_TILES = 60,
};

// Loaded rather than written as literals, for the reason given in vector_math.h.
static volatile float two = 2;

typedef struct {
  const ln_conv_2d *conv;
  size_t tiles_across, tiles_down, tiles;
  size_t block;         // tiles in a task
  size_t chunk;         // output channels whose weights are transformed at a time
  size_t share, shares; // output channels in a task, and tasks for a block
  const float *zeros;   // a pixel of padding
  float *scratch;       // for each thread: inputs, weights, products
  size_t *held;         // for each thread: the first output channel of its weights
  size_t input_stride, inputs_size, weights_size, products_size;
} winograd_job;

LN_INLINE void transform_input_line(const f32x4 *d, float *to, size_t step, f32x4 twos,
                                    f32x4 fours) {
  f32x4 even = d[4] - d[2], odd = d[3] - d[1];
  f32x4 a = d[4] - fours * d[2], b = d[3] - fours * d[1];
  f32x4_store(to, f32x4_madd(fours, d[0] - d[2], even));
  f32x4_store(to + step, a + b);
  f32x4_store(to + 2 * step, a - b);
  f32x4_store(to + 3 * step, f32x4_madd(twos, odd, even));
  f32x4_store(to + 4 * step, f32x4_madd(-twos, odd, even));
  f32x4_store(to + 5 * step, f32x4_madd(-fours, odd, d[5] - d[3]));
}

// `pixels` are a tile's 36; each of its points gets a row of `to`.
static LN_NOINLINE void transform_input(const float *const *pixels, size_t channels, float *to,
                                        size_t stride) {
  const f32x4 twos = f32x4_splat(two), fours = twos + twos;
  for (size_t next = 0; next < channels; next += 4) {
    size_t channel = ln_min(next, channels - 4);
    f32x4 half[POINTS], line[SIDE];
    for (size_t y = 0; y < SIDE; y++) {
      LN_UNROLL for (size_t x = 0; x < SIDE; x++) line[x] =
          f32x4_load(pixels[y * SIDE + x] + channel);
      transform_input_line(line, (float *)(half + y), (size_t)SIDE * 4, twos, fours);
    }
    for (size_t x = 0; x < SIDE; x++) {
      transform_input_line(half + x * SIDE, to + x * stride + channel, SIDE * stride, twos, fours);
    }
  }
}

LN_INLINE void transform_weight_line(f32x4 g0, f32x4 g1, f32x4 g2, float *to, size_t step,
                                     f32x4 quarter, f32x4 sixth) {
  f32x4 ends = (g0 + g2) * -sixth, middle = g1 * sixth;
  f32x4 outer = f32x4_madd(g0, quarter, g2) * sixth, half_middle = middle * (quarter + quarter);
  f32x4_store(to, g0 * quarter);
  f32x4_store(to + step, ends - middle);
  f32x4_store(to + 2 * step, ends + middle);
  f32x4_store(to + 3 * step, outer + half_middle);
  f32x4_store(to + 4 * step, outer - half_middle);
  f32x4_store(to + 5 * step, g2);
}

// From a packed panel, [9, channels, PANEL], to one for each point, `stride` apart.
static LN_NOINLINE void transform_weights(const float *panel, size_t channels, float *to,
                                          size_t stride) {
  const f32x4 quarter = f32x4_splat(0.5F / two), sixth = f32x4_splat(1 / (3 * two));
  const size_t tap = channels * PANEL;
  for (size_t i = 0; i < tap; i += 4) {
    f32x4 half[SIDE * 3];
    for (size_t y = 0; y < 3; y++) {
      const float *g = panel + 3 * y * tap + i;
      transform_weight_line(f32x4_load(g), f32x4_load(g + tap), f32x4_load(g + 2 * tap),
                            (float *)(half + y), (size_t)3 * 4, quarter, sixth);
    }
    for (size_t x = 0; x < SIDE; x++) {
      transform_weight_line(half[3 * x], half[3 * x + 1], half[3 * x + 2], to + x * stride + i,
                            SIDE * stride, quarter, sixth);
    }
  }
}

LN_INLINE void transform_output_line(const f32x4 *m, f32x4 *y, size_t step, f32x4 twos,
                                     f32x4 fours) {
  f32x4 near_sum = m[1] + m[2], near_difference = m[1] - m[2];
  f32x4 far_sum = m[3] + m[4], far_difference = (m[3] - m[4]) * twos;
  y[0] = m[0] + near_sum + far_sum;
  y[step] = near_difference + far_difference;
  y[2 * step] = f32x4_madd(fours, far_sum, near_sum);
  y[3 * step] = f32x4_madd(fours, far_difference, near_difference + m[5]);
}

// Where a tile's pixels go.
typedef struct {
  float *data;
  size_t rows, columns, row_stride, pixel_stride;
} patch;

// `products` has a row, `stride` apart, for each point. `bias` may be NULL.
static LN_NOINLINE void transform_output(const float *products, size_t stride, size_t channels,
                                         const float *bias, const patch *to) {
  const f32x4 twos = f32x4_splat(two), fours = twos + twos;
  const size_t pixel = to->pixel_stride;
  for (size_t channel = 0; channel < channels; channel += 4) {
    f32x4 half[OUT * SIDE], line[SIDE], result[OUT];
    for (size_t x = 0; x < SIDE; x++) {
      LN_UNROLL for (size_t y = 0; y < SIDE; y++) line[y] =
          f32x4_load(products + (y * SIDE + x) * stride + channel);
      transform_output_line(line, half + x, SIDE, twos, fours);
    }
    size_t lanes = channels - channel;
    f32x4 offset = bias ? f32x4_load_part(bias + channel, lanes) : f32x4_splat(0);
    for (size_t y = 0; y < to->rows; y++) {
      transform_output_line(half + y * SIDE, result, 1, twos, fours);
      float *out = to->data + y * to->row_stride + channel;
      if (to->columns == OUT && lanes >= 4) {
        LN_UNROLL for (size_t x = 0; x < OUT; x++) f32x4_store(out + x * pixel, result[x] + offset);
      } else {
        LN_UNROLL for (size_t x = 0; x < OUT; x++) {
          if (x < to->columns) f32x4_store_part(out + x * pixel, result[x] + offset, lanes);
        }
      }
    }
  }
}

typedef struct {
  size_t image, y, x; // of the tile's first output pixel
} position;

static position locate(const winograd_job *job, size_t tile) {
  size_t row = tile / job->tiles_across;
  return (position){row / job->tiles_down, row % job->tiles_down * OUT,
                    tile % job->tiles_across * OUT};
}

static size_t pixel_number(const ln_conv_2d *conv, position at) {
  return (at.image * conv->y.output + at.y) * conv->x.output + at.x;
}

static void transform_inputs(const winograd_job *job, size_t first, size_t count, float *inputs) {
  const ln_conv_2d *conv = job->conv;
  for (size_t tile = 0; tile < count; tile++) {
    position at = locate(job, first + tile);
    const float *pixels[POINTS];
    for (size_t i = 0; i < SIDE; i++) {
      size_t y = at.y + i - (size_t)conv->y.pad,
             line = (at.image * conv->y.input + y) * conv->x.input;
      for (size_t j = 0; j < SIDE; j++) {
        size_t x = at.x + j - (size_t)conv->x.pad;
        pixels[i * SIDE + j] = y < conv->y.input && x < conv->x.input
                                   ? conv->input + (line + x) * conv->in_channels
                                   : job->zeros;
      }
    }
    transform_input(pixels, conv->in_channels, inputs + tile * job->input_stride,
                    conv->in_channels);
  }
}

static void transform_outputs(const winograd_job *job, size_t first, size_t count,
                              const float *products, size_t column, size_t columns,
                              const float *bias) {
  const ln_conv_2d *conv = job->conv;
  size_t channels = conv->out_channels;
  for (size_t tile = 0; tile < count; tile++) {
    position at = locate(job, first + tile);
    patch to = {conv->output + pixel_number(conv, at) * channels + column,
                ln_min(OUT, conv->y.output - at.y), ln_min(OUT, conv->x.output - at.x),
                conv->x.output * channels, channels};
    transform_output(products + tile * POINTS * job->chunk, job->chunk, columns,
                     bias ? bias + column : NULL, &to);
  }
}

static void finish_tiles(const winograd_job *job, ln_stages stages, size_t first, size_t count,
                         size_t column, size_t columns) {
  const ln_conv_2d *conv = job->conv;
  for (size_t tile = first, run; stages.count && tile < first + count; tile += run) {
    position at = locate(job, tile);
    run = ln_min(first + count - tile, job->tiles_across - at.x / OUT);
    size_t pixels = ln_min(run * OUT, conv->x.output - at.x);
    for (size_t end = ln_min(at.y + OUT, conv->y.output); at.y < end; at.y++) {
      size_t pixel = pixel_number(conv, at);
      ln_stages_apply(stages, &(ln_tile){conv->output + pixel * conv->out_channels + column,
                                         conv->out_channels, pixels, columns, pixel, column});
    }
  }
}

static void convolve_blocks(const void *context, size_t begin, size_t end, unsigned thread) {
  const winograd_job *job = context;
  const ln_conv_2d *conv = job->conv;
  size_t k = conv->in_channels, weight_stride = job->weights_size / POINTS;
  float *inputs =
      job->scratch + thread * (job->inputs_size + job->weights_size + job->products_size);
  float *weights = inputs + job->inputs_size, *products = weights + job->weights_size;
  size_t *held = &job->held[thread];
  ln_stages rest = conv->epilogue;
  const float *bias = ln_stages_take_row(&rest, LN_STAGE_ADD);

  for (size_t task = begin; task < end; task++) {
    size_t first = task / job->shares * job->block, count = ln_min(job->block, job->tiles - first);
    size_t from = task % job->shares * job->share,
           to = ln_min(from + job->share, conv->out_channels);
    if (task == begin || !from) transform_inputs(job, first, count, inputs);
    for (size_t column = from; column < to; column += job->chunk) {
      size_t columns = ln_min(job->chunk, to - column), panels = ln_ceil_div(columns, PANEL);
      for (size_t panel = 0; panel < panels && *held != column; panel++) {
        transform_weights(conv->weights + (column + panel * PANEL) * 9 * k, k,
                          weights + panel * PANEL * k, weight_stride);
      }
      *held = column;
      for (size_t point = 0; point < POINTS; point++) {
        ln_gemm_tiles(&(ln_gemm_strip){
            count, panels, k, inputs + point * k, weights + point * weight_stride,
            products + point * job->chunk, job->input_stride, POINTS * job->chunk});
      }
      transform_outputs(job, first, count, products, column, columns, bias);
    }
    finish_tiles(job, rest, first, count, from, to - from);
  }
}

static size_t count_tiles(const ln_conv_2d *conv) {
  return conv->images * ln_ceil_div(conv->y.output, OUT) * ln_ceil_div(conv->x.output, OUT);
}

// In cycles, from measured costs of the transforms for four channels.
static uint64_t estimate_cost(const ln_conv_2d *conv) {
  uint64_t tiles = count_tiles(conv), k = conv->in_channels,
           n = ln_round_up(conv->out_channels, PANEL);
  return tiles * (POINTS * k * n / 8 + 25 * k + 20 * n) +
         ln_ceil_div((size_t)tiles, MANY_TILES) * 15 * k * n;
}

bool ln_winograd_pays(const ln_conv_2d *conv) {
  const ln_window_axis *y = &conv->y, *x = &conv->x;
  if (y->kernel != 3 || x->kernel != 3 || y->stride > 1 || x->stride > 1 || y->dilation > 1 ||
      x->dilation > 1)
    return false;
  if (conv->in_channels < 8 || conv->in_channels > 4096 || conv->out_channels < 8) return false;
  uint64_t direct = (uint64_t)conv->images * y->output * x->output * 9 * conv->in_channels *
                    ln_round_up(conv->out_channels, PANEL) / 8;
  return estimate_cost(conv) * 5 < direct * 4;
}

static void divide_work(winograd_job *job, unsigned threads) {
  size_t n = ln_round_up(job->conv->out_channels, PANEL);
  size_t panel_bytes = POINTS * job->conv->in_channels * PANEL * sizeof(float);
  bool weights_stay = n / PANEL <= WEIGHT_BYTES / panel_bytes;
  job->chunk = weights_stay ? n : ln_max(CHUNK_BYTES / panel_bytes, 1) * PANEL;
  size_t blocks = ln_ceil_div(job->tiles, weights_stay ? FEW_TILES : MANY_TILES);
  job->block = ln_min(ln_round_up(ln_ceil_div(job->tiles, blocks), LN_GEMM_ROWS), job->tiles);
  blocks = ln_ceil_div(job->tiles, job->block);
  // Each further share of the channels transforms the inputs again.
  size_t shares =
      weights_stay || blocks % threads == 0 || blocks > (size_t)4 * threads ? 1 : threads;
  job->share = ln_round_up(ln_ceil_div(n, shares), job->chunk);
  job->shares = ln_ceil_div(n, job->share);
}

bool ln_winograd_run(const ln_conv_2d *conv) {
  winograd_job job = {conv, ln_ceil_div(conv->x.output, OUT), ln_ceil_div(conv->y.output, OUT),
                      count_tiles(conv)};
  uint64_t cost = estimate_cost(conv);
  unsigned threads = ln_threads_for(cost);
  divide_work(&job, threads);
  // A cache line between rows keeps strides of a power of two from falling into one cache set.
  enum { LINE = 16 };
  size_t k = conv->in_channels, zeros = ln_round_up(k, LINE);
  job.input_stride = POINTS * k + LINE;
  job.inputs_size = ln_round_up(job.block * job.input_stride, LINE);
  job.weights_size = POINTS * (job.chunk * k + LINE);
  job.products_size = job.block * POINTS * job.chunk;
  size_t thread_size = job.inputs_size + job.weights_size + job.products_size;
  float *memory = ln_alloc(ln_size_add(ln_size_mul(threads, thread_size), zeros), sizeof(float));
  if (!memory) return false;
  size_t held[LN_MAX_THREADS];
  job.zeros = memset(memory, 0, zeros * sizeof(float));
  job.scratch = memory + zeros;
  job.held = memset(held, 0xff, sizeof held);
  size_t tasks = ln_ceil_div(job.tiles, job.block) * job.shares;
  ln_parallel(tasks, cost / tasks, convolve_blocks, &job);
  ln_free(memory);
  return true;
}
