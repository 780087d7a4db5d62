// GroupedMatMul, the matmul of a mixture of experts: each row is multiplied by the weights of the
// groups that it chose, in one job.
#include "device/jobs/experts.h"
#include "ops/transformer/precision.h"

enum { TOKENS, WEIGHTS, GROUPS, BIAS };

typedef struct {
  bool transposed;
} grouped_params;

static bool configure(ln_config *config, void *params) {
  ((grouped_params *)params)->transposed = ln_attr_int(config, "transB", 0) != 0;
  return true;
}

static bool grouped_matmul(ln_call *call) {
  ln_tensor **in = call->in;
  bool transposed = ((const grouped_params *)call->params)->transposed;
  if (!ln_expect_rank(in[WEIGHTS], "weights", 3, 3) ||
      !ln_expect_rank(in[GROUPS], "group_indices", 2, 2)) {
    return false;
  }
  const size_t *dims = in[WEIGHTS]->shape.dims, *chosen = in[GROUPS]->shape.dims;
  size_t groups = dims[0], k = dims[1 + transposed], n = dims[2 - transposed];
  if (!ln_expect_shape(in[TOKENS], "input", LN_SHAPE(chosen[0], k)) ||
      !ln_expect_shape(in[BIAS], "bias", LN_SHAPE(groups, n))) {
    return false;
  }
  ln_type type = ln_working_type(in[TOKENS]);
  ln_grouped_matmul_job job = {
      .layer = {.experts = groups, .k = k, .n = n, .weights = in[WEIGHTS], .bias = in[BIAS]},
      .is_by_rows = !transposed,
      .x = ln_as_type(call, in[TOKENS], type),
      .choices = in[GROUPS],
      .y = ln_output(call, 0, type, LN_SHAPE(chosen[0], chosen[1], n)),
  };
  return job.x && job.y && (!job.y->count || ln_run_grouped_matmul(call, &job)) &&
         ln_convert_output(call, 0, ln_stated_type(in[TOKENS]));
}

LN_FAMILY(grouped_matmul, LN_OP(GroupedMatMul, 29, LN_LATEST, "TTi|T", grouped_matmul,
                                .types = LN_FLOATS, .flags = LN_ON_ANY_DEVICE,
                                .as_found = LN_ALL_INPUTS, LN_PARAMS(grouped_params, configure)));
