// MatMul, Gemm and com.microsoft's FusedMatMul and FusedGemm: Y = alpha * A * B + beta * C.
// Transposes are views, and in float32 the scaling and C are stages of the matmul job's epilogue.
#include <string.h>

#include "ops/axes.h"
#include "ops/borrow.h"
#include "ops/linear/plain_matmul.h"

enum { MATMUL, GEMM };

typedef struct {
  float alpha, beta;
  bool transpose_a, transpose_b;
  bool rows_first_a, rows_first_b; // the factor is [rows, batch..., columns]
  ln_borrowed activation;          // of FusedGemm
} matmul_params;

static bool configure(ln_config *config, void *memory) {
  matmul_params *params = memory;
  params->alpha = ln_attr_float(config, "alpha", 1);
  params->beta = ln_attr_float(config, "beta", 1);
  params->transpose_a = ln_attr_int(config, "transA", 0) != 0;
  params->transpose_b = ln_attr_int(config, "transB", 0) != 0;
  params->rows_first_a = ln_attr_int(config, "transBatchA", 0) != 0;
  params->rows_first_b = ln_attr_int(config, "transBatchB", 0) != 0;
  return true;
}

static bool pack(ln_call *call) {
  return ln_pack_matrix(call, 1, ((const matmul_params *)call->params)->transpose_b);
}

// Starts a chain with the stages of alpha * x + beta * c.
static bool scale_and_add(ln_call *call, ln_chain *chain, ln_tensor *c) {
  const matmul_params *params = call->params;
  if (params->alpha != 1)
    ln_chain_add(chain, (ln_stage){.kind = LN_STAGE_AFFINE, .alpha = params->alpha, .beta = -0.0F},
                 NULL);
  const ln_stage times_beta = {.kind = LN_STAGE_AFFINE, .alpha = params->beta, .beta = -0.0F};
  if (c && params->beta != 1 && !(c = ln_apply_stages(call, &c, LN_STAGES(times_beta))))
    return false;
  if (c) ln_chain_add(chain, (ln_stage){LN_STAGE_ADD}, c);
  return true;
}

static ln_tensor *with_batch_first(ln_call *call, ln_tensor *factor, bool rows_first) {
  size_t rank = factor->shape.rank;
  return rows_first && rank > 2 ? ln_move_axis(call, factor, rank, 0, rank - 2) : factor;
}

static bool matmul(ln_call *call) {
  const matmul_params *params = call->params;
  ln_tensor *a = with_batch_first(call, call->in[0], params->rows_first_a);
  ln_tensor *b = with_batch_first(call, call->in[1], params->rows_first_b);
  ln_tensor *c = call->variant == GEMM && params->beta != 0 ? call->in[2] : NULL;
  if (!a || !b) return false;
  bool is_matrix = call->opset < 29;
  if (call->variant == GEMM &&
      !(ln_expect_rank(a, "A", 1 + is_matrix, is_matrix ? 2 : LN_MAX_RANK) &&
        ln_expect_rank(b, "B", 2, 2)))
    return false;
  if (call->epilogue && !ln_expect_type(a, "A", LN_TYPE(FLOAT32))) return false;
  if (params->transpose_a && !(a = ln_swap_last_axes(call, a))) return false;

  ln_matmul_plan plan;
  if (!ln_matmul_describe(&plan, a, b, params->transpose_b)) return false;
  if (c && !ln_shape_broadcasts_to(&c->shape, &plan.result)) {
    return ln_reject("C has shape %s, which does not broadcast to %s", LN_SHOW(&c->shape),
                     LN_SHOW(&plan.result));
  }
  ln_chain chain;
  chain.count = chain.bound = 0;
  ln_tensor *result = ln_temporary(call, a->type, &plan.result);
  if (!result || (a->type == LN_FLOAT32 && !scale_and_add(call, &chain, c))) return false;
  ln_matmul_job job = {.plan = &plan,
                       .result = result,
                       .chain = &chain,
                       .alpha = params->alpha,
                       .beta = params->beta,
                       .addend = c};
  // Without a column axis, the result's last axis is not the job's columns.
  if (!ln_epilogue_bind(call, &chain, b->shape.rank > 1 ? result : NULL, NULL)) return false;
  while (chain.bound && !ln_supports_matmul(call, &job)) chain.bound--;
  return ln_run_matmul(call, &job) && ln_epilogue_complete(call, &chain, result);
}

// The activation is an operator, whose attributes are here with a prefix.
static bool configure_fused_gemm(ln_config *config, void *params) {
  static const char prefix[] = "activation_";
  const char *name = ln_attr_string(config, "activation", "");
  if (ln_word_index("Relu LeakyRelu ThresholdedRelu Elu Celu Selu Sigmoid HardSigmoid Tanh "
                    "ScaledTanh Softplus ParametricSoftplus Softsign",
                    name) < 0) {
    return ln_fail(LN_UNSUPPORTED, "activation '%s' is not supported", name);
  }
  ln_attribute *renamed = ln_arena_alloc(config->arena, config->attribute_count, sizeof *renamed);
  if (!renamed) return false;
  ln_config inner = {renamed, .input_count = 1, .output_count = 1, .arena = config->arena};
  for (size_t i = 0; i < config->attribute_count; i++) {
    if (strncmp(config->attributes[i].name, prefix, sizeof prefix - 1) != 0) continue;
    renamed[inner.attribute_count] = config->attributes[i];
    renamed[inner.attribute_count++].name += sizeof prefix - 1;
  }
  return configure(config, params) &&
         ln_borrow(&inner, name, 13, &((matmul_params *)params)->activation);
}

static bool fused_gemm(ln_call *call) {
  if (!matmul(call)) return false;
  ln_tensor *y = ln_hold(call, ln_tensor_retain(call->out[0]));
  return ln_borrowed_run(&((const matmul_params *)call->params)->activation, call, &y, 1);
}

#define MATMUL_ROW                                                                                 \
  .types = LN_NUMBERS, .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE | LN_TAKES_EPILOGUE,       \
  .strided = LN_INPUT(0) | LN_INPUT(1), .pack = pack, .traits = LN_FOLDS_AS_MATMUL,                \
  LN_PARAMS(matmul_params, configure)

LN_FAMILY(matmul,
          LN_OP(MatMul, 1, LN_LATEST, "TT", matmul, .variant = MATMUL, MATMUL_ROW,
                .id = LN_ID_MATMUL),
          LN_OP(Gemm, 1, LN_LATEST, "TT|T", matmul, .variant = GEMM, MATMUL_ROW, .id = LN_ID_GEMM),
          LN_OP(FusedMatMul, 1, LN_LATEST, "TT", matmul, .variant = MATMUL, .domain = LN_MICROSOFT,
                MATMUL_ROW),
          LN_OP(TransposeMatMul, 1, LN_LATEST, "TT", matmul, .variant = MATMUL,
                .domain = LN_MICROSOFT, MATMUL_ROW),
          LN_OP(FusedGemm, 1, LN_LATEST, "TT|T", fused_gemm, .variant = GEMM,
                .domain = LN_MICROSOFT, .types = LN_FLOATS,
                .flags = LN_WIDEN_HALF_FLOATS | LN_ON_ANY_DEVICE,
                .strided = LN_INPUT(0) | LN_INPUT(1), .pack = pack,
                LN_PARAMS(matmul_params, configure_fused_gemm)));
