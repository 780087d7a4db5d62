// Converts the half-precision scales of MatMulNBits to float32 once, at load, because the CPU's
// kernels read only float32 scales. Shaders read either, so the GPU does without this pass.
//
//   MatMulNBits(x, w, float16 scales)  ->  MatMulNBits(x, w, float32 scales)
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { SCALES = 2 };

static bool is_scales_input(const ln_use *use) {
  return ln_node_is(use->node, LN_ID(MATMUL_NBITS)) && use == &use->node->inputs[SCALES];
}

bool ln_widen_block_scales(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    ln_value *scales = ln_node_is(node, LN_ID(MATMUL_NBITS)) ? ln_input(node, SCALES) : NULL;
    const ln_tensor *tensor = ln_constant_of(scales);
    if (tensor && ln_type_in(tensor->type, LN_HALF_FLOATS) &&
        !ln_convert_half_constant(scales, is_scales_input))
      return false;
  }
  return true;
}
