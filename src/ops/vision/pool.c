// Pools over windows and over whole images, and MaxUnpool.
#include <math.h>
#include <string.h>

#include "ops/vision/channels.h"
#include "ops/vision/separable.h"
#include "ops/window.h"

typedef enum { MAXIMUM, AVERAGE, LP_NORM } pool_kind;

typedef struct {
  ln_window_attributes window; // has no kernel_shape for a global pool
  bool count_padding, column_major;
  double p;
} pool_params;

static bool configure_norm(ln_config *config, void *params) {
  double p =
      config->opset < 2 ? ln_attr_float(config, "p", 2) : (double)ln_attr_int(config, "p", 2);
  ((pool_params *)params)->p = p;
  return p > 0 || ln_invalid("attribute 'p' must be positive");
}

static bool configure_pool(ln_config *config, void *data) {
  pool_params *params = data;
  params->count_padding = ln_attr_int(config, "count_include_pad", 0) != 0;
  params->column_major = ln_attr_size(config, "storage_order", 0, 0, 1);
  return ln_window_configure(config, &params->window) && configure_norm(config, params) &&
         (params->window.kernel_shape || ln_invalid("attribute 'kernel_shape' is missing"));
}

// The taps of the window that starts at `start` which lie in [0, end).
static ln_span clip_window(const ln_window_axis *axis, ptrdiff_t start, ptrdiff_t end) {
  size_t skipped = start < 0 ? ln_ceil_div((size_t)-start, axis->dilation) : 0;
  size_t reached = start < end ? ln_ceil_div((size_t)(end - start), axis->dilation) : 0;
  reached = ln_min(reached, axis->kernel);
  if (reached <= skipped) return (ln_span){0, 0};
  return (ln_span){(uint32_t)(start + (ptrdiff_t)(skipped * axis->dilation)),
                   (uint32_t)(reached - skipped)};
}

// Lists the inputs of each window along one axis, and what its sum is divided by.
static bool plan_axis(ln_call *call, const ln_window_axis *axis, ln_filter_axis *plan) {
  const pool_params *params = call->params;
  ln_span *spans = ln_scratch(call, axis->output, sizeof *spans);
  double *divisors = ln_scratch(call, axis->output, sizeof *divisors);
  if (!spans || !divisors) return false;
  for (size_t o = 0; o < axis->output; o++) {
    ptrdiff_t start = (ptrdiff_t)(o * axis->stride), input = (ptrdiff_t)axis->input;
    ln_span counted = spans[o] = clip_window(axis, start - axis->pad, input);
    // With ceil_mode a window may reach past the padding. PyTorch leaves that part out. It has no
    // dilated averages, and for those ONNX's test cases count the whole window.
    if (params->count_padding) {
      counted = axis->dilation > 1 ? (ln_span){0, (uint32_t)axis->kernel}
                                   : clip_window(axis, start, axis->pad + input + axis->pad_end);
    }
    uint32_t divisor = call->variant == AVERAGE && counted.count ? counted.count : 1;
    if (call->variant == AVERAGE && call->in[0]->type == LN_FLOAT32) {
      ((float *)divisors)[o] = (float)divisor;
    } else {
      divisors[o] = divisor;
    }
  }
  *plan = (ln_filter_axis){axis->input, axis->output, axis->dilation, spans, divisors, 1};
  return true;
}

// A float64 copy of |x| to the given power.
static ln_tensor *magnitude_power(ln_call *call, ln_tensor *x, double power) {
  if (!x || !(x = ln_as_type(call, x, LN_FLOAT64))) return NULL;
  ln_tensor *y = ln_temporary(call, LN_FLOAT64, &x->shape);
  for (size_t i = 0; y && i < y->count; i++) {
    double size = fabs(((const double *)x->data)[i]);
    ((double *)y->data)[i] = power == 2     ? size * size
                             : power == 0.5 ? sqrt(size)
                                            : pow(size, power);
  }
  return y;
}

// Where in its plane the first element that equals `largest` lies, or else the first of all.
static size_t find_in_window(const ln_tensor *x, size_t plane_start, const ln_filter_axis *axes,
                             const size_t *position, double largest, bool column_major) {
  size_t rank = x->shape.rank, tap[LN_MAX_RANK] = {0}, taps[LN_MAX_RANK], first = SIZE_MAX;
  for (size_t i = 2; i < rank; i++) {
    if (!(taps[i] = axes[i].spans[position[i]].count)) return SIZE_MAX;
  }
  do {
    size_t offset = 0, reversed = 0, stride = 1;
    for (size_t i = 2; i < rank; stride *= axes[i++].input) {
      size_t at = axes[i].spans[position[i]].first + tap[i] * axes[i].step;
      offset = offset * axes[i].input + at;
      reversed += at * stride;
    }
    size_t index = column_major ? reversed : offset;
    if (ln_float_at(x, plane_start + offset) == largest) return index;
    if (first == SIZE_MAX) first = index;
  } while (ln_index_next(tap + 2, taps + 2, rank - 2));
  return first;
}

static bool output_indices(ln_call *call, ln_tensor *y, const ln_filter_axis *axes) {
  ln_type type = y->type == LN_FLOAT64 ? LN_FLOAT64 : LN_FLOAT32;
  ln_tensor *x = ln_as_type(call, call->in[0], type);
  ln_tensor *indices = ln_output(call, 1, LN_INT64, &y->shape);
  if (!x || !indices || !(y = ln_as_type(call, y, type))) return false;
  size_t position[LN_MAX_RANK] = {0}, rank = x->shape.rank;
  size_t pixels = ln_shape_product(&x->shape, 2, rank);
  for (size_t i = 0; i < y->count; i++, ln_index_next(position, y->shape.dims, rank)) {
    size_t start = (position[0] * x->shape.dims[1] + position[1]) * pixels;
    size_t found = find_in_window(x, start, axes, position, ln_float_at(y, i),
                                  ((const pool_params *)call->params)->column_major);
    ((int64_t *)indices->data)[i] = found == SIZE_MAX ? -1 : (int64_t)(start + found);
  }
  return true;
}

static ln_filter_kind filter_kind(pool_kind kind, ln_type type) {
  if (kind != MAXIMUM) return LN_FILTER_MEAN;
  if (type == LN_INT8) return LN_FILTER_MAX_INT8;
  return type == LN_UINT8 ? LN_FILTER_MAX_UINT8 : LN_FILTER_MAX;
}

static bool pool_window(ln_call *call, const ln_window *window) {
  const pool_params *params = call->params;
  ln_tensor *x = call->in[0];
  ln_shape shape = ln_window_output_shape(window, x->shape.dims[0], x->shape.dims[1]);
  size_t count = ln_shape_product(&shape, 0, shape.rank);
  if (!count || count > LN_MAX_ELEMENTS) {
    return ln_output(call, 0, x->type, &shape) && ln_output(call, 1, LN_INT64, &shape);
  }
  if (!x->count) return ln_reject("the input %s has nothing to pool", LN_SHOW(&x->shape));
  ln_filter_axis axes[LN_MAX_RANK] = {0};
  for (size_t i = 0; i < window->rank; i++) {
    const ln_window_axis *axis = &window->axes[i];
    bool unchanged = axis->kernel == 1 && axis->stride == 1 && axis->output == axis->input;
    if ((!unchanged || ln_wants(call, 1)) && !plan_axis(call, axis, &axes[i + 2])) return false;
  }
  if (call->variant == LP_NORM && !(x = magnitude_power(call, x, params->p))) return false;
  call->kernel = "separable";
  ln_tensor *y = ln_filter_separably(call, x, filter_kind((pool_kind)call->variant, x->type), axes);
  if (call->variant == LP_NORM && (y = magnitude_power(call, y, 1 / params->p))) {
    y = ln_as_type(call, y, call->in[0]->type);
  }
  return ln_output_share(call, 0, y) && (!ln_wants(call, 1) || output_indices(call, y, axes));
}

static bool global_pool(ln_call *call) {
  ln_tensor *x = call->in[0];
  if (!ln_expect_rank(x, "X", 2, LN_MAX_RANK)) return false;
  if (call->variant == AVERAGE) {
    call->kernel = "moments";
    return (x = ln_as_image(call, x)) &&
           ln_output_share(call, 0, ln_channel_moments(call, x, NULL));
  }
  ln_window window = {.rank = x->shape.rank - 2};
  for (size_t i = 0; i < window.rank; i++) {
    size_t dim = x->shape.dims[i + 2];
    window.axes[i] = (ln_window_axis){dim, .output = 1, .kernel = dim, .stride = 1, .dilation = 1};
  }
  return pool_window(call, &window);
}

static bool pool(ln_call *call) {
  const pool_params *params = call->params;
  ln_window window;
  return ln_window_resolve(&window, &params->window, &call->in[0]->shape, NULL) &&
         pool_window(call, &window);
}

// Whether each index, counted in `shape`, lies in the window that its element was pooled from.
static bool lie_in_windows(const ln_tensor *indices, const ln_window *window,
                           const ln_shape *shape) {
  for (size_t i = 0; i < indices->count; i++) {
    uint64_t index = (uint64_t)ln_int_at(indices, i), pooled = i;
    for (size_t at = window->rank; at--;) {
      const ln_window_axis *axis = &window->axes[at];
      size_t dim = shape->dims[at + 2];
      if (!dim ||
          index % dim + (uint64_t)axis->pad - pooled % axis->input * axis->stride >= axis->kernel) {
        return false;
      }
      index /= dim;
      pooled /= axis->input;
    }
    if (index != pooled) return false;
  }
  return true;
}

// MaxPool counts indices in its input, whose shape output_shape restates. ONNX's reference counts
// them in the shape that the attributes imply, and pads the result. Pooling must undo unpooling, so
// the second reading is taken only where it alone puts the elements in their own windows.
static bool counts_in_implied(const ln_tensor *indices, const ln_window *window,
                              const ln_shape *implied, const ln_shape *stated) {
  for (size_t i = 0; i < implied->rank; i++) {
    if (implied->dims[i] > stated->dims[i]) return false;
  }
  return !lie_in_windows(indices, window, stated) && lie_in_windows(indices, window, implied);
}

static size_t recount(size_t index, const ln_shape *from, const ln_shape *to) {
  size_t offset = 0, stride = 1;
  for (size_t at = from->rank; at--; index /= from->dims[at], stride *= to->dims[at]) {
    offset += index % from->dims[at] * stride;
  }
  return offset;
}

static bool max_unpool(ln_call *call) {
  const ln_tensor *x = call->in[0], *indices = call->in[1], *stated = call->in[2];
  ln_window window;
  if (!ln_window_read(&window, &((const pool_params *)call->params)->window, &x->shape, NULL) ||
      !ln_expect_shape(indices, "I", &x->shape) ||
      !ln_expect_count(stated, "output_shape", x->shape.rank)) {
    return false;
  }
  ln_shape implied = {2, {x->shape.dims[0], x->shape.dims[1]}};
  for (size_t i = 0; i < window.rank; i++) {
    const ln_window_axis *axis = &window.axes[i];
    int64_t reach = ((int64_t)axis->input - 1) * (int64_t)axis->stride + (int64_t)axis->kernel;
    int64_t dim = reach - axis->pad - axis->pad_end;
    if (!ln_shape_push(&implied, stated && dim < 0 ? 0 : dim)) return false;
  }
  ln_shape shape = implied;
  if (stated && !ln_read_shape(stated, "output_shape", &shape)) return false;
  ln_tensor *y = ln_output(call, 0, x->type, &shape);
  if (!y) return false;
  bool recounts = stated && counts_in_implied(indices, &window, &implied, &shape);
  size_t size = ln_type_size(x->type);
  memset(y->data, 0, ln_tensor_bytes(y));
  for (size_t i = 0; i < x->count; i++) {
    int64_t index = ln_int_at(indices, i);
    if ((uint64_t)index >= y->count) {
      return ln_reject("index %lld is out of range for %s", (long long)index, LN_SHOW(&shape));
    }
    size_t offset = recounts ? recount((size_t)index, &implied, &shape) : (size_t)index;
    memcpy((char *)y->data + offset * size, (const char *)x->data + i * size, size);
  }
  return true;
}

#define POOL(name, function, kind, configure, ...)                                                 \
  LN_OP(name, 1, LN_LATEST, "T", function, .variant = (kind), .flags = LN_WIDEN_HALVES,            \
        .strided = LN_FIRST_INPUT, LN_PARAMS(pool_params, configure), __VA_ARGS__)

LN_FAMILY(pool,
          POOL(MaxPool, pool, MAXIMUM, configure_pool, .types = LN_FLOATS | LN_BYTES, .outputs = 2,
               .traits = LN_CHOOSES),
          POOL(AveragePool, pool, AVERAGE, configure_pool, .types = LN_FLOATS),
          POOL(LpPool, pool, LP_NORM, configure_pool, .types = LN_FLOATS),
          POOL(GlobalMaxPool, global_pool, MAXIMUM, configure_norm, .types = LN_FLOATS),
          POOL(GlobalAveragePool, global_pool, AVERAGE, configure_norm, .types = LN_FLOATS),
          POOL(GlobalLpPool, global_pool, LP_NORM, configure_norm, .types = LN_FLOATS),
          LN_OP(MaxUnpool, 9, LN_LATEST, "xl|l", max_unpool, .flags = LN_MOVES,
                LN_PARAMS(pool_params, configure_pool)));
