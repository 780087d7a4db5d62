// A [..., k] times the transpose of DequantizeLinear(B [n, k]), with B never expanded as a whole.
// The pass that makes this operator has checked all but A; it gives each column a scale and a zero
// point in float32.
#include "ops/linear/plain_matmul.h"

enum { A, B, SCALES, ZEROS };

static bool matmul_dequantized(ln_call *call) {
  ln_matmul_plan plan;
  if (!ln_matmul_describe(&plan, call->in[A], call->in[B], true)) return false;
  ln_chain chain;
  chain.count = chain.bound = 0;
  ln_matmul_job job = {.plan = &plan,
                       .result = ln_temporary(call, LN_FLOAT32, &plan.result),
                       .chain = &chain,
                       .scales = call->in[SCALES],
                       .zeros = call->in[ZEROS]};
  if (!job.result || !ln_epilogue_bind(call, &chain, job.result, NULL)) return false;
  while (chain.bound && !ln_supports_matmul(call, &job)) chain.bound--;
  return ln_run_matmul(call, &job) && ln_epilogue_complete(call, &chain, job.result);
}

LN_FAMILY(dequantized,
          LN_OP(MatMulDequantized, 1, LN_LATEST, "fqff", matmul_dequantized, .domain = LN_FUSED,
                .flags = LN_TAKES_EPILOGUE | LN_ON_ANY_DEVICE, .strided = LN_FIRST_INPUT));
