// com.microsoft's NhwcMaxPool: MaxPool between two views.
#include "ops/axes.h"
#include "ops/borrow.h"

static bool configure(ln_config *config, void *pool) {
  return ln_borrow(config, "MaxPool", 12, pool);
}

static bool nhwc_max_pool(ln_call *call) {
  size_t rank = call->in[0]->shape.rank;
  if (!ln_expect_rank(call->in[0], "x", 3, LN_MAX_RANK)) return false;
  ln_tensor *x = ln_move_axis(call, call->in[0], rank, rank - 1, 1);
  return ln_borrowed_run(call->params, call, &x, 1) &&
         ln_output_share(call, 0, ln_move_axis(call, call->out[0], rank, 1, rank - 1));
}

LN_FAMILY(nhwc_pool, LN_OP(NhwcMaxPool, 1, LN_LATEST, "q", nhwc_max_pool, .domain = LN_MICROSOFT,
                           .flags = LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT,
                           LN_PARAMS(ln_borrowed, configure)));
