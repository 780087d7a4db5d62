// Translates elementwise nodes into stages, one node at a time. Arithmetic with a constant scalar
// becomes an affine stage, alpha * x + beta. Arithmetic with a tensor becomes a stage that reads
// the tensor as its operand. A node is translated only if the stage gives exactly the node's bits.
#include "passes/node_stages.h"

#include <math.h>

// Merges a multiplication and the addition after it into one affine stage, which rounds the same.
// No other pair may merge: a model may add twice in order to round, and multiply twice to overflow.
static bool merge_shift(ln_stage *scale, ln_stage shift) {
  if (scale->kind != LN_STAGE_AFFINE || scale->beta != 0 || !signbit(scale->beta) ||
      shift.kind != LN_STAGE_AFFINE || fabsf(shift.alpha) != 1) {
    return false;
  }
  scale->alpha *= shift.alpha;
  scale->beta = shift.beta;
  return true;
}

static bool push(ln_node_chain *chain, ln_stage stage, ln_value *operand) {
  ln_epilogue *epilogue = &chain->epilogue;
  if (epilogue->count && merge_shift(&epilogue->stages[epilogue->count - 1], stage)) return true;
  if (epilogue->count == LN_COUNT_OF(epilogue->stages) ||
      (operand && chain->operand_count == LN_MAX_CHAIN_OPERANDS)) {
    return false;
  }
  epilogue->stages[epilogue->count++] = stage;
  if (operand) chain->operands[chain->operand_count++] = operand;
  return true;
}

static ln_stage_kind binary_kind(ln_op_id operation, bool x_second) {
  switch (operation) {
    case LN_ID_ADD: return LN_STAGE_ADD;
    case LN_ID_MUL: return LN_STAGE_MUL;
    case LN_ID_SUB: return x_second ? LN_STAGE_SUB_FROM : LN_STAGE_SUB;
    default: return x_second ? LN_STAGE_DIV_INTO : LN_STAGE_DIV;
  }
}

// Each form rounds as the operator does. So a division by a scalar stays a division, since
// multiplying by the reciprocal would round differently. A multiplication adds -0, the one number
// whose addition changes nothing, not even the sign of a zero.
static bool push_binary(ln_node_chain *chain, const ln_node *node, const ln_value *x) {
  ln_op_id operation = node->op->id;
  bool x_second = ln_input(node, 0) != x;
  ln_value *other = ln_other_input(node, x);
  float y;
  if (operation == LN_ID_DIV || !ln_scalar_of(other, &y)) {
    return push(chain, (ln_stage){binary_kind(operation, x_second)}, other);
  }
  chain->epilogue.least_rank = ln_max(chain->epilogue.least_rank, other->tensor->shape.rank);
  ln_stage stage = {.kind = LN_STAGE_AFFINE, .alpha = 1, .beta = y};
  if (operation == LN_ID_MUL)
    stage = (ln_stage){.kind = LN_STAGE_AFFINE, .alpha = y, .beta = -0.0F};
  if (operation == LN_ID_SUB) *(x_second ? &stage.alpha : &stage.beta) *= -1;
  return push(chain, stage, NULL);
}

static bool push_node(ln_node_chain *chain, const ln_node *node, const ln_value *x) {
  if (ln_node_is_binary(node, LN_ARITHMETIC)) return push_binary(chain, node, x);
  if (ln_input(node, 0) != x) return false;
  if (node->op->id == LN_ID_ELEMENTWISE) {
    const ln_epilogue *own = node->epilogue;
    chain->epilogue.least_rank = ln_max(chain->epilogue.least_rank, own->least_rank);
    chain->epilogue.types |= own->types;
    for (size_t i = 0, operand = 1; i < own->count; i++) {
      ln_stage stage = own->stages[i];
      if (!push(chain, stage, ln_stage_has_operand(stage.kind) ? ln_input(node, operand++) : NULL))
        return false;
    }
    return true;
  }
  ln_stage stage = {.kind = LN_STAGE_CLAMP, .alpha = -INFINITY, .beta = INFINITY};
  if (ln_node_is(node, LN_ID(CLIP))) {
    return (!ln_input(node, 1) || ln_scalar_of(ln_input(node, 1), &stage.alpha)) &&
           (!ln_input(node, 2) || ln_scalar_of(ln_input(node, 2), &stage.beta)) &&
           push(chain, stage, NULL);
  }
  if (ln_node_is(node, LN_ID(PRELU))) {
    return node->opset >= 7 && push(chain, (ln_stage){LN_STAGE_PRELU}, ln_input(node, 1));
  }
  if (ln_node_is_binary(node, LN_ID(POW))) {
    return ln_scalar_of(ln_input(node, 1), &stage.alpha) && stage.alpha == 2 &&
           !ln_input(node, 1)->tensor->shape.rank && push(chain, (ln_stage){LN_STAGE_SQUARE}, NULL);
  }
  return ln_node_has(node, LN_IS_STAGE) &&
         (!ln_input(node, 1) || push(chain, (ln_stage){LN_STAGE_ADD}, ln_input(node, 1))) &&
         push(chain, *(const ln_stage *)node->params, NULL);
}

bool ln_chain_extend(ln_node_chain *chain, const ln_node *node, const ln_value *x) {
  ln_node_chain longer = *chain;
  if (!node || node->output_count != 1 || !push_node(&longer, node, x)) return false;
  // Pow's exponent and the old Clip's bounds need not have x's type.
  for (size_t i = 0; !ln_node_is(node, LN_ID(POW) | LN_ID(CLIP)) && i < node->input_count; i++) {
    const ln_tensor *constant = ln_weight_of(ln_input(node, i));
    if (constant && constant->type != LN_FLOAT32) return false;
    if (constant) longer.epilogue.types |= 1U << ln_stated_type(constant);
  }
  *chain = longer;
  return true;
}

bool ln_chain_attach(const ln_node_chain *chain, ln_node *node) {
  node->epilogue = ln_arena_alloc(&node->graph->model->arena, 1, sizeof *node->epilogue);
  if (!node->epilogue) return false;
  *node->epilogue = chain->epilogue;
  node->operand_count = chain->operand_count;
  return true;
}
