// Pools, resampling and grid sampling on the GPU. The first two are one shader, which filters along
// up to three axes in a pass; more axes, or a very large window, take more passes.
#include "device/jobs/image.h"

#include <string.h>

#include "device/gpu/window.h"

enum { WORKGROUP_SIZE = 256, FIRST_OTHER_AXIS = 1 + LN_GPU_WINDOW_RANK };

typedef enum {
  MAXIMUM = LN_POOL_MAX,
  MEAN = LN_POOL_MEAN,
  NORM = LN_POOL_NORM,
  WEIGHTED,
  PICK
} kind;

typedef struct {
  kind kind;
  bool counts_padding;
  float number;           // a norm's power, or what lies outside
  const ln_tensor *table; // of spans and weights
  // One for each axis of the tensor, until it has been filtered. The others have no input.
  ln_window_axis axes[LN_MAX_RANK];
} filter;

// Takes the axes of the next pass out of the filter, and says which of the tensor's each is.
// Returns the most taps that an output has.
static uint64_t take_axes(filter *filter, const size_t *order, size_t rank, ln_window *window,
                          size_t *taken) {
  // Beyond this, another pass is quicker than the few workgroups that would sum them.
  enum { MOST_TAPS = 4096 };
  uint64_t taps = 1;
  window->rank = LN_GPU_WINDOW_RANK;
  for (size_t slot = 0; slot < LN_GPU_WINDOW_RANK; slot++) {
    ln_window_axis *to = &window->axes[LN_GPU_WINDOW_RANK - 1 - slot];
    *to = (ln_window_axis){.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    taken[slot] = SIZE_MAX;
    while (rank && !filter->axes[order[rank - 1]].input) rank--;
    if (!rank) continue;
    ln_window_axis *axis = &filter->axes[order[rank - 1]];
    uint64_t more = taps * ln_min(axis->kernel, axis->input);
    if (taps > 1 && more > MOST_TAPS) continue;
    taps = more;
    taken[slot] = order[rank - 1];
    *to = *axis;
    axis->input = 0;
  }
  return taps;
}

static bool has_axes(const filter *filter) {
  for (size_t i = 0; i < LN_MAX_RANK; i++) {
    if (filter->axes[i].input) return true;
  }
  return false;
}

// A pass walks the result's innermost axis unless that is filtered, then the three that are, and
// then the others.
static void plan_walk(ln_walk *walk, const ln_tensor *y, const ln_tensor *x, const size_t *order,
                      const size_t *taken) {
  size_t rank = x->shape.rank;
  ptrdiff_t strides[2][LN_MAX_RANK];
  ln_tensor_broadcast_strides(y, rank, strides[0]);
  ln_tensor_broadcast_strides(x, rank, strides[1]);
  *walk = (ln_walk){FIRST_OTHER_AXIS, {1, 1, 1, 1}};
  bool is_innermost = true;
  for (size_t d = rank; d--;) {
    size_t axis = order[d], at = 1;
    if (x->shape.dims[axis] == 1 && y->shape.dims[axis] == 1) continue;
    while (at < FIRST_OTHER_AXIS && taken[at - 1] != axis) at++;
    if (at == FIRST_OTHER_AXIS) at = is_innermost ? 0 : walk->rank++;

    is_innermost = false;
    walk->dims[at] = y->shape.dims[axis];
    for (size_t i = 0; i < 2; i++) walk->strides[i][at] = strides[i][axis];
  }
  walk->quads = y->count / walk->dims[0] * ln_ceil_div(walk->dims[0], 4);
}

static ln_tensor *filter_pass(ln_call *call, filter *filter, const ln_tensor *x,
                              const size_t *order, ln_tensor *result) {
  static const char *const kinds[] = {"MAXIMUM", "MEAN", "NORM", "WEIGHTED", "PICK"};
  size_t taken[LN_GPU_WINDOW_RANK];
  ln_shape shape = x->shape;
  ln_window window;
  uint64_t taps = take_axes(filter, order, shape.rank, &window, taken);
  for (size_t slot = 0; slot < LN_GPU_WINDOW_RANK; slot++) {
    if (taken[slot] != SIZE_MAX) shape.dims[taken[slot]] = filter->axes[taken[slot]].output;
  }
  ln_type type = filter->kind == PICK ? result->type : LN_FLOAT32;
  ln_tensor *y = has_axes(filter) ? ln_temporary_ordered(call, type, &shape, order) : result;
  if (!y) return NULL;
  ln_walk walk;
  plan_walk(&walk, y, x, order, taken);

  bool is_single = walk.dims[0] == 1;
  size_t sharers = ln_sharers(walk.quads, taps, is_single ? WORKGROUP_SIZE : WORKGROUP_SIZE / 4);
  unsigned how = filter->kind == PICK && type != LN_FLOAT32 ? LN_AS_BITS : 0;
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "filter");
  ln_dispatch_constant(&dispatch, kinds[filter->kind], true);
  ln_dispatch_constant(&dispatch, "SINGLE", is_single);
  ln_dispatch_constant(&dispatch, "SHARED", sharers > 1);
  bool is_dilated = false;
  for (size_t i = 0; i < LN_GPU_WINDOW_RANK; i++) is_dilated |= window.axes[i].dilation > 1;
  ln_dispatch_constant(&dispatch, "DILATED", is_dilated);
  ln_dispatch_work(&dispatch, y->count * taps);
  ln_dispatch_int(&dispatch, "sharers", (int64_t)sharers);
  ln_dispatch_int(&dispatch, "counts_padding", filter->counts_padding);
  ln_dispatch_float(&dispatch, "number", filter->number);
  ln_dispatch_window(&dispatch, &window);
  ln_dispatch_walk(&dispatch, &walk);
  ln_dispatch_bind_strided(&dispatch, "y", y, how | ln_walk_writes(&walk), walk.strides[0]);
  ln_dispatch_bind_strided(&dispatch, "x", x, how | LN_VECTORS, walk.strides[1]);
  if (filter->table) ln_dispatch_bind(&dispatch, "table", filter->table, LN_READ);
  return ln_dispatch_run(&dispatch, ln_ceil_div(walk.quads, WORKGROUP_SIZE / sharers)) ? y : NULL;
}

// Between passes, each axis has the length of the input's or of the result's. Besides the axes that
// it filters and the innermost one, a pass can walk four.
static bool can_filter(filter *filter, const ln_tensor *x, const ln_tensor *y,
                       uint64_t table_bytes) {
  size_t order[LN_MAX_RANK], rank = x->shape.rank,
                             bytes = ln_max(ln_type_size(x->type), sizeof(float));
  uint32_t long_axes = 0, innermost = 0;
  ln_tensor_order(x, order);
  for (size_t i = 0; i < rank; i++) {
    size_t dim = ln_max(x->shape.dims[order[i]], y->shape.dims[order[i]]);
    bytes = ln_size_mul(bytes, dim);
    if (dim > 1) long_axes |= innermost = 1U << order[i];
  }
  do {
    ln_window window;
    size_t taken[LN_GPU_WINDOW_RANK];
    take_axes(filter, order, rank, &window, taken);
    uint32_t others = long_axes & ~innermost;
    for (size_t i = 0; i < LN_GPU_WINDOW_RANK && taken[i] != SIZE_MAX; i++)
      others &= ~(1U << taken[i]);
    if (__builtin_popcount(others) > LN_WALK_RANK - FIRST_OTHER_AXIS) return false;
  } while (has_axes(filter));
  return x->count &&
         ln_gpu_can_bind(&(ln_bindings){.written = {y},
                                        .read = {x},
                                        .temporary_bytes = ln_larger(bytes, table_bytes),
                                        .as_bits = filter->kind == PICK});
}

static bool run_filter(ln_call *call, filter *filter, const ln_tensor *x, ln_tensor *result) {
  size_t order[LN_MAX_RANK];
  ln_tensor_order(x, order);
  ln_name_kernel(call, "filter");
  do {
    x = filter_pass(call, filter, x, order, result);
  } while (x && has_axes(filter));
  return x;
}

static filter pool_filter(const ln_pool_job *job) {
  filter filter = {
      .kind = (kind)job->kind, .counts_padding = job->counts_padding, .number = (float)job->p};
  memcpy(filter.axes + 2, job->window->axes, job->window->rank * sizeof *filter.axes);
  return filter;
}

bool ln_gpu_supports_pool(const ln_pool_job *job) {
  filter filter = pool_filter(job);
  return !job->indices && can_filter(&filter, job->x, job->result, 0);
}

bool ln_gpu_pool(ln_call *call, const ln_pool_job *job) {
  filter filter = pool_filter(job);
  return run_filter(call, &filter, job->x, job->result);
}

// Returns the words of the filter's table. That has a row for each output along each axis: its
// span, and `kernel` weights. An axis's `pad` is where its rows start. The first row is that of the
// axes that a pass lacks.
static size_t describe_resampling(filter *resampling, const ln_resample_job *job) {
  enum { SPAN_WORDS = 2 };
  *resampling = (filter){.kind = job->interpolates ? WEIGHTED : PICK,
                         .number = job->outside ? *job->outside : 0};
  size_t words = SPAN_WORDS + 1;
  for (size_t i = 0; i < job->x->shape.rank; i++) {
    const ln_filter_axis *axis = &job->axes[i];
    resampling->axes[i] = (ln_window_axis){.input = axis->input,
                                           .output = axis->output,
                                           .kernel = axis->width,
                                           .stride = 1,
                                           .dilation = 1,
                                           .pad = (ptrdiff_t)words};
    words = ln_size_add(words, ln_size_mul(axis->output, SPAN_WORDS + axis->width));
  }
  return words;
}

bool ln_gpu_supports_resample(const ln_resample_job *job) {
  ln_type type = job->x->type;
  if (type != LN_FLOAT32 && (job->outside || (job->interpolates && !ln_type_in(type, LN_BYTES))))
    return false;
  filter filter;
  uint64_t words = describe_resampling(&filter, job);
  return can_filter(&filter, job->x, job->result, words * sizeof(uint32_t));
}

bool ln_gpu_resample(ln_call *call, const ln_resample_job *job) {
  filter filter;
  size_t words = describe_resampling(&filter, job), rank = job->x->shape.rank;
  if (!(filter.table = ln_hold(call, ln_tensor_new(LN_UINT32, LN_SHAPE(words))))) return false;
  struct row {
    ln_span span;
    float weights[];
  } *row = filter.table->data;
  row->span = (ln_span){.first = 0, .count = 1};
  row->weights[0] = 1;
  row = (struct row *)(row->weights + 1);
  for (const ln_filter_axis *axis = job->axes; axis < job->axes + rank; axis++) {
    const double *weights = axis->weights;
    for (size_t o = 0; o < axis->output; o++, row = (struct row *)(row->weights + axis->width)) {
      row->span = axis->spans[o];
      for (size_t i = 0; i < axis->width; i++) row->weights[i] = (float)*weights++;
    }
  }
  return run_filter(call, &filter, job->x, job->result);
}

bool ln_gpu_supports_grid_sample(const ln_grid_sample_job *job) {
  const ln_tensor *x = job->x;
  return x->type == LN_FLOAT32 && x->count && x->shape.rank <= 2 + LN_GPU_WINDOW_RANK &&
         ln_gpu_can_bind(&(ln_bindings){.written = {job->result}, .read = {x, job->grid}});
}

bool ln_gpu_grid_sample(ln_call *call, const ln_grid_sample_job *job) {
  const ln_tensor *x = job->x;
  const ln_tensor *y = job->result;
  size_t channels = x->shape.dims[1];
  ln_window window = {x->shape.rank - 2};
  for (size_t i = 0; i < window.rank; i++) window.axes[i].input = x->shape.dims[i + 2];
  size_t points = y->count / channels, quads = points * ln_ceil_div(channels, 4);
  ln_name_kernel(call, "sample");
  ln_dispatch dispatch;
  ln_dispatch_begin(&dispatch, "sample");
  ln_dispatch_constant(&dispatch, "RANK", window.rank);
  ln_dispatch_constant(&dispatch, "TAPS", 1U << job->how.mode);
  ln_dispatch_int(&dispatch, "outside", job->how.outside);
  ln_dispatch_int(&dispatch, "align_corners", job->how.align_corners);
  ln_dispatch_int(&dispatch, "channels", (int64_t)channels);
  ln_dispatch_int(&dispatch, "points", (int64_t)(points / x->shape.dims[0]));
  ln_dispatch_int(&dispatch, "quads", (int64_t)quads);
  ln_dispatch_window(&dispatch, &window);
  ln_dispatch_bind(&dispatch, "y", y, channels % 4 ? LN_WRITE : LN_WRITE | LN_VECTORS);
  ln_dispatch_bind_image(&dispatch, "x", x);
  ln_dispatch_bind(&dispatch, "grid", job->grid, LN_READ);
  return ln_dispatch_run(&dispatch, ln_ceil_div(quads, WORKGROUP_SIZE));
}
