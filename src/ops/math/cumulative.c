// CumSum, CumProd and LogCumSumExp: prefix scans along an axis. CumSum is a job for either device,
// and the other two are plain loops.
#include <math.h>

#include "device/jobs/reduce.h"
#include "ops/math/wide.h"

enum { PRODUCT, LOG_SUM_EXP };

typedef struct {
  bool exclusive, reverse;
  int64_t axis; // for an operator that has no such input
} cumulative_params;

static bool configure(ln_config *config, void *params) {
  *(cumulative_params *)params =
      (cumulative_params){.exclusive = ln_attr_int(config, "exclusive", 0),
                          .reverse = ln_attr_int(config, "reverse", 0),
                          .axis = ln_attr_int(config, "axis", 0)};
  return true;
}

// Equal numbers may be infinite, and then have no difference.
static double log_add_exp(double a, double b) {
  return (a > b ? a : b) + log1p(a == b ? 1 : exp(-fabs(a - b)));
}

static bool read_axis(const ln_call *call, size_t *axis) {
  int64_t given = ((const cumulative_params *)call->params)->axis;
  return ln_read_int(call->input_count > 1 ? call->in[1] : NULL, "axis", &given) &&
         ln_resolve_axis(given, call->in[0]->shape.rank, axis);
}

static bool prefix_sum(ln_call *call) {
  const cumulative_params *params = call->params;
  ln_prefix_sum_job job = {
      .x = call->in[0], .axis = 0, .exclusive = params->exclusive, .reverse = params->reverse};
  return read_axis(call, &job.axis) &&
         (job.result = ln_output(call, 0, job.x->type, &job.x->shape)) &&
         (!job.x->count || ln_run_prefix_sum(call, &job));
}

static bool accumulate(ln_call *call) {
  const cumulative_params *params = call->params;
  ln_tensor *input = call->in[0];
  size_t axis;
  if (!read_axis(call, &axis)) return false;
  ln_type wide = ln_wide_type(input->type);
  const ln_number *numbers = ln_widened(call, input, wide);
  ln_tensor *result = ln_temporary(call, wide, &input->shape);
  if (!numbers || !result) return false;
  ln_lines lines = ln_lines_of(&input->shape, axis, axis + 1);
  bool multiplies = call->variant == PRODUCT;
  for (size_t line = 0; input->count && line < lines.outer * lines.inner; line++) {
    ln_number total = wide == LN_FLOAT64 ? (ln_number){multiplies} : (ln_number){.u = multiplies};
    size_t start = ln_line_start(lines, line);
    for (size_t i = 0; i < lines.length; i++) {
      size_t at = start + (params->reverse ? lines.length - 1 - i : i) * lines.inner;
      ln_number before = total, x = numbers[at];
      if (call->variant == LOG_SUM_EXP) {
        total.f = i ? log_add_exp(total.f, x.f) : x.f;
      } else if (wide == LN_FLOAT64) {
        total.f *= x.f;
      } else {
        total.u *= x.u;
      }
      ((ln_number *)result->data)[at] = params->exclusive ? before : total;
    }
  }
  return ln_output_converted(call, 0, result, input->type);
}

#define RUNNING(kind, allowed)                                                                     \
  .types = (allowed), .variant = (kind), .flags = LN_WIDEN_HALF_FLOATS, .traits = LN_FOLDS,        \
  LN_PARAMS(cumulative_params, configure)

// clang-format off
LN_FAMILY(cumulative,
  LN_OP(CumSum, 11, LN_LATEST, "Ti", prefix_sum, .types = LN_NUMBERS, .traits = LN_FOLDS,
        .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT,
        .on_host = LN_INPUT(1), LN_PARAMS(cumulative_params, configure)),
  LN_OP(CumProd, 26, LN_LATEST, "Ti", accumulate, RUNNING(PRODUCT, LN_NUMBERS)),
  LN_OP(LogCumSumExp, 29, LN_LATEST, "T", accumulate, RUNNING(LOG_SUM_EXP, LN_FLOATS)));
