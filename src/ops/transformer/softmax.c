// Softmax and LogSoftmax, as one softmax job.
#include "device/jobs/reduce.h"
#include "ops/op.h"

static bool configure_softmax(ln_config *config, void *axis) {
  *(int64_t *)axis = ln_attr_int(config, "axis", config->opset < 13 ? 1 : -1);
  return true;
}

static bool softmax(ln_call *call) {
  ln_tensor *x = call->in[0];
  size_t rank = x->shape.rank, axis;
  if (!ln_resolve_axis(*(int64_t *)call->params, rank, &axis)) return false;
  // Before opset 13 the axis and all after it count as one.
  ln_softmax_job job = {.x = x,
                        .first_axis = axis,
                        .end_axis = call->opset < 13 ? rank : axis + 1,
                        .logarithm = call->variant};
  return ln_output_share(call, 0, ln_apply_softmax(call, &job));
}

#define SOFTMAX(name, logarithm, ...)                                                              \
  LN_OP(name, 1, LN_LATEST, "x", softmax, .variant = (logarithm), .strided = LN_FIRST_INPUT,       \
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, LN_PARAMS(int64_t, configure_softmax),   \
        .traits = LN_FOLDS, __VA_ARGS__)

LN_FAMILY(softmax, SOFTMAX(Softmax, false, .id = LN_ID_SOFTMAX), SOFTMAX(LogSoftmax, true));
