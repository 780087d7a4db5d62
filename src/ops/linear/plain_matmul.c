// Runs a plain matmul job, with an optional bias, for operators such as Einsum and Attention that
// have one inside, and has their constant matrices packed at load.
#include "ops/linear/plain_matmul.h"

ln_tensor *ln_matmul(ln_call *call, ln_tensor *a, ln_tensor *b, bool b_transposed,
                     ln_tensor *bias) {
  ln_matmul_plan plan;
  if (!ln_matmul_describe(&plan, a, b, b_transposed)) return NULL;
  ln_chain chain;
  chain.count = chain.bound = 0;
  if (bias) ln_chain_add_bias(&chain, bias);
  ln_matmul_job job = {.plan = &plan,
                       .result = ln_temporary(call, a->type, &plan.result),
                       .chain = &chain,
                       .alpha = 1,
                       .beta = 1,
                       .addend = bias};
  return job.result && ln_run_matmul(call, &job) ? job.result : NULL;
}

bool ln_pack_matrix(ln_call *call, size_t input, bool transposed) {
  ln_tensor *b = call->in[input];
  if (!b || b->shape.rank != 2 || !b->count ||
      !ln_type_in(b->type, LN_HALF_FLOATS | LN_TYPE(FLOAT32)))
    return true;
  ln_pack_matrix_job job = {.weight = b, .transposed = transposed};
  return ln_output_take(call, input, ln_run_pack_matrix(call, &job)) || !ln_failed();
}
