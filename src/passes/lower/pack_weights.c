// Prepacks weights: calls each operator's `pack` function, and replaces the node's constant inputs
// with the layout that its kernels read.
//
//   MatMul(x, W)  ->  MatMul(x, pack(W))
//
// The original is freed as soon as its last reader is packed, so the next weight can reuse its
// memory, and the peak stays near the size of the model.
#include <string.h>

#include "ops/invoke.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

// Compares two packed forms of one weight. On the GPU such forms can differ only in their strides.
static bool same_bytes(const ln_tensor *a, const ln_tensor *b) {
  size_t bytes = a->storage->bytes;
  return a->layout == b->layout && bytes == b->storage->bytes &&
         (!a->data || !memcmp(a->data, b->data, bytes)) &&
         (a->layout != LN_STRIDED ||
          !memcmp(a->strides, b->strides, a->shape.rank * sizeof *a->strides));
}

// Points a use at the packed weight. Readers that pack a weight alike share one copy, which is
// looked for among the forms made most recently.
static bool use_packed(ln_use *use, ln_tensor *packed) {
  enum { FORMS_COMPARED = 16 };
  ln_value *weight = use->value, *form = weight->packed;
  for (size_t compared = 1; form && !same_bytes(form->tensor, packed); compared++) {
    form = compared < FORMS_COMPARED ? form->packed : NULL;
  }
  if (!form) {
    form = ln_constant_new(weight->graph, weight->name, ln_tensor_retain(packed));
    if (!form) return false;
    form->packed = weight->packed;
    weight->packed = form;
  }
  ln_use_set(use, form);
  return true;
}

static bool pack_node(ln_node *node) {
  size_t count = ln_node_slot_count(node);
  ln_tensor **slots = ln_alloc_zeroed(2 * count, sizeof(ln_tensor *));
  if (!slots) return false;
  ln_call call;
  ln_call_begin(&call, node, slots);
  if (node->op->flags & LN_ON_ANY_DEVICE) call.workspace.device = node->graph->model->device;
  call.output_count = count;
  call.in = slots + count;
  for (size_t i = 0; i < call.input_count; i++) {
    ln_tensor *constant = ln_weight_of(ln_input(node, i));
    if (constant) call.in[i] = ln_tensor_retain(constant);
  }
  if (ln_invoke_pack(node->op, &call)) {
    for (size_t i = 0; i < call.input_count && !ln_failed(); i++) {
      if (call.out[i]) use_packed(&node->inputs[i], call.out[i]);
    }
  } else {
    ln_error_forgive(); // a run that reaches this node will report the error
  }
  ln_call_end(&call);
  ln_free(slots);
  return !ln_failed();
}

bool ln_pack_weights(ln_graph *graph) {
  LN_EACH_NODE (node, graph) {
    if (node->op->pack && !pack_node(node)) return false;
  }
  return true;
}
