// MaxPool, AveragePool, LpPool and their global forms, each as one pool job, and MaxUnpool, which
// writes each value back to the index that MaxPool gave.
#include <string.h>

#include "device/jobs/image.h"
#include "ops/window.h"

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

static bool pool_window(ln_call *call, const ln_window *window, bool is_global) {
  const pool_params *params = call->params;
  ln_tensor *x = call->in[0];
  ln_pool_job job = {.kind = (ln_pool_kind)call->variant,
                     .x = x,
                     .window = window,
                     .is_global = is_global,
                     .counts_padding = params->count_padding,
                     .p = params->p,
                     .column_major = params->column_major};
  ln_shape shape = ln_window_output_shape(window, x->shape.dims[0], x->shape.dims[1]);
  job.result =
      is_global ? ln_temporary(call, x->type, &shape) : ln_temporary_like(call, x, x->type, &shape);
  if (!ln_output_share(call, 0, job.result)) return false;
  if (ln_wants(call, 1) && !(job.indices = ln_output(call, 1, LN_INT64, &shape))) return false;
  if (!job.result->count) return true;
  // The mean of no pixels is NaN, as 0 / 0 is.
  if (!x->count && !(is_global && job.kind == LN_POOL_MEAN))
    return ln_reject("the input %s has nothing to pool", LN_SHOW(&x->shape));
  return ln_run_pool(call, &job);
}

static bool global_pool(ln_call *call) {
  const ln_tensor *x = call->in[0];
  if (!ln_expect_rank(x, "X", 2, LN_MAX_RANK)) return false;
  ln_window window;
  window.rank = x->shape.rank - 2;
  for (size_t i = 0; i < window.rank; i++) {
    size_t dim = x->shape.dims[i + 2];
    window.axes[i] = (ln_window_axis){dim, .output = 1, .kernel = dim, .stride = 1, .dilation = 1};
  }
  return pool_window(call, &window, true);
}

static bool pool(ln_call *call) {
  const pool_params *params = call->params;
  ln_window window;
  return ln_window_resolve(&window, &params->window, &call->in[0]->shape, NULL) &&
         pool_window(call, &window, false);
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
  LN_OP(name, 1, LN_LATEST, "T", function, .variant = (kind),                                      \
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT,               \
        LN_PARAMS(pool_params, configure), __VA_ARGS__)

LN_FAMILY(pool,
          POOL(MaxPool, pool, LN_POOL_MAX, configure_pool, .types = LN_FLOATS | LN_BYTES,
               .outputs = 2, .traits = LN_CHOOSES),
          POOL(AveragePool, pool, LN_POOL_MEAN, configure_pool, .types = LN_FLOATS),
          POOL(LpPool, pool, LN_POOL_NORM, configure_pool, .types = LN_FLOATS),
          POOL(GlobalMaxPool, global_pool, LN_POOL_MAX, configure_norm, .types = LN_FLOATS),
          POOL(GlobalAveragePool, global_pool, LN_POOL_MEAN, configure_norm, .types = LN_FLOATS),
          POOL(GlobalLpPool, global_pool, LN_POOL_NORM, configure_norm, .types = LN_FLOATS),
          LN_OP(MaxUnpool, 9, LN_LATEST, "xl|l", max_unpool, .flags = LN_MOVES,
                LN_PARAMS(pool_params, configure_pool)));
