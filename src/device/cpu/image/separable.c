// Splits a separable filter over any number of axes into passes of the kernel in kernels/filter.h,
// which takes one axis or two neighbouring ones. float64 takes a plain loop.
#include "device/cpu/image/separable.h"

#include <math.h>

// An item this long is worth a call of its own, which lets threads share a single axis.
enum { LONG_ITEM_BYTES = 256 };

static void filter_float64(const ln_filter *filter, const double *in, double *out) {
  const ln_filter_axis *axis = &filter->columns;
  size_t inner = filter->pixel_bytes / sizeof(double);
  for (size_t image = 0; image < filter->images; image++, in += axis->input * inner) {
    for (size_t o = 0; o < axis->output; o++) {
      const double *weights = axis->weights;
      ln_span span = axis->spans[o];
      for (size_t i = 0; i < inner; i++) {
        double result = filter->kind == LN_FILTER_MAX ? -INFINITY : 0;
        for (size_t tap = 0; tap < span.count; tap++) {
          double x = in[(span.first + tap * axis->step) * inner + i];
          if (filter->kind == LN_FILTER_WEIGHTED) x *= weights[o * axis->width + tap];
          result = filter->kind != LN_FILTER_MAX ? result + x : x > result ? x : result;
        }
        *out++ = filter->kind == LN_FILTER_MEAN ? result / weights[o] : result;
      }
    }
  }
}

static bool needs_float64(ln_type type, ln_filter_kind kind) {
  return kind != LN_FILTER_PICK && (type == LN_FLOAT64 || type == LN_COMPLEX128);
}

// Filters along the one or two axes that lie at places `first` to `last` of `order`, into `y` or,
// if that is NULL, into a temporary.
static ln_tensor *filter_pass(ln_call *call, ln_tensor *x, ln_tensor *y, ln_filter_kind kind,
                              const ln_filter_axis *axes, const size_t *order, size_t first,
                              size_t last) {
  static const ln_filter_axis absent = {.input = 1, .output = 1};
  ln_filter filter = {.kind = kind,
                      .rows = first < last ? axes[order[first]] : absent,
                      .columns = axes[order[last]],
                      .images = 1,
                      .pixel_bytes = ln_type_size(x->type)};
  ln_shape shape = x->shape;
  for (size_t i = 0; i < shape.rank; i++) {
    size_t *dim = &shape.dims[order[i]];
    if (i < first) filter.images *= *dim;
    if (i > last) filter.pixel_bytes *= *dim;
    if (i == first || i == last) *dim = axes[order[i]].output;
  }
  if (!y && !(y = ln_temporary_ordered(call, x->type, &shape, order))) return NULL;
  if (needs_float64(x->type, kind)) {
    filter_float64(&filter, x->data, y->data);
    return y;
  }
  if (first == last && filter.pixel_bytes >= LONG_ITEM_BYTES) {
    filter.rows = filter.columns;
    filter.columns = absent;
  }
  return ln_filter_run(&filter, x->data, y->data) ? y : NULL;
}

ln_tensor *ln_filter_separably(ln_call *call, ln_tensor *x, ln_filter_kind kind,
                               const ln_filter_axis *axes, ln_tensor *result) {
  size_t order[LN_MAX_RANK], rank = x->shape.rank, axes_left = 0;
  if (!(x = ln_as_gapless(call, x))) return NULL;
  ln_tensor_order(x, order);
  for (size_t i = 0; i < rank; i++) axes_left += axes[i].spans != NULL;
  if (result && (result->type != x->type || !ln_tensor_has_order(result, order))) result = NULL;
  bool pairs = !needs_float64(x->type, kind);
  // Passes that shrink go first, so nothing on the way is larger than both input and output.
  for (int growing = 0; growing < 2; growing++) {
    for (size_t first = 0, last; x && first < rank; first = last + 1) {
      const ln_filter_axis *axis = &axes[order[last = first]];
      if (!axis->spans) continue;
      uint64_t input = axis->input, output = axis->output;
      if (pairs && first + 1 < rank && axes[order[first + 1]].spans) {
        axis = &axes[order[++last]];
        input *= axis->input;
        output *= axis->output;
      }
      if ((output > input) != growing) continue;
      axes_left -= last - first + 1;
      x = filter_pass(call, x, axes_left ? NULL : result, kind, axes, order, first, last);
    }
  }
  return x;
}
