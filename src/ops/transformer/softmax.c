// Softmax and LogSoftmax.
#include "ops/transformer/softmax.h"

#include <math.h>

static void softmax_f64(const ln_softmax *job) {
  size_t step = job->inner, end = job->length * step;
  for (size_t line = 0; line < job->outer * step; line++) {
    size_t first = line / step * end + line % step;
    const double *x = (const double *)job->x + first;
    double *y = (double *)job->y + first, others = 0;
    size_t top = 0;
    for (size_t i = 0; i < end; i += step) top = x[i] > x[top] ? i : top;
    // The largest score's own 1 would round the others away.
    double largest = x[top];
    for (size_t i = 0; i < end; i += step) others += exp(x[i] - largest) * (i != top);
    for (size_t i = 0; i < end; i += step) {
      y[i] = job->logarithm ? x[i] - largest - log1p(others) : exp(x[i] - largest) / (1 + others);
    }
  }
}

void ln_softmax_of(ln_type type, const ln_softmax *softmax) {
  (type == LN_FLOAT32 ? ln_softmax_f32 : softmax_f64)(softmax);
}

static bool configure_softmax(ln_config *config, void *axis) {
  *(int64_t *)axis = ln_attr_int(config, "axis", config->opset < 13 ? 1 : -1);
  return true;
}

static bool softmax(ln_call *call) {
  ln_tensor *x = call->in[0];
  size_t rank = x->shape.rank, axis;
  if (!ln_resolve_axis(*(int64_t *)call->params, rank, &axis)) return false;
  // Before opset 13 the axis and all after it count as one.
  size_t length = ln_shape_product(&x->shape, axis, call->opset < 13 ? rank : axis + 1);
  bool one_axis = length == x->shape.dims[axis];
  x = one_axis ? ln_as_gapless(call, x) : ln_as_dense(call, x);
  ln_tensor *y = x ? ln_output_in_place(call, 0, x) : NULL;
  if (!y || !y->count) return y != NULL;

  ptrdiff_t strides[LN_MAX_RANK];
  ln_tensor_strides(x, strides);
  size_t inner = one_axis && length > 1 ? (size_t)strides[axis] : 1;
  call->kernel = x->type != LN_FLOAT32 ? NULL : inner == 1 ? "rows" : "columns";
  ln_softmax_of(x->type, &(ln_softmax){x->data, y->data, x->count / length / inner, length, inner,
                                       .logarithm = call->variant});
  return true;
}

#define SOFTMAX(name, logarithm, ...)                                                              \
  LN_OP(name, 1, LN_LATEST, "x", softmax, .variant = (logarithm), .strided = LN_FIRST_INPUT,       \
        .flags = LN_WIDEN_HALVES, LN_PARAMS(int64_t, configure_softmax), .traits = LN_FOLDS,       \
        __VA_ARGS__)

LN_FAMILY(softmax, SOFTMAX(Softmax, false, .id = LN_ID_SOFTMAX), SOFTMAX(LogSoftmax, true));
