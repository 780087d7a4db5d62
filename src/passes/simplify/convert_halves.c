// Gives each reader of a float16 or bfloat16 constant the form that it would ask for in every run.
// What is only moved or looked up, such as an embedding table, stays small.
#include "ops/invoke.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

// A matmul packs its weights from half precision. The scales of MatMulNBits are left to the
// lowering.
static bool stays_narrow(const ln_use *use) {
  const ln_node *node = use->node;
  const ln_tensor *tensor = use->value->tensor;
  if (!tensor->count) return false;
  if (ln_node_is(node, LN_ID(MATMUL_NBITS))) return use == &node->inputs[2];
  return ln_node_is(node, LN_ID(MATMUL) | LN_ID(GEMM)) && use == &node->inputs[1] &&
         tensor->shape.rank == 2;
}

static bool needs_other_form(const ln_use *use) {
  if (!use->node || stays_narrow(use)) return false;
  ln_half_form form = ln_half_form_of(use->node->op, (size_t)(use - use->node->inputs));
  return form == (use->value->tensor->stands_for ? LN_NARROW : LN_WIDE);
}

bool ln_convert_halves(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    for (size_t i = 0; i < node->input_count; i++) {
      const ln_tensor *tensor = ln_weight_of(ln_input(node, i));
      if (tensor && ln_type_in(ln_stated_type(tensor), LN_HALF_FLOATS) &&
          needs_other_form(&node->inputs[i]) &&
          !ln_convert_half_constant(ln_input(node, i), needs_other_form)) {
        return false;
      }
    }
  }
  return true;
}
