// Converts float16 and bfloat16 constants once, at load, to the form in which each reader wants
// them. Otherwise every run would convert them again.
//
//   Add(x, float16 constant)  ->  Add(x, float32 constant that stands for float16)
//
// The reverse is done where folding has left a widened constant to an operator that needs real half
// precision. A constant that is only moved or looked up, such as an embedding table, stays small.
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

bool ln_convert_half_constants(ln_graph *graph) {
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
