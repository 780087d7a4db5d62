// The Reduce operators, ArgMax, ArgMin and Hardmax, each as one reduce job. The input is read in
// its own order in memory, which the output keeps.
#include <string.h>

#include "device/jobs/reduce.h"
#include "ops/op.h"

typedef struct {
  int64_t axis;
  bool keep_dims, none_means_none, last;
} reduce_params;

static bool configure(ln_config *config, void *params) {
  *(reduce_params *)params = (reduce_params){
      .axis = ln_attr_int(config, "axis", 0),
      .keep_dims = ln_attr_int(config, "keepdims", 1),
      .none_means_none = ln_attr_int(config, "noop_with_empty_axes", 0),
      .last = ln_attr_int(config, "select_last_index", 0),
  };
  return true;
}

// A row's variant is its kind of reduction, and what it gives.
enum { GIVES_SHIFT = 3, FOLD_BITS = (1 << GIVES_SHIFT) - 1 };

static bool reduce_to_output(ln_call *call, ln_reduce_job *job, bool keep_dims) {
  const ln_shape *given = &job->x->shape;
  size_t order[LN_MAX_RANK], kept_order[LN_MAX_RANK];
  ln_tensor_order(job->x, order);
  uint32_t dropped = keep_dims ? 0 : job->axes;
  ln_shape shape;
  shape.rank = 0;
  for (size_t i = 0, kept = 0; i < given->rank; i++) {
    if (!(dropped >> i & 1)) shape.dims[shape.rank++] = job->axes >> i & 1 ? 1 : given->dims[i];
    if (dropped >> order[i] & 1) continue;
    kept_order[kept++] = order[i] - (size_t)__builtin_popcount(dropped & ((1U << order[i]) - 1));
  }
  bool locates = job->gives >= LN_FIRST_POSITION;
  ln_type type = locates ? LN_INT64 : job->x->type;
  job->result =
      ln_output_take(call, 0, ln_tensor_new_on(call->workspace.device, type, &shape, kept_order));
  if (!job->result || !job->result->count) return job->result;
  if (locates && !job->x->count)
    return ln_reject("axis %zu of %s is empty", (size_t)__builtin_ctz(job->axes), LN_SHOW(given));
  return ln_run_reduce(call, job);
}

static bool reduce(ln_call *call) {
  const reduce_params *params = call->params;
  size_t listed[LN_MAX_RANK], count;
  if (!ln_read_axes(call->in[1], call->in[0]->shape.rank, listed, &count)) return false;
  ln_reduce_job job = {.x = call->in[0],
                       .axes = count || params->none_means_none ? 0 : UINT32_MAX,
                       .reduction = call->variant & FOLD_BITS,
                       .gives = call->variant >> GIVES_SHIFT};
  while (count--) job.axes |= 1U << listed[count];
  return reduce_to_output(call, &job, params->keep_dims);
}

static bool arg_extreme(ln_call *call) {
  const reduce_params *params = call->params;
  size_t axis;
  if (!ln_resolve_axis(params->axis, call->in[0]->shape.rank, &axis)) return false;
  ln_reduce_job job = {.x = call->in[0],
                       .axes = 1U << axis,
                       .reduction = call->variant,
                       .gives = params->last ? LN_LAST_POSITION : LN_FIRST_POSITION};
  return reduce_to_output(call, &job, params->keep_dims);
}

static bool configure_hardmax(ln_config *config, void *axis) {
  *(int64_t *)axis = ln_attr_int(config, "axis", config->opset < 13 ? 1 : -1);
  return true;
}

static bool hardmax(ln_call *call) {
  ln_tensor *input = call->in[0];
  const ln_shape *shape = &input->shape;
  size_t axis;
  if (!ln_resolve_axis(*(int64_t *)call->params, shape->rank, &axis)) return false;
  if (!input->count) return ln_output_share(call, 0, input);
  // Before opset 13, all the axes from this one on count as one.
  ln_lines lines = ln_lines_of(shape, axis, call->opset < 13 ? shape->rank : axis + 1);
  ln_tensor *view = ln_hold(
      call, ln_tensor_view(input, LN_SHAPE(lines.outer, lines.length, lines.inner), NULL, 0));
  ln_reduce_job job = {
      .x = view, .axes = 1U << 1, .reduction = LN_REDUCE_MAX, .gives = LN_FIRST_POSITION};
  if (!view || !reduce_to_output(call, &job, false)) return false;
  const ln_tensor *found = ln_hold(call, ln_tensor_retain(call->out[0]));
  ln_tensor *marks = found ? ln_temporary(call, LN_BOOL, shape) : NULL;
  if (!marks) return false;
  const int64_t *positions = found->data;
  uint8_t *mark = memset(marks->data, 0, marks->count);
  for (size_t line = 0; line < found->count; line++)
    mark[ln_line_start(lines, line) + (size_t)positions[line] * lines.inner] = 1;
  return ln_output_take(call, 0, ln_tensor_converted(marks, input->type));
}

#define OVER(allowed, fold, gives)                                                                 \
  .types = (allowed), .variant = LN_REDUCE_##fold | LN_##gives << GIVES_SHIFT, .traits = LN_FOLDS, \
  .strided = LN_FIRST_INPUT, .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,                     \
  .on_host = LN_INPUT(1), LN_PARAMS(reduce_params, configure)
#define REDUCE(fold, gives) OVER(LN_NUMBERS, fold, gives), .promoted = "axes"
#define EXTREME(fold) OVER(LN_NUMBERS | LN_TYPE(BOOL), fold, TOTAL), .promoted = "axes"

// clang-format off
LN_FAMILY(reductions,
  LN_OP(ReduceSum, 1, LN_LATEST, "T|l", reduce, REDUCE(SUM, TOTAL)),
  LN_OP(ReduceMean, 1, LN_LATEST, "T|l", reduce, REDUCE(SUM, AVERAGE), .id = LN_ID_REDUCE_MEAN),
  LN_OP(ReduceLogSum, 1, LN_LATEST, "T|l", reduce, REDUCE(SUM, LOGARITHM)),
  LN_OP(ReduceSumSquare, 1, LN_LATEST, "T|l", reduce, REDUCE(SQUARES, TOTAL)),
  LN_OP(ReduceL1, 1, LN_LATEST, "T|l", reduce, REDUCE(MAGNITUDES, TOTAL)),
  LN_OP(ReduceL2, 1, LN_LATEST, "T|l", reduce, REDUCE(SQUARES, ROOT)),
  LN_OP(ReduceProd, 1, LN_LATEST, "T|l", reduce, REDUCE(PRODUCT, TOTAL)),
  LN_OP(ReduceLogSumExp, 1, LN_LATEST, "T|l", reduce, REDUCE(LOG_SUM_EXP, TOTAL)),
  LN_OP(ReduceMax, 1, LN_LATEST, "T|l", reduce, EXTREME(MAX)),
  LN_OP(ReduceMin, 1, LN_LATEST, "T|l", reduce, EXTREME(MIN)),
  LN_OP(ArgMax, 1, LN_LATEST, "T", arg_extreme, OVER(LN_NUMBERS, MAX, TOTAL)),
  LN_OP(ArgMin, 1, LN_LATEST, "T", arg_extreme, OVER(LN_NUMBERS, MIN, TOTAL)),
  LN_OP(Hardmax, 1, LN_LATEST, "T", hardmax, .types = LN_FLOATS, .flags = LN_WIDEN_HALF_FLOATS,
        LN_PARAMS(int64_t, configure_hardmax)));
