// 8-bit matmuls and convolutions on the GPU, with exact int32 sums. It chooses a depthwise shader,
// one for few rows or a tiled one, and binds each operand in the widest words that its alignment
// allows.
#include "device/gpu/matmul.h"
#include "device/gpu/quantize.h"
#include "device/gpu/window.h"

static bool is_depthwise(const ln_shape *weights, size_t groups) {
  return groups > 1 && weights->dims[0] == groups && weights->dims[1] == 1;
}

// How the shaders read filters: channels-last, or as [taps, channels].
static void order_filters(const ln_shape *weights, size_t groups, size_t *order) {
  ln_channels_last_order(weights->rank, order);
  for (size_t i = 0; is_depthwise(weights, groups) && i < weights->rank; i++)
    order[i] = (i + 1) % weights->rank;
}

// A matrix lies column after column, so that a word is four steps along k.
ln_tensor *ln_gpu_pack_integers(ln_call *call, const ln_pack_integers_job *job) {
  (void)call;
  const ln_tensor *weights = job->weights;
  size_t order[LN_MAX_RANK] = {!job->transposed, job->transposed};
  if (job->groups) order_filters(&weights->shape, job->groups, order);
  return ln_copy_in_order(job->weights, order);
}

// Matmuls of `batches` pairs of matrices. For each operand, the walk has the strides along k, from
// one row or column to the next, and then through the batch.
typedef struct {
  size_t batches, m, n, taps, depth;
  const ln_tensor *x, *w;
  ln_walk walk;
} operands;

static void describe_matrices(operands *f, const ln_matmul_plan *p) {
  *f = (operands){
      .batches = p->batch_count,
      .m = p->m,
      .n = p->n,
      .taps = 1,
      .depth = p->k,
      .x = p->a.tensor,
      .w = p->b.tensor,
      .walk = {2, {1, 1}, {{1, p->a.row_stride}, {p->b.row_stride, p->b.column_stride}}}};
  ln_walk *walk = &f->walk;
  for (size_t i = p->batch.rank; p->batch_count > 1 && i--;) {
    if (p->batch.dims[i] == 1) continue;

    walk->strides[0][walk->rank] = p->a.batch_strides[i];
    walk->strides[1][walk->rank] = p->b.batch_strides[i];
    walk->dims[walk->rank++] = p->batch.dims[i];
  }
}

static bool describe_groups(ln_call *call, operands *f, const ln_integer_matmul_job *job) {
  const ln_convolution *conv = job->convolution;
  const ln_shape *weights = &job->b->shape;
  size_t order[LN_MAX_RANK], depth = weights->dims[1];
  order_filters(weights, conv->groups, order);
  *f = (operands){.batches = conv->groups,
                  .m = conv->pixels,
                  .n = conv->n,
                  .taps = ln_shape_product(weights, 2, weights->rank),
                  .depth = depth,
                  .x = job->a,
                  .w = ln_as_ordered(call, job->b, order),
                  .walk = {3,
                           {1, 1, conv->groups},
                           {{1, (ptrdiff_t)conv->in_channels, (ptrdiff_t)depth},
                            {1, (ptrdiff_t)conv->k, (ptrdiff_t)(conv->n * conv->k)}}}};
  if (is_depthwise(weights, conv->groups)) {
    f->batches = 1;
    f->n = f->depth = conv->groups;
    f->walk.strides[0][2] = f->walk.strides[1][1] = f->walk.strides[1][2] = 0;
  }
  return f->w;
}

// As vectors of 16 bytes, as words or as bytes: the widest that its runs of `depth` start on.
static void bind_operand(ln_dispatch *dispatch, const char *name, const ln_tensor *tensor,
                         const ptrdiff_t *strides, size_t depth) {
  size_t starts = 0;
  ln_gpu_buffer_of(tensor, &starts);
  starts |= depth | (strides[0] != 1);
  for (size_t i = 1; i < LN_WALK_RANK; i++) starts |= (size_t)strides[i];
  unsigned how = starts % 4 ? LN_AS_BITS : starts % 16 ? LN_AS_WORDS : LN_AS_WORDS | LN_VECTORS;
  ln_dispatch_bind_strided(dispatch, name, tensor, how, strides);
}

static void describe_job(ln_dispatch *dispatch, const ln_integer_matmul_job *job,
                         const operands *f) {
  size_t groups = job->convolution ? f->batches : 1;
  const struct {
    const char *name;
    size_t value;
  } sizes[] = {{"batches", f->batches},
               {"m", f->m},
               {"n", f->n},
               {"taps", f->taps},
               {"depth", f->depth},
               {"width", groups * f->n},
               {"batch_rows", groups > 1 ? 0 : f->m},
               {"batch_columns", groups > 1 ? f->n : 0},
               {"x_shift", f->x->type == LN_UINT8 ? 128 : 0},
               {"w_shift", f->w->type == LN_UINT8 ? 128 : 0}};
  for (size_t i = 0; i < LN_COUNT_OF(sizes); i++)
    ln_dispatch_int(dispatch, sizes[i].name, (int64_t)sizes[i].value);
  ln_dispatch_int(dispatch, "y_zero", job->result_zero);
  ln_dispatch_float(dispatch, "factor", job->b_scale ? job->factor : 1);
  ln_dispatch_float(dispatch, "divisor", job->b_scale ? job->divisor : 1);
  ln_dispatch_constant(dispatch, "BYTE_DOTS", ln_tuning.uses_packed_dots);
  ln_dispatch_constant(dispatch, "ODD_GROUPS", groups > 1 && f->n % 4);
  ln_dispatch_walk(dispatch, &f->walk);
  ln_dispatch_bind(dispatch, "y", job->result, f->n % 4 ? LN_WRITE : LN_WRITE | LN_VECTORS);
  bind_operand(dispatch, "x", f->x, f->walk.strides[0], f->depth);
  bind_operand(dispatch, "w", f->w, f->walk.strides[1], f->depth);
  ln_dispatch_numbers(dispatch, "x_zero", job->a_zero, 0);
  ln_dispatch_numbers(dispatch, "w_zero", job->b_zero, 0);
  ln_dispatch_numbers(dispatch, "x_scale", job->a_scale, 1);
  ln_dispatch_numbers(dispatch, "w_scale", job->b_scale, 1);
  if (job->bias) ln_dispatch_bind(dispatch, "bias", job->bias, LN_READ);
}

static uint64_t plan_rows(ln_dispatch *dispatch, const operands *f) {
  enum { INVOCATIONS = 64, MOST_LANES = 32, UNIT = 16, ENOUGH_INVOCATIONS = 32 * 1024 };
  size_t lanes = 4, vec4s = f->batches * f->m * ln_ceil_div(f->n, 4);
  while (lanes < MOST_LANES && lanes * UNIT < f->taps * f->depth &&
         (lanes < 8 || vec4s < ENOUGH_INVOCATIONS / lanes)) {
    lanes *= 2;
  }
  ln_dispatch_int(dispatch, "lanes", (int64_t)lanes);
  return (uint64_t)f->batches * f->m * ln_ceil_div(f->n, INVOCATIONS / lanes * 4);
}

static uint64_t plan_tiles(ln_dispatch *dispatch, const operands *f) {
  // With fewer large tiles than this, much of a GPU would be idle.
  enum { ENOUGH_TILES = 96, LARGE = 64, SMALL = 32, SHORT_SUM = 64 };
  bool is_large = ln_min(f->m, f->n) > SMALL &&
                  f->batches * f->m * f->n >= (size_t)ENOUGH_TILES * LARGE * LARGE;
  size_t tile = is_large ? LARGE : SMALL;
  ln_dispatch_constant(dispatch, "TILE", tile);
  bool splits_k = !is_large && f->taps * f->depth > SHORT_SUM &&
                  ln_tuning.workgroup_bytes >= LN_DEEP_SLAB_BYTES;
  size_t down = ln_ceil_div(f->m, tile), across = ln_ceil_div(f->n, tile);
  ln_dispatch_constant(dispatch, "SPLITS_K", splits_k);
  ln_dispatch_constant(dispatch, "SLICES", splits_k ? 4 : 1);
  ln_dispatch_int(dispatch, "down", (int64_t)down);
  ln_dispatch_int(dispatch, "across", (int64_t)across);
  return (uint64_t)f->batches * down * across;
}

bool ln_gpu_supports_integer_matmul(const ln_integer_matmul_job *job) {
  const ln_convolution *conv = job->convolution;
  const ln_matmul_plan *p = job->matrices;
  return job->a->count && job->b->count &&
         (conv ? conv->window.rank <= LN_GPU_WINDOW_RANK : ln_gpu_can_batch(p)) &&
         ln_gpu_can_bind(
             &(ln_bindings){.written = {job->result},
                            .read = {conv ? job->a : p->a.tensor, conv ? job->b : p->b.tensor,
                                     job->bias, ln_if_bound(job->a_zero), ln_if_bound(job->b_zero),
                                     ln_if_bound(job->a_scale), ln_if_bound(job->b_scale)},
                            .chain = &job->chain,
                            .temporary_bytes = conv ? job->b->count : 0});
}

bool ln_gpu_integer_matmul(ln_call *call, const ln_integer_matmul_job *job) {
  enum { FEW_ROWS = 8, DEPTHWISE_INVOCATIONS = 64 };
  const ln_convolution *conv = job->convolution;

  operands f;
  if (!conv) {
    describe_matrices(&f, job->matrices);
  } else if (!describe_groups(call, &f, job)) {
    return false;
  }
  bool depthwise = conv && is_depthwise(&job->b->shape, conv->groups), few_rows = f.m <= FEW_ROWS;
  bool has_window = depthwise || (conv && !conv->is_pointwise);
  ln_name_kernel(call, depthwise ? "depthwise" : few_rows ? "rows" : "tiles");
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, depthwise  ? "integer_depthwise"
                               : few_rows ? "integer_rows"
                                          : "integer_tiles");
  ln_dispatch_constant(&dispatch, "WINDOW", has_window);
  if (has_window) ln_dispatch_window(&dispatch, &conv->window);
  describe_job(&dispatch, job, &f);
  ln_dispatch_chain(&dispatch, &job->chain);
  ln_dispatch_work(&dispatch, (uint64_t)job->result->count * f.taps * f.depth);
  return ln_dispatch_run(&dispatch,
                         depthwise  ? ln_ceil_div(f.m * ln_ceil_div(f.n, 4), DEPTHWISE_INVOCATIONS)
                         : few_rows ? plan_rows(&dispatch, &f)
                                    : plan_tiles(&dispatch, &f));
}
