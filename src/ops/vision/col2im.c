// Col2Im: adds each window's column back onto the pixels that it covers.
#include <string.h>

#include "ops/window.h"

static bool configure_col2im(ln_config *config, void *window) {
  return ln_window_configure(config, window);
}

// Adds `count` neighbours in x to elements of y that lie `step` apart.
static void add_run(ln_tensor *y, size_t to, size_t step, const ln_tensor *x, size_t from,
                    size_t count) {
  size_t parts = ln_type_in(y->type, LN_COMPLEX) ? 2 : 1;
  bool single = y->type == LN_FLOAT32 || y->type == LN_COMPLEX64, whole = y->type == LN_INT64;
  void *sums = y->data;
  const void *terms = x->data;
  for (size_t part = 0; part < parts; part++) {
    size_t i = to * parts + part, end = (from + count) * parts;
    for (size_t j = from * parts + part; j < end; i += step * parts, j += parts) {
      if (single) {
        ((float *)sums)[i] += ((const float *)terms)[j];
      } else if (whole) {
        ((uint64_t *)sums)[i] += ((const uint64_t *)terms)[j];
      } else {
        ((double *)sums)[i] += ((const double *)terms)[j];
      }
    }
  }
}

// How many windows along an axis have a tap, `offset` into the padded axis for the first, before
// `end`.
static size_t windows_before(const ln_window_axis *axis, size_t offset, size_t end) {
  return offset < end ? ln_min(ln_ceil_div(end - offset, axis->stride), axis->output) : 0;
}

static void scatter_columns(ln_tensor *y, const ln_tensor *x, const ln_window *window) {
  // x counts over the planes, then the taps, then the windows, a row of which is one run.
  size_t rank = window->rank, dims[2 * LN_MAX_RANK], at[2 * LN_MAX_RANK] = {0}, plane = 0;
  for (size_t i = 0; i < rank; i++) {
    dims[i] = window->axes[i].kernel;
    dims[rank + i] = window->axes[i].output;
  }
  const ln_window_axis *last = &window->axes[rank - 1];
  for (size_t from = 0; from < x->count;
       from += last->output, plane += !ln_index_next(at, dims, 2 * rank - 1)) {
    size_t row = plane, i = 0;
    for (; i < rank - 1; i++) {
      const ln_window_axis *axis = &window->axes[i];
      size_t place = at[rank + i] * axis->stride + at[i] * axis->dilation - (size_t)axis->pad;
      if (place >= axis->input) break;
      row = row * axis->input + place;
    }
    if (i < rank - 1) continue;
    size_t offset = at[i] * last->dilation, pad = (size_t)last->pad;
    size_t first = windows_before(last, offset, pad),
           end = windows_before(last, offset, pad + last->input);
    add_run(y, row * last->input + first * last->stride + offset - pad, last->stride, x,
            from + first, end - first);
  }
}

static bool read_image_shape(const ln_tensor *list, const char *name, ln_shape *shape) {
  *shape = (ln_shape){2, {1, 1}};
  for (size_t i = 0; i < list->count; i++) {
    if (!ln_shape_push(shape, ln_int_at(list, i))) return false;
  }
  return ln_expect_rank(list, name, 1, 1);
}

static bool col2im(ln_call *call) {
  ln_tensor *x = call->in[0];
  ln_shape shape, block;
  ln_window window;
  if (!ln_expect_rank(x, "input", 3, 3) || !read_image_shape(call->in[1], "image_shape", &shape) ||
      !ln_expect_count(call->in[2], "block_shape", shape.rank - 2) ||
      !read_image_shape(call->in[2], "block_shape", &block) ||
      !ln_window_resolve(&window, call->params, &shape, &block)) {
    return false;
  }
  ln_shape windows = ln_window_output_shape(&window, 1, 1);
  size_t taps = ln_shape_product(&block, 0, block.rank);
  shape.dims[0] = x->shape.dims[0];
  shape.dims[1] = ln_ceil_div(x->shape.dims[1], taps);
  if (!ln_expect_shape(x, "input",
                       LN_SHAPE(shape.dims[0], shape.dims[1] * taps,
                                ln_shape_product(&windows, 0, windows.rank)))) {
    return false;
  }
  ln_type type = x->type;
  // Sums of int64 wrap to those of any narrower or unsigned type.
  if (!ln_type_in(type, LN_FLOATS | LN_COMPLEX) && !(x = ln_as_type(call, x, LN_INT64)))
    return false;
  ln_tensor *y = ln_output(call, 0, x->type, &shape);
  if (!y) return false;
  memset(y->data, 0, ln_tensor_bytes(y));
  scatter_columns(y, x, &window);
  return y->type == type || ln_output_take(call, 0, ln_tensor_converted(y, type));
}

LN_FAMILY(col2im, LN_OP(Col2Im, 18, LN_LATEST, "Tll", col2im, .flags = LN_WIDEN_HALF_FLOATS,
                        .types = LN_NUMBERS | LN_COMPLEX | LN_TYPE(BOOL),
                        LN_PARAMS(ln_window_attributes, configure_col2im)));
